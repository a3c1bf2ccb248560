package claims

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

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
