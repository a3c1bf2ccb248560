apiVersion: v1
kind: Service
metadata:
  name: metrics
  labels: {app.kubernetes.io/name: ippool-metrics}
spec:
  selector:
    cluster.x-k8s.io/provider: ipam-ippool
    control-plane: controller-manager
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: metrics
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ippool-metrics}
  endpoints:
  - port: metrics
    scheme: https
    # The namespace label is the IPPool's, not the manager's.
    honorLabels: true
    # OpenShift's monitoring drops a ServiceMonitor that reads a token from Prometheus's own files.
    authorization:
      credentials: {name: capi-ippool-metrics-reader, key: token}
    # Like Cluster API's own, the endpoint has a certificate that it signs itself.
    tlsConfig: {insecureSkipVerify: true}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: metrics-reader
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: metrics-reader
  annotations: {kubernetes.io/service-account.name: capi-ippool-metrics-reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: metrics-reader}
subjects:
- {kind: ServiceAccount, name: metrics-reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: metrics-reader
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
