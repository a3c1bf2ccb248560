# Metal3: no patch reaches a data template, so it names the IPPoolTemplate. Keep apiGroup, or Metal3 looks for a pool of its own.
# The ClusterClass that uses it needs the annotation ippool.cluster.x-k8s.io/templates: nodes.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3DataTemplate
metadata:
  name: worker
spec:
  clusterName: prod
  networkData:
    links:
      ethernets:
      - id: eno1
        type: phy
        macAddress: {fromHostInterface: eno1}
    networks:
      ipv4:
      - id: nodes
        link: eno1
        fromPoolRef: {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: nodes}
        routes:
        - network: 0.0.0.0
          gateway:
            fromPoolRef: {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: nodes}
