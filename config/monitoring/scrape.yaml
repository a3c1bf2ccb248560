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
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # Like Cluster API's own, the endpoint has a certificate that it signs itself.
    tlsConfig: {insecureSkipVerify: true}
---
# Bind this to Prometheus's ServiceAccount, unless that may get /metrics already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: metrics-reader
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
