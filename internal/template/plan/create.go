package plan

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Slice is a search for the addresses that a pool is to get.
type Slice struct {
	Template *stamp.Template
	// Find picks among the free addresses, or returns a *message.Problem. It may fit a new pool to the slice's subnet.
	Find func(free iprange.Set, pool *unstructured.Unstructured) (iprange.Set, error)
	// Given takes the place of Find for addresses that the Cluster has come with.
	Given iprange.Set
}

func (s stamping) createPool() Step {
	none := s.Template.WantsNoPool(s.class, s.cluster)
	if s.wasStamped() && (!none || s.IPPool != nil) {
		return Step{Wait: message.Problemf(ippoolv1.PoolMissingReason, "%s %s was stamped before and is not here. If a move or a restore is under way, finish it. "+
			"To get a new pool with other addresses, take the name out of the Cluster's annotation %s.", s.Kind.Kind, s.name, ippoolv1.StampedAnnotation)}
	}
	if none {
		return Step{}
	}
	want, err := s.Template.Render(s.class, s.cluster)
	if err != nil {
		return Step{Wait: err}
	}
	pool := stamp.NewPool(s.Kind, s.cluster.Namespace, s.name, want.Spec)
	pool.SetLabels(want.Labels)
	pool.SetAnnotations(map[string]string{ippoolv1.AppliedAnnotation: want.Encode()})
	s.identify(pool)
	w := Write{Verb: Create, Kind: s.Kind.Kind, Object: pool}
	w.Events = []Event{{Reason: "PoolStamped", Action: "Stamp", Message: "Created " + s.Kind.Kind + " " + s.name, Related: pool}}
	if s.Template.Spec.Carve != nil {
		w.Slice = &Slice{Template: s.Template, Find: s.place}
	}
	return s.onItsWay(w)
}

// place searches for a new pool's slice, and gives the pool the prefix and the gateway of its subnet.
func (s stamping) place(free iprange.Set, pool *unstructured.Unstructured) (iprange.Set, error) {
	want, slice, err := s.Template.Place(s.class, s.cluster, free)
	if err == nil {
		want.Spec.PutInto(pool)
		pool.SetAnnotations(map[string]string{ippoolv1.AppliedAnnotation: want.Encode(), ippoolv1.CarvedByAnnotation: s.site})
	}
	return slice, err
}

func (s stamping) createIPPool() Step {
	// The IPPool that a move or a restore brings has the ledger, and would be skipped if one were here already.
	if s.wasStamped() && stored.IsPaused(s.Concrete) {
		return Step{Wait: message.Problemf(ippoolv1.PoolMissingReason, "IPPool %s is not here, and its pool is paused. If a move or a restore is under way, finish it. "+
			"Otherwise remove the cluster.x-k8s.io/paused annotation from %s %[1]s.", s.name, s.Kind.Kind)}
	}
	ippool := &ippoolv1.IPPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: s.name, Labels: s.Template.Spec.Metadata.Labels},
		Spec:       ippoolv1.IPPoolSpec{ProviderRef: ippoolv1.ProviderReference{APIVersion: s.Concrete.GetAPIVersion(), Kind: s.Kind.Kind, Name: s.name}},
	}
	// An adopted pool may have other users, and whoever may pause the Cluster has no right to pause those.
	if stored.IsStamped(s.Concrete) {
		ippool.Spec.ClusterName = s.cluster.Name
	}
	s.markIPPool(ippool)
	return s.onItsWay(Write{Verb: Create, Kind: ippoolv1.IPPoolKind, Object: ippool})
}

// onItsWay is a step towards a new IPPool. All of them give one condition, which is then written only once.
func (s stamping) onItsWay(w Write) Step {
	return Step{Writes: []Write{w}, Wait: readiness(&ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{Name: s.name}})}
}

