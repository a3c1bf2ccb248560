# config/default as clusterctl installs it: the feature gate follows the variable that Cluster API's own does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- ../default

patches:
- target: {kind: Deployment}
  patch: |
    - {op: test, path: /spec/template/spec/containers/0/args/1, value: --feature-gates=ClusterTopology=true}
    - {op: replace, path: /spec/template/spec/containers/0/args/1, value: "--feature-gates=ClusterTopology=${CLUSTER_TOPOLOGY:=false}"}
