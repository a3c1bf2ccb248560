package fill

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Keep puts back what an update drops of a Cluster's addresses and of its hold. A value that the update brings stays.
// The class is the one that the Cluster is to have, or nil. It gets no variable that it does not define.
func Keep(old, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) {
	e, replaced := objectmeta.For(cluster), false
	claimed := stored.ClaimedBy(old)
	for _, name := range slices.Sorted(maps.Keys(claimed)) {
		entry := claimed[name]
		for _, key := range []string{ippoolv1.AddressesAnnotation(name), ippoolv1.RangesAnnotation(name)} {
			replaced = replaced || stored.HasAnnotation(old, key) && !stored.HasAnnotation(cluster, key)
			e.Annotations.Restore(old.Annotations, key)
		}
		for _, variable := range entry.Variables() {
			if f := (Field{Path: topology.ParsePath(variable)}); f.isDropped(cluster, class, entry.Given) {
				f.Path.Set(cluster, f.Path.Value(old))
			}
		}
		if was, is := old.Spec.ControlPlaneEndpoint, &cluster.Spec.ControlPlaneEndpoint; entry.Endpoint {
			is.Host, is.Port = cmp.Or(is.Host, was.Host), cmp.Or(is.Port, was.Port)
		}
	}
	// An update that takes off the record alone is an operator's, who wants missing claims to be made again.
	if replaced {
		e.Annotations.Restore(old.Annotations, ippoolv1.ClaimedAnnotation)
	}
	// clusterctl replaces all annotations, and a second run of it would copy the Cluster without them.
	if stored.AnnotatedForMove(cluster) && !stored.AnnotatedForMove(old) {
		e.Annotations.Restore(old.Annotations, ippoolv1.ClaimsAnnotation, ippoolv1.SkipAnnotation)
	}
	e.Done().ApplyTo(cluster)
	if stored.IsHeld(old) && !stored.IsDeleting(old) {
		Hold(cluster, nil, nil)
	} else if stored.IsHeld(cluster) && !stored.IsHeld(old) {
		// The update is from a manifest that was saved during the hold.
		Unpause(cluster)
	}
}

// ForgetOriginal takes the addresses off a Cluster that was made from the manifest of one with another name.
func ForgetOriginal(cluster *clusterv1.Cluster) {
	if stored.HasAnnotation(cluster, ippoolv1.ClaimedAnnotation) && len(stored.ClaimedBy(cluster)) == 0 {
		maps.DeleteFunc(cluster.Annotations, func(key, _ string) bool {
			return key == ippoolv1.ClaimedAnnotation || strings.HasPrefix(key, ippoolv1.AddressesAnnotationPrefix) || strings.HasPrefix(key, ippoolv1.RangesAnnotationPrefix)
		})
	}
}

// isDropped reports whether the Cluster has a place for the field and no value there. A manifest may repeat its class's default,
// in place of which the Cluster was given addresses.
func (f Field) isDropped(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, given bool) bool {
	if class != nil {
		if _, err := f.Path.Definition(class); message.ReasonOf(err) == ippoolv1.InvalidVariableReason || f.Path.IsRuledOut(class, cluster) {
			return false
		}
	}
	lacks := len(slices.DeleteFunc(f.Path.Texts(cluster), isPlaceholder)) == 0
	return cluster.Spec.Topology.IsDefined() && (lacks || !given && f.hasDefault(cluster, class))
}

// Predecessor returns the template whose addresses go into a target's variables when a Cluster changes its class: the one of that name,
// or else the one with the same source that the new class lacks. It is nil if the Cluster has had nothing of the sort.
// The error is a *message.Problem.
func (t Target) Predecessor(old *clusterv1.Cluster, before, after []Target) (*Target, error) {
	var left, alike []Target
	for _, was := range before {
		switch {
		case was.Kind != t.Kind || !stored.IsServed(old, was.Name):
		case was.Name == t.Name:
			return &was, nil
		case slices.ContainsFunc(after, func(is Target) bool { return is.Name == was.Name }):
		case was.source == t.source:
			alike = append(alike, was)
			fallthrough
		default:
			left = append(left, was)
		}
	}
	rivals := slices.ContainsFunc(after, func(is Target) bool {
		return is.Name != t.Name && is.source == t.source && !stored.IsServed(old, is.Name)
	})
	if len(alike) == 1 && !rivals {
		return &alike[0], nil
	} else if len(left) == 0 {
		return nil, nil
	}
	var has []string
	for _, was := range left {
		has = append(has, old.Annotations[was.Annotation()]+" from "+was.Name)
	}
	return nil, message.Problemf(ippoolv1.InvalidVariableReason, "The new class wants addresses in the variable %s, and it is not clear which. "+
		"Set it in the same update. The Cluster has %s.", t.Fields[0].Path, message.List(has))
}

// Carry writes the addresses of its predecessor into the variables that the Cluster lacks.
func (t Target) Carry(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, values Values) {
	for _, f := range t.Fields {
		if texts := values[f.Value]; len(texts) > 0 && len(f.Own(cluster, class)) == 0 {
			f.set(cluster, class, texts)
		}
	}
}
