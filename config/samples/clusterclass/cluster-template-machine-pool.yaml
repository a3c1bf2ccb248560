apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  topology:
    classRef: {name: machine-pool}
    version: ${KUBERNETES_VERSION}
    workers:
      machinePools:
      - class: batch
        name: batch
        replicas: ${WORKER_MACHINE_COUNT}
