package check

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
)

// ofGitOps names the tools that would make objects again on the source.
func ofGitOps(moving graph.Objects) (findings []Finding) {
	advice := sets.New[string]()
	for _, o := range moving {
		for _, flux := range [][2]string{{"kustomize", "Kustomization"}, {"helm", "HelmRelease"}} {
			if name, namespace := o.Labels[flux[0]+".toolkit.fluxcd.io/name"], o.Labels[flux[0]+".toolkit.fluxcd.io/namespace"]; name != "" {
				advice.Insert(fmt.Sprintf("Flux's %s %s manages objects that are to move, and would make them again here. Suspend it first: flux suspend %s %[2]s -n %[4]s",
					flux[1], name, strings.ToLower(flux[1]), namespace))
			}
		}
		if name := argoApplication(o); name != "" {
			advice.Insert(fmt.Sprintf("Argo CD's Application %s manages objects that are to move, and would make them again here. Stop it from syncing first: argocd app set %[1]s --sync-policy none", name))
		}
	}
	for _, text := range sets.List(advice) {
		findings = append(findings, warning("GitOps", "%s", text))
	}
	return findings
}

// argoApplication goes by either of the ways in which Argo CD tracks an object. Others use its label too.
func argoApplication(o graph.Object) string {
	name, _, _ := strings.Cut(o.Annotations["argocd.argoproj.io/tracking-id"], ":")
	if name == "" && slices.ContainsFunc(o.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "argocd") }) {
		name = o.Labels["app.kubernetes.io/instance"]
	}
	// An Application outside Argo CD's own namespace is tracked as NAMESPACE_NAME.
	return strings.Replace(name, "_", "/", 1)
}
