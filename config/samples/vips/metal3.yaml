# Metal3: the provider's example class has the VIP in a field of the variable controlPlaneEndpoint. Make that field required.
# Annotate that class with ippool.cluster.x-k8s.io/claims=api. Its keepalived.conf has a fixed address, so also add a patch
# that writes the file with {{ .controlPlaneEndpoint.host }} in its virtual_ipaddress block.
# If the IPPool vips wraps a Metal3 pool, that pool's spec.clusterName must not be the Cluster that waits for its VIP.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: controlPlaneEndpoint.host
