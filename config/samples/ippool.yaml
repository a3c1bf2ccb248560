# The IPPool that wraps it. The version in providerRef is ignored.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPool
metadata:
  name: system-pool
spec:
  providerRef:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha1
    kind: InClusterIPPool
    name: system-in-cluster-pool
