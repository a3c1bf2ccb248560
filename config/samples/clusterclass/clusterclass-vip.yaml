# A VIP for the control plane and four addresses for load balancers, from one pool that all Clusters share.
# The range is on loopback, because Cluster API dials the endpoint. Put your network's in its place.
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: vips
spec:
  addresses: [127.30.0.10-127.30.0.250]
  prefix: 24
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPool
metadata:
  name: vips
spec:
  providerRef: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool, name: vips}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: controlPlaneIpAddr
  controlPlaneEndpoint: {port: 6443}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: ingress
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  count: 4
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: vip
  annotations:
    ippool.cluster.x-k8s.io/claims: api, ingress
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}
  workers:
    machineDeployments:
    - class: worker
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1, kind: StandInConfigTemplate, name: stand-in}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInMachineTemplate, name: stand-in}
  variables:
  - name: controlPlaneIpAddr
    required: true
    schema:
      openAPIV3Schema: {type: string, format: ipv4}
  patches:
  - name: vip
    definitions:
    - selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1
        kind: StandInControlPlaneTemplate
        matchResources: {controlPlane: true}
      jsonPatches:
      - {op: add, path: /spec/template/spec/vip, valueFrom: {variable: controlPlaneIpAddr}}
