apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: owners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: owners}
subjects:
- {kind: ServiceAccount, name: manager, namespace: system}
