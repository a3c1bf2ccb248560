package fill

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// IsPausedByOthers reports whether the Cluster has a pause that is not that of its hold.
func IsPausedByOthers(cluster *clusterv1.Cluster) bool {
	return ptr.Deref(cluster.Spec.Paused, false) || stored.IsPaused(cluster) && !stored.PausedByUs(cluster)
}

// IsNew reports whether nothing can have been built for the Cluster. Only such a Cluster is ever held.
// One that a move or a restore brings is not new.
func IsNew(cluster *clusterv1.Cluster) bool {
	if cluster.Spec.Topology.IsDefined() {
		return stored.IsHeld(cluster) || !cluster.Spec.InfrastructureRef.IsDefined()
	}
	return stored.IsHeld(cluster) || cluster.UID == "" && !cluster.Spec.ControlPlaneEndpoint.IsValid() && len(stored.ClaimedBy(cluster)) == 0
}

// Hold pauses a new Cluster, and gives the templates' required variables placeholders, since Cluster API refuses a Cluster that
// lacks one. The class is nil if the Cluster has none, or if that has yet to come.
func Hold(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, targets []Target) {
	e := objectmeta.For(cluster)
	e.Annotations.Put(ippoolv1.HeldAnnotation, "true")
	e.Annotations.Share(clusterv1.PausedAnnotation, true)
	e.Done().ApplyTo(cluster)
	for i := 0; i < len(targets) && class != nil; i++ {
		for _, f := range targets[i].Fields {
			// CheckSchema reports it.
			_ = f.hold(cluster, class)
		}
	}
}

// hold gives a value that is blank, or required and lacking, the first placeholder that its class accepts.
func (f Field) hold(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) error {
	if isBlank := f.Path.IsSet(cluster) && len(f.Path.Texts(cluster)) == 0; !isBlank && !f.Path.Demand(class, cluster) {
		return nil
	}
	for _, texts := range f.placeholders() {
		if f.refusal(class, texts) == "" {
			f.set(cluster, class, texts)
			return nil
		}
	}
	first := f.placeholders()[0]
	return f.problem(class, "must have a value until it is filled in, and does not accept the placeholder "+message.List(first)+" ("+f.refusal(class, first)+
		"). Make it optional, give it a default, or let its schema accept that.")
}

// HoldForUnknown gives a placeholder to each required text or number that a held Cluster lacks. It is for a Cluster that comes
// before one of its templates, so that nobody can tell which variable is meant.
func HoldForUnknown(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) {
	var visit func(at topology.Path, schema clusterv1.JSONSchemaProps)
	visit = func(at topology.Path, schema clusterv1.JSONSchemaProps) {
		steps := slices.Sorted(maps.Keys(schema.Properties))
		if schema.Type == "array" {
			steps = []string{topology.Item(0)}
		}
		for _, step := range steps {
			p := at.Child(step)
			d, _ := p.Definition(class)
			if d.Schema == nil || p.Demand(class, cluster) && guess(cluster, class, p, d.Schema) {
				continue
			}
			if p.IsSet(cluster) {
				visit(p, *d.Schema)
			}
		}
	}
	all, _ := topology.Definitions(class)
	visit(nil, all)
}

// guess writes whichever placeholder fits. Where none does, it writes an empty object or list if that is the type, and returns false.
func guess(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, p topology.Path, schema *clusterv1.JSONSchemaProps) bool {
	count := int(min(max(ptr.Deref(schema.MinItems, 1), 1), ippoolv1.MaxClaimCount))
	for _, value := range []ippoolv1.OutputValue{oneIP, manyIPs, ippoolv1.OutputRanges, ippoolv1.OutputCIDR, ippoolv1.OutputPrefix} {
		f := Field{Path: p, Value: value, Count: count}
		for _, texts := range f.placeholders() {
			// The hold must not end with one, so it must be known for one whatever the field is.
			if f.misfit(schema) == "" && isPlaceholder(texts[0]) && f.refusal(class, texts) == "" {
				f.set(cluster, class, texts)
				return true
			}
		}
	}
	switch schema.Type {
	case "object":
		p.Set(cluster, map[string]any{})
	case "array":
		p.Set(cluster, []any{})
	}
	return false
}

// EndHold lets Cluster API build the Cluster, unless a placeholder is left in it. The error is a *message.Problem.
func EndHold(cluster *clusterv1.Cluster) error {
	for _, v := range cluster.Spec.Topology.Variables {
		if slices.ContainsFunc(topology.AllTexts(v), isPlaceholder) {
			return message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s has a placeholder, and no template fills it. "+
				"Give it a value in spec.topology.variables, or name its template on the class.", v.Name)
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
