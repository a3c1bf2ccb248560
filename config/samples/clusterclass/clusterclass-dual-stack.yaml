# Each Cluster gets an IPv4 and an IPv6 pool. A patch gives their names to the machine templates.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: nodes
spec:
  metadata:
    labels: {tier: nodes}
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec: {prefix: 16, gateway: 10.30.0.1}
  carve:
    from: [10.30.1.0-10.30.255.254]
    addressCount: 32
    addressCountVariable: nodePoolSize
  variables:
  - {name: nodeGateway, path: /spec/gateway}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: nodes-v6
spec:
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec: {prefix: 64, gateway: "fd00:30::1"}
  carve:
    from: ["fd00:30::100-fd00:30::ffff:ffff"]
    addressCount: 256
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: dual-stack
  annotations:
    ippool.cluster.x-k8s.io/templates: nodes, nodes-v6
spec:
  availabilityGates:
  - conditionType: IPPoolsReady
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInMachineTemplate, name: stand-in}
  workers:
    machineDeployments:
    - class: worker
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1, kind: StandInConfigTemplate, name: stand-in}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInMachineTemplate, name: stand-in}
  variables:
  - name: nodePoolSize
    required: false
    schema:
      openAPIV3Schema: {type: integer, minimum: 1, maximum: 1024}
  - name: nodeGateway
    required: false
    schema:
      openAPIV3Schema: {type: string, format: ipv4, default: 10.30.0.1}
  patches:
  - name: pools
    definitions:
    - selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1
        kind: StandInMachineTemplate
        matchResources:
          controlPlane: true
          machineDeploymentClass: {names: [worker]}
      jsonPatches:
      - op: add
        path: /spec/template/spec/addressesFromPools
        valueFrom:
          template: |
            - {apiGroup: cluster.x-k8s.io, kind: IPPool, name: "{{ .builtin.cluster.name }}-nodes"}
            - {apiGroup: cluster.x-k8s.io, kind: IPPool, name: "{{ .builtin.cluster.name }}-nodes-v6"}
