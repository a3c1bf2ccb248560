# For a cluster with the Prometheus Operator. Apply it beside the manager: kubectl apply -k config/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: capi-ippool-system
namePrefix: capi-ippool-

resources:
- scrape.yaml
- alerts.yaml

configMapGenerator:
- name: dashboard
  files: [ippool.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
