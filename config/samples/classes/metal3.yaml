# For the example class of Metal3's provider, which only sets the endpoint. Nothing in that class serves the VIP,
# so add a patch that gives keepalived or kube-vip {{ .controlPlaneEndpoint.host }}.
# If the IPPool vips wraps a Metal3 pool, that pool's spec.clusterName must not be the Cluster that waits for its VIP.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: controlPlaneEndpoint.host
