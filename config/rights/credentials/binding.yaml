apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: credentials
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: credentials}
subjects:
- {kind: ServiceAccount, name: manager, namespace: system}
