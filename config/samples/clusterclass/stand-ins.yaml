# The templates of the lab's stand-in providers, which the classes here refer to. Put your providers' in their place.
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInClusterTemplate
metadata: {name: stand-in}
spec:
  template:
    spec: {site: lab}
---
apiVersion: controlplane.cluster.x-k8s.io/v1
kind: StandInControlPlaneTemplate
metadata: {name: stand-in}
spec:
  template:
    spec: {site: lab}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1
kind: StandInConfigTemplate
metadata: {name: stand-in}
spec:
  template:
    spec: {site: lab}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachineTemplate
metadata: {name: stand-in}
spec:
  template:
    spec: {site: lab}
