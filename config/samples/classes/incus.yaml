# For Incus's class. A Cluster that sets loadBalancer to {kube-vip: {}} gets a VIP, and one that picks another gets none.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: loadBalancer.kube-vip.host
