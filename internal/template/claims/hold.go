package claims

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// IsHeld reports whether the Cluster waits for its addresses, and may have placeholders in their stead.
func IsHeld(cluster metav1.Object) bool {
	return stored.HasAnnotation(cluster, ippoolv1.HeldAnnotation)
}

// IsPausedByOthers reports whether the Cluster has a pause that is not that of its hold.
func IsPausedByOthers(cluster *clusterv1.Cluster) bool {
	return ptr.Deref(cluster.Spec.Paused, false) || stored.IsPaused(cluster) && !stored.PausedByUs(cluster)
}

// IsNew reports whether nothing can have been built for the Cluster. Only such a Cluster is ever held.
// One that a move or a restore brings is not new.
func IsNew(cluster *clusterv1.Cluster) bool {
	if cluster.Spec.Topology.IsDefined() {
		return IsHeld(cluster) || !cluster.Spec.InfrastructureRef.IsDefined()
	}
	return IsHeld(cluster) || cluster.UID == "" && !cluster.Spec.ControlPlaneEndpoint.IsValid() && len(stored.ClaimedBy(cluster)) == 0
}

// Hold pauses a new Cluster, and gives the templates' variables placeholders, since Cluster API refuses a Cluster that
// lacks a required one. The class is nil if the Cluster has none, or if that has yet to come.
func Hold(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, templates []*Template) {
	e := objectmeta.For(cluster)
	e.Annotations.Put(ippoolv1.HeldAnnotation, "true")
	e.Annotations.Share(clusterv1.PausedAnnotation, true)
	e.Done().ApplyTo(cluster)
	for _, t := range templates {
		if p := pathOf(t); class != nil && p != nil && len(p.Texts(cluster)) == 0 {
			if v, err := LookUp(t, class); err == nil {
				p.SetTexts(cluster, placeholders(v.Schema, countOf(t)), isList(t))
			}
		}
	}
}

// HoldForUnknown gives a placeholder to each required text that a held Cluster lacks. It is for a Cluster that comes
// before one of its templates, so that nobody can tell which variable is meant.
func HoldForUnknown(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) {
	var visit func(at topology.Path, schema clusterv1.JSONSchemaProps)
	visit = func(at topology.Path, schema clusterv1.JSONSchemaProps) {
		for _, name := range schema.Required {
			p, property := append(slices.Clone(at), name), schema.Properties[name]
			if text, list := textOf(property); property.Type == "object" && property.Default == nil {
				p.EnsureObject(cluster)
				visit(p, property)
			} else if text != nil && property.Default == nil && !p.IsSet(cluster) {
				p.SetTexts(cluster, placeholders(&property, int(min(max(ptr.Deref(property.MinItems, 1), 1), ippoolv1.MaxClaimCount))), list)
			}
		}
	}
	all, _ := topology.Definitions(class)
	visit(nil, all)
}

// LacksVariable reports whether one of the templates has a variable for which the Cluster has no value.
func LacksVariable(cluster *clusterv1.Cluster, templates []*Template) bool {
	return slices.ContainsFunc(templates, func(t *Template) bool { return pathOf(t) != nil && len(valuesOf(pathOf(t), cluster)) == 0 })
}

// EndHold lets Cluster API build the Cluster, unless a placeholder is left in it. The error is a *message.Problem.
func EndHold(cluster *clusterv1.Cluster) error {
	for _, v := range cluster.Spec.Topology.Variables {
		if slices.ContainsFunc(strings.Split(string(v.Value.Raw), `"`), isPlaceholder) {
			return message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s has a placeholder, and no IPAddressClaimTemplate fills it. "+
				"Give it a value in spec.topology.variables, or name its template in the annotation %s.", v.Name, ippoolv1.ClaimsAnnotation)
		}
	}
	Unpause(cluster)
	return nil
}

// Unpause takes the hold off whatever the Cluster's variables are. Cluster API needs that to finish deleting it.
func Unpause(cluster *clusterv1.Cluster) {
	e := objectmeta.For(cluster)
	e.Annotations.Remove(ippoolv1.HeldAnnotation)
	e.Annotations.Share(clusterv1.PausedAnnotation, false)
	e.Done().ApplyTo(cluster)
}
