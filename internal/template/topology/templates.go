package topology

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// maxTemplates is the most of one kind that one object can name.
const maxTemplates = 32

// PoolTemplates returns the IPPoolTemplates that a class lists. The error is a *message.Problem.
func PoolTemplates(class *clusterv1.ClusterClass) ([]string, error) {
	return NamesIn(class, ippoolv1.TemplatesAnnotation)
}

// ClaimTemplates returns the IPAddressClaimTemplates that a Cluster or a class lists. The error is a *message.Problem.
func ClaimTemplates(obj metav1.Object) ([]string, error) {
	return NamesIn(obj, ippoolv1.ClaimsAnnotation)
}

// Skips reports whether a Cluster does without a template of its class.
func Skips(cluster metav1.Object, template string) bool {
	return slices.Contains(message.Names(cluster.GetAnnotations()[ippoolv1.SkipAnnotation]), template)
}

// PoolTemplatesOf returns those of its class that a Cluster does not skip. The error is a *message.Problem.
func PoolTemplatesOf(cluster metav1.Object, class *clusterv1.ClusterClass) ([]string, error) {
	names, err := PoolTemplates(class)
	return slices.DeleteFunc(names, func(name string) bool { return Skips(cluster, name) }), err
}

// CheckSkips finds a skipped template that the class does not name. The error is a *message.Problem.
func CheckSkips(cluster metav1.Object, class *clusterv1.ClusterClass) error {
	named := message.Names(class.Annotations[ippoolv1.TemplatesAnnotation] + "," + class.Annotations[ippoolv1.ClaimsAnnotation])
	for _, name := range message.Names(cluster.GetAnnotations()[ippoolv1.SkipAnnotation]) {
		if !slices.Contains(named, name) {
			return message.Problemf(ippoolv1.InvalidTemplatesReason, "The annotation %s has %.64q, which ClusterClass %s does not name. Choose from: %s.",
				ippoolv1.SkipAnnotation, name, class.Name, message.List(named))
		}
	}
	return nil
}

// NamesIn returns the templates that either of the two annotations lists. The error is a *message.Problem.
func NamesIn(obj metav1.Object, key string) ([]string, error) {
	example := `IPAddressClaimTemplates of its namespace, as in "api, ingress"`
	if key == ippoolv1.TemplatesAnnotation {
		example = `IPPoolTemplates of its namespace, as in "nodes, nodes-v6"`
	}
	names := message.Names(obj.GetAnnotations()[key])
	if len(names) > maxTemplates {
		return nil, message.Problemf(ippoolv1.InvalidTemplatesReason, "The annotation %s of %s names %d templates. Name at most %d.", key, obj.GetName(), len(names), maxTemplates)
	}
	for _, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, message.Problemf(ippoolv1.InvalidTemplatesReason, "The annotation %s of %s has %.64q, which is no name. List %s.", key, obj.GetName(), name, example)
		}
	}
	return names, nil
}

// CheckSpelling finds an annotation of a class that is nearly that for its templates or its claims. The error is a *message.Problem.
func CheckSpelling(class *clusterv1.ClusterClass) error {
	for _, right := range []string{ippoolv1.TemplatesAnnotation, ippoolv1.ClaimsAnnotation} {
		for _, key := range slices.Sorted(maps.Keys(class.Annotations)) {
			if _, has := class.Annotations[right]; !has && (strings.EqualFold(key, right) || strings.EqualFold(key+"s", right)) {
				return message.Problemf(ippoolv1.InvalidTemplatesReason, "ClusterClass %s has the annotation %s, which means nothing. Rename it to %s.", class.Name, key, right)
			}
		}
	}
	return nil
}

// NoClass returns the *message.Problem of a Cluster that has come before its class.
func NoClass(cluster *clusterv1.Cluster) error {
	return message.Problemf(ippoolv1.WaitingForVariablesReason, "ClusterClass %s does not exist yet. Create it.", cluster.GetClassKey())
}
