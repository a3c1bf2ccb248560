# Proxmox accepts only the in-cluster kinds, so a patch names the concrete pool. It is protected like its IPPool.
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: control-plane
spec:
  template:
    spec:
      sourceNode: pve1
      templateID: 100
      full: true
      network:
        networkDevices:
        - {name: net0, bridge: vmbr0}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: proxmox
  annotations:
    ippool.cluster.x-k8s.io/templates: nodes
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2, kind: ProxmoxClusterTemplate, name: proxmox}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: control-plane}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2, kind: ProxmoxMachineTemplate, name: control-plane}
  patches:
  - name: pools
    definitions:
    - selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxMachineTemplate
        matchResources: {controlPlane: true}
      jsonPatches:
      - op: add
        path: /spec/template/spec/network/networkDevices/0/ipPoolRef
        valueFrom:
          template: |
            - {apiGroup: ipam.cluster.x-k8s.io, kind: InClusterIPPool, name: "{{ .builtin.cluster.name }}-nodes"}
