apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  topology:
    classRef: {name: subnets}
    version: ${KUBERNETES_VERSION}
    workers:
      machineDeployments:
      - class: frontend
        name: frontend
        replicas: ${WORKER_MACHINE_COUNT}
      - class: backend
        name: backend
        replicas: ${WORKER_MACHINE_COUNT}
