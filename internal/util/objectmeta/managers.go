package objectmeta

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterctlManager is the field manager of clusterctl's writes, also where it is used as a library.
const ClusterctlManager = "clusterctl"

// IsClusterctl reports whether the entry is clusterctl's.
func IsClusterctl(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == ClusterctlManager
}

// GitOpsManagers are the beginnings of the field managers of Flux, Helm and Argo CD. These apply their manifests in order of kind,
// stop at the first refusal, and remove what is not in them. The pool fence's match condition has the same list.
var GitOpsManagers = []string{"kustomize-controller", "helm", "argocd"}

// IsGitOps reports whether a field manager is one of those.
func IsGitOps(manager string) bool {
	return startsWithAny(manager, GitOpsManagers...)
}

// AppliesManifests reports whether a field manager writes whole manifests, whose author need not have seen the stored object.
func AppliesManifests(manager string) bool {
	return IsGitOps(manager) || startsWithAny(manager, "kubectl-client-side-apply", "kubectl-replace", ClusterctlManager, "velero")
}

func startsWithAny(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
