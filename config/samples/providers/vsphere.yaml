# vSphere: the machine template names the IPPoolTemplate.
# The ClusterClass that uses it needs the annotation ippool.cluster.x-k8s.io/templates: nodes.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: worker
spec:
  template:
    spec:
      template: ubuntu-2404-kube
      network:
        devices:
        - networkName: nodes
          addressesFromPools:
          - {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: nodes}
