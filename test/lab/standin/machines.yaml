# Three Machines of the Cluster in cluster.yaml, with addresses from the IPPool in config/samples.
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachineTemplate
metadata: {name: workers}
spec:
  template:
    spec:
      addressesFromPools:
      - {apiGroup: cluster.x-k8s.io, kind: IPPool, name: system-pool}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: prod
  replicas: 3
  selector:
    matchLabels: {cluster.x-k8s.io/cluster-name: prod}
  template:
    spec:
      clusterName: prod
      version: v1.34.3
      bootstrap: {dataSecretName: none}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInMachineTemplate, name: workers}
