# A provider's pool, as it would be without IPPool.
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: system-in-cluster-pool
spec:
  addresses: [10.20.0.10-10.20.0.254]
  excludedAddresses: [10.20.0.100-10.20.0.103]
  prefix: 24
  gateway: 10.20.0.1
