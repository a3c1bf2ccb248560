# For the class of Proxmox's provider, which makes the nodes' pool itself. Name no pool in a machine template, or each node gets two IPs.
# The IPPool vips must lie outside the nodes' range, or the provider refuses the endpoint.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: controlPlaneEndpoint.host
  reclaimPolicy: Retain
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: nodes
spec:
  carve:
    subnets:
    - {name: a, from: [10.20.1.10-10.20.1.250], prefix: 24, gateway: 10.20.1.1}
    addressCount: 16
  outputs:
  - {variable: ipv4Config.addresses, value: Ranges}
  - {variable: ipv4Config.gateway, value: Gateway}
  - {variable: ipv4Config.prefix, value: Prefix}
  reclaimPolicy: Retain
