{{- range $value, $role := dict "credentials" "credentials" "owners" "owners" "poolGroups" "pool-groups" }}
{{- if get (default dict $.Values.rights) $value }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capi-ippool-{{ $role }}
  labels: {cluster.x-k8s.io/provider: ipam-ippool}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capi-ippool-{{ $role }} }
subjects:
- {kind: ServiceAccount, name: capi-ippool-manager, namespace: {{ toJson $.Release.Namespace }} }
{{- end }}
{{- end }}
