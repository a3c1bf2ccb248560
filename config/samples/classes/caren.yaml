# For CAREN's Nutanix class. A Cluster still sets controlPlaneEndpoint.port and serviceLoadBalancer.provider.
# One without a load balancer has the annotation ippool.cluster.x-k8s.io/skip: services.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: clusterConfig.nutanix.controlPlaneEndpoint.host
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: services
spec:
  carve:
    from: [10.20.2.10-10.20.2.250]
    addressCount: 8
  outputs:
  - {variable: "clusterConfig.addons.serviceLoadBalancer.configuration.addressRanges[0].start", value: First}
  - {variable: "clusterConfig.addons.serviceLoadBalancer.configuration.addressRanges[0].end", value: Last}
