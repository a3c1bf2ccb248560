package v1beta1

// PausingAnnotation on a Cluster is the time, in RFC 3339, at which clusterctl asked for a pause.
//
// Deprecated: The manager neither writes nor reads it. kubectl ippool release removes it.
const PausingAnnotation = "ippool.cluster.x-k8s.io/pausing"
