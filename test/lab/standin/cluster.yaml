# A Cluster that is provisioned as soon as it is applied. Nothing runs behind it.
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInCluster
metadata: {name: prod}
spec: {}
status:
  initialization: {provisioned: true}
---
apiVersion: controlplane.cluster.x-k8s.io/v1
kind: StandInControlPlane
metadata: {name: prod}
spec: {version: v1.34.3}
status:
  version: v1.34.3
  initialization: {controlPlaneInitialized: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: prod}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInCluster, name: prod}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: StandInControlPlane, name: prod}
