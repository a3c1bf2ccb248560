# Roles to bind to people. Neither gives any right on a concrete pool, which an editor needs as well.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: viewer
rules:
- apiGroups: [cluster.x-k8s.io]
  resources: [ippools, ippooltemplates, ipaddressclaimtemplates, ipreservations, ipslices]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: editor
rules:
- apiGroups: [cluster.x-k8s.io]
  resources: [ippools, ippooltemplates, ipaddressclaimtemplates, ipreservations, ipslices]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
