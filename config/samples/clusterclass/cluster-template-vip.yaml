apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  topology:
    classRef: {name: vip}
    version: ${KUBERNETES_VERSION}
    workers:
      machineDeployments:
      - class: worker
        name: workers
        replicas: ${WORKER_MACHINE_COUNT}
