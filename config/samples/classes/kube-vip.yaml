# For a class that takes ranges in one string with commas, as kube-vip's cloud provider and Giant Swarm do. Put in your variable's name.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: services
spec:
  carve:
    from: [10.20.3.10-10.20.3.250]
    addressCount: 8
  outputs:
  - {variable: serviceRanges, value: Ranges}
