# Proxmox: the provider's own class has the VIP in a field of the variable controlPlaneEndpoint. Make that field required.
# Annotate that class with ippool.cluster.x-k8s.io/claims=api. The IPPool vips must lie outside the nodes' range, or Proxmox refuses the endpoint.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: controlPlaneEndpoint.host
