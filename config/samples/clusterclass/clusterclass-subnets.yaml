# A subnet for each MachineDeployment. The machine templates name the IPPoolTemplates, so no patch is needed.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: frontend
spec:
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec: {prefix: 22, gateway: 10.31.0.1}
  carve:
    from: [10.31.0.0/22]
    addressCount: 16
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: backend
spec:
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec: {prefix: 22, gateway: 10.31.4.1}
  carve:
    from: [10.31.4.0/22]
    addressCount: 16
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachineTemplate
metadata:
  name: frontend
spec:
  template:
    spec:
      addressesFromPools:
      - {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: frontend}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachineTemplate
metadata:
  name: backend
spec:
  template:
    spec:
      addressesFromPools:
      - {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: backend}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: subnets
  annotations:
    ippool.cluster.x-k8s.io/templates: frontend, backend
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}
  workers:
    machineDeployments:
    - class: frontend
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1, kind: StandInConfigTemplate, name: stand-in}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInMachineTemplate, name: frontend}
    - class: backend
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1, kind: StandInConfigTemplate, name: stand-in}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInMachineTemplate, name: backend}
