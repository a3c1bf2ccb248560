apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
address: 127.0.0.1
authentication:
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
# A renewed certificate reaches a pod this soon.
syncFrequency: 10s
# The node may change no cgroup, and the machine's disks and memory are not its own.
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
