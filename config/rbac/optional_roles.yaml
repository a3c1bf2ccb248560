# Rights that the manager has only if an operator binds them. config/rights and the chart have the bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: credentials
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: owners
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get]
- apiGroups: [addons.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pool-groups
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [capi-ippool-mutating-webhook-configuration]
  verbs: [patch]
