# Eight addresses for each Cluster's load balancers, which the Helm add-on provider hands to MetalLB.
# Annotate the class or the Cluster with ippool.cluster.x-k8s.io/claims=ingress, and label the Cluster load-balancer=metallb.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: ingress
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  count: 8
---
# MetalLB's own chart creates no IPAddressPool. This stands for a chart of yours that makes one of its value addresses.
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HelmChartProxy
metadata:
  name: metallb-addresses
spec:
  clusterSelector:
    matchLabels: {load-balancer: metallb}
  repoURL: ${CHART_REPOSITORY}
  chartName: metallb-addresses
  namespace: metallb-system
  valuesTemplate: |
    addresses:
    {{- range splitList "," (index .Cluster.metadata.annotations "addresses.ippool.cluster.x-k8s.io/ingress") }}
    - {{ . }}/32
    {{- end }}
