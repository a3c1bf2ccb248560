# A MachinePool whose machines get addresses from their Cluster's slice.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: batch
spec:
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec: {prefix: 22, gateway: 10.32.0.1}
  carve:
    from: [10.32.0.0/22]
    addressCount: 16
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachinePoolTemplate
metadata:
  name: batch
spec:
  template:
    spec:
      addressesFromPools:
      - {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: batch}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: machine-pool
  annotations:
    ippool.cluster.x-k8s.io/templates: batch
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}
  workers:
    machinePools:
    - class: batch
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1, kind: StandInConfigTemplate, name: stand-in}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInMachinePoolTemplate, name: batch}
