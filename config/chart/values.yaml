image:
  repository: {{ json .Repository }}
  tag: {{ json .Tag }}
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: {{ json .Replicas }}
resources: {{ json .Container.Resources }}

# Where the pods run.
nodeSelector: {}
tolerations: {{ json .Pod.Tolerations }}
affinity: {{ json .Pod.Affinity }}
topologySpreadConstraints: []
priorityClassName: ""

# Flags of the manager. They come after {{ json .Container.Args }}, and so override those.
extraArgs: []

# A ServiceMonitor, the alerts and the Grafana dashboard. They need the Prometheus Operator's CRDs.
monitoring:
  enabled: false
  # Labels for them, such as those that your Prometheus selects by.
  labels: {}
