# make release fills in the versions, and generates the templates and the default values from config/default and config/monitoring.
apiVersion: v2
name: ippool
description: A generic IP pool for Cluster API that pauses and moves any IPAM provider's pool
type: application
version: {{ .Version }}
appVersion: v{{ .Version }}
kubeVersion: ">= 1.29.0-0"
