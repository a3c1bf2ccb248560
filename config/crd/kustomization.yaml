apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- bases/cluster.x-k8s.io_ipaddressclaimtemplates.yaml
- bases/cluster.x-k8s.io_ippools.yaml
- bases/cluster.x-k8s.io_ippooltemplates.yaml
- bases/cluster.x-k8s.io_ipreservations.yaml
- bases/cluster.x-k8s.io_ipslices.yaml
