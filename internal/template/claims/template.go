// Package claims works out which claims a Cluster gets from its IPAddressClaimTemplates.
// It has no client and no clock.
package claims

import (
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Template is an IPAddressClaimTemplate.
type Template = ippoolv1.IPAddressClaimTemplate

// TemplatesOf returns the templates of a Cluster and of its class, which may be nil. Of two with one name, the Cluster's own counts.
func TemplatesOf(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) (keys []types.NamespacedName, err error) {
	namers := []metav1.Object{cluster}
	if class != nil {
		namers = append(namers, class)
	}
	for _, obj := range namers {
		names, err := topology.ClaimTemplates(obj)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !topology.Skips(cluster, name) && !slices.ContainsFunc(keys, func(key types.NamespacedName) bool { return key.Name == name }) {
				keys = append(keys, types.NamespacedName{Namespace: obj.GetNamespace(), Name: name})
			}
		}
	}
	return keys, nil
}

// Validate reports what is wrong with a template by itself.
func Validate(t *Template) (errs field.ErrorList) {
	spec := field.NewPath("spec")
	if len(t.Name) > validation.LabelValueMaxLength {
		errs = append(errs, field.TooLong(field.NewPath("metadata", "name"), t.Name, validation.LabelValueMaxLength))
	}
	if p := topology.ParsePath(t.Spec.Variable); p != nil {
		errs = append(errs, p.Check(spec.Child("variable"))...)
	}
	errs = append(errs, checkMetadata(t, spec.Child("metadata"))...)
	return append(errs, metavalidation.ValidateLabelSelector(t.Spec.AllowedNamespaces, metavalidation.LabelSelectorValidationOptions{}, spec.Child("allowedNamespaces"))...)
}

func isList(t *Template) bool {
	return t.Spec.Count != nil
}

func countOf(t *Template) int {
	return int(ptr.Deref(t.Spec.Count, 1))
}

// ClaimNames returns every name that a Cluster's claims from the template can have, in the order in which they are used.
func ClaimNames(cluster string, t *Template) []string {
	name := ippoolv1.StampedName(cluster, t.Name)
	if !isList(t) {
		return []string{name}
	}
	names := make([]string, ippoolv1.MaxClaimCount)
	for i := range names {
		names[i] = name + "-" + strconv.Itoa(i)
	}
	return names
}

// CheckUse returns why a Cluster cannot use a template, or nil. The class is nil if the Cluster has none.
// The error is a *message.Problem.
func CheckUse(t *Template, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) error {
	if errs := Validate(t); len(errs) > 0 {
		return message.Problemf(ippoolv1.InvalidTemplateReason, "%.2000s.", errs.ToAggregate())
	}
	switch target := fill.OfClaims(t); {
	case len(target.Fields) == 0:
		return nil
	case class != nil:
		return target.CheckTypes(class)
	case cluster.Spec.Topology.IsDefined():
		return topology.NoClass(cluster)
	case t.Spec.ControlPlaneEndpoint == nil:
		return message.Problemf(ippoolv1.InvalidVariableReason, "It fills the variable %s, and a Cluster without a class has none. Name a template without spec.variable.", target.Fields[0].Path)
	}
	return nil
}
