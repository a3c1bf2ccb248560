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

# More rights for the manager. Each binds a ClusterRole.
rights:
  # To label the Secrets and ConfigMaps that a pool needs, so that clusterctl moves them. It can then read every Secret.
  credentials: false
  # To tell whether a claim moves whose owner is a Secret, a ConfigMap, a bootstrap config or an add-on. It can then read every Secret.
  owners: false
  # To add the kinds in --pool-groups to its webhook configuration. It can then have any write sent to it.
  poolGroups: false

# A ServiceMonitor, the alerts and the Grafana dashboard. They need the Prometheus Operator's CRDs.
monitoring:
  enabled: false
  # Labels for them, such as those that your Prometheus selects by.
  labels: {}
