# For the OpenStack class of Sovereign Cloud Stack, which gives each Cluster a network of its own.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: nodes
spec:
  carve:
    from: [10.8.0.0/14]
    addressCount: 1024
  outputs:
  - {variable: nodeCIDR, value: CIDR}