// isAwaitedPoolOfNamesake reports whether the pool is that of a deleted Cluster of this name, and has claims for the new one.
// They would wait for it or keep it alive, and the Cluster could never get one of its own.
func (s stamping) isAwaitedPoolOfNamesake() bool {
	if s.IPPool != nil || s.Concrete == nil || !stored.IsStamped(s.Concrete) || stored.IsDeleting(s.Concrete) {
		return false
	}
	owner := objectmeta.ClusterOwner(s.Concrete)
	return owner != nil && owner.Name == s.cluster.Name && owner.UID != s.cluster.UID && slices.ContainsFunc(s.Claims, func(claim ipamv1.IPAddressClaim) bool {
		return !stored.IsDeleting(&claim) &&
			(provider.ClusterOf(&claim, claim.Spec.ClusterName) == s.cluster.Name || claim.CreationTimestamp.After(s.cluster.CreationTimestamp.Time))
	})
}

// takeOver gives the Cluster that pool, if it is as the Cluster asks. New machines must not get the old Cluster's gateway.
func (s stamping) takeOver() Step {
	if _, err := s.Template.Render(s.class, s.cluster); err != nil {
		return Step{Wait: err}
	}
	// A gateway that does not fit the slice shows as a difference.
	want, _ := s.Template.RenderFor(s.class, s.cluster, s.Concrete.Addresses)
	if len(s.Template.Compare(stamp.LiveOf(s.Concrete), want, stamp.AddOnly).Pending) > 0 || !s.Template.MayKeep(s.class, s.cluster, s.Concrete.Addresses) {
		return Step{Wait: s.unusable()}
	}
	after, deleted := s.Concrete.DeepCopy(), objectmeta.ClusterOwner(s.Concrete).UID
	after.SetOwnerReferences(slices.DeleteFunc(after.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == deleted }))
	s.identify(after)
	return s.onItsWay(Write{Verb: TakeOver, Kind: s.Kind.Kind, Before: s.Concrete.Unstructured, Object: after})
}

// identify gives a stamped object its identity and its owner. A restore drops owner references, so it is done each time.
func (s stamping) identify(obj metav1.Object) {
	identity := map[string]string{
		clusterv1.ClusterNameLabel: s.cluster.Name, ippoolv1.TemplateLabel: s.Name,
		// A Cluster can change its class, and the slice stays with the template that carved it.
		ippoolv1.TemplateNamespaceLabel: cmp.Or(stored.TemplateOf(obj).Namespace, s.class.Namespace),
	}
	if filter, ok := s.cluster.Labels[clusterv1.WatchLabel]; ok {
		identity[clusterv1.WatchLabel] = filter
	}
	labels := map[string]string{}
	maps.Copy(labels, obj.GetLabels())
	maps.Copy(labels, identity)
	obj.SetLabels(labels)
	// What a held Cluster has not been given yet goes with it.
	isGiven := !s.Template.HasOutputs() || !stored.IsHeld(s.cluster)
	if stored.IsRetained(obj) || isGiven && s.Template.Spec.ReclaimPolicy == ippoolv1.ReclaimRetain {
		KeepFor(obj, s.cluster)
	} else if objectmeta.ClusterOwner(obj) == nil {
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), objectmeta.OwnedBy(s.cluster)))
	}
}

// KeepFor makes an object outlive a Cluster. That is never undone.
func KeepFor(obj metav1.Object, cluster *clusterv1.Cluster) {
	objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.RetainedForLabel: &cluster.Name}}.ApplyTo(obj)
	owners := slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), func(o metav1.OwnerReference) bool { return o.Kind == clusterv1.ClusterKind })
	if len(owners) == 0 {
		owners = nil
	}
	obj.SetOwnerReferences(owners)
}

// markIPPool gives the IPPool its identity, and the list of its slice.
func (s stamping) markIPPool(ippool *ippoolv1.IPPool) {
	s.identify(ippool)
	if slice := s.Concrete.Addresses.Intersect(s.Template.From).Union(stored.SliceOf(ippool)); len(slice) > 0 && stored.IsStamped(s.Concrete) {
		metav1.SetMetaDataAnnotation(&ippool.ObjectMeta, ippoolv1.SliceAnnotation, slice.String())
	}
}
