apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pool-groups
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pool-groups}
subjects:
- {kind: ServiceAccount, name: manager, namespace: system}
