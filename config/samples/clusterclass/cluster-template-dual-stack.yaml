apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  topology:
    classRef: {name: dual-stack}
    version: ${KUBERNETES_VERSION}
    variables:
    - name: nodePoolSize
      value: ${NODE_POOL_SIZE:=32}
    workers:
      machineDeployments:
      - class: worker
        name: worker
        replicas: ${WORKER_MACHINE_COUNT}
