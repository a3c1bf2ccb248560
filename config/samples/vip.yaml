# A claim that names the IPPool, as a machine template can. One that names the provider's pool is protected alike.
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  name: vip
spec:
  poolRef:
    apiGroup: cluster.x-k8s.io
    kind: IPPool
    name: system-pool
