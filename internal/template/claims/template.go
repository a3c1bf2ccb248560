// Package claims works out which claims a Cluster gets from its IPAddressClaimTemplates, and where their IPs go.
// It has no client and no clock.
//
// A new Cluster is held (hold.go) until it has its claims (claims.go). One write then fills in the IPs and ends the
// hold (fill.go), and admission keeps them there (keep.go).
package claims

import (
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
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
			if !slices.ContainsFunc(keys, func(key types.NamespacedName) bool { return key.Name == name }) {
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
	if p := pathOf(t); p != nil {
		errs = append(errs, p.Check(spec.Child("variable"))...)
	}
	return append(errs, metavalidation.ValidateLabelSelector(t.Spec.AllowedNamespaces, metavalidation.LabelSelectorValidationOptions{}, spec.Child("allowedNamespaces"))...)
}

// CheckTogether reports two templates that would fill the same field of a Cluster.
func CheckTogether(templates []*Template) error {
	for i, a := range templates {
		for _, b := range templates[:i] {
			shared := ""
			if a.Spec.ControlPlaneEndpoint != nil && b.Spec.ControlPlaneEndpoint != nil {
				shared = "spec.controlPlaneEndpoint"
			} else if pathOf(a) != nil && slices.Equal(pathOf(a), pathOf(b)) {
				shared = "the variable " + pathOf(a).String()
			}
			if shared != "" {
				return message.Problemf(ippoolv1.InvalidTemplatesReason, "IPAddressClaimTemplates %s and %s both set %s. Name only one of them.", b.Name, a.Name, shared)
			}
		}
	}
	return nil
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

func pathOf(t *Template) topology.Path {
	return topology.ParsePath(t.Spec.Variable)
}

// CheckUse returns why a Cluster cannot use a template, or nil. The class is nil if the Cluster has none, and
// namespace has the labels of the Cluster's. The error is a *message.Problem.
func CheckUse(t *Template, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, namespace labels.Set) error {
	if errs := Validate(t); len(errs) > 0 {
		return message.Problemf(ippoolv1.InvalidTemplateReason, "%.2000s.", errs.ToAggregate())
	}
	if selector, _ := metav1.LabelSelectorAsSelector(t.Spec.AllowedNamespaces); cluster.Namespace != t.Namespace && !selector.Matches(namespace) {
		return message.Problemf(ippoolv1.NamespaceNotAllowedReason, "Its spec.allowedNamespaces does not select namespace %s. Ask its owner to allow that.", cluster.Namespace)
	}
	switch {
	case pathOf(t) == nil:
		return nil
	case class != nil:
		_, err := LookUp(t, class)
		return err
	case cluster.Spec.Topology.IsDefined():
		return message.Problemf(ippoolv1.WaitingForVariablesReason, "ClusterClass %s does not exist yet. Create it.", cluster.GetClassKey())
	case t.Spec.ControlPlaneEndpoint == nil:
		return message.Problemf(ippoolv1.InvalidVariableReason, "It fills the variable %s, and a Cluster without a class has none. Name a template without spec.variable.", pathOf(t))
	}
	return nil
}
