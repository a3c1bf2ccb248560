# For Tanzu's class.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: apiServerEndpoint
