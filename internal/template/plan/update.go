package plan

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// update brings a live pool and its IPPool as close to the template as is safe, and reports what is left.
func (s stamping) update() Step {
	step := Step{Wait: readiness(s.IPPool)}
	switch {
	case stored.IsDeleting(s.IPPool), stored.IsDeleting(s.Concrete):
		return step
	case !stored.IsStamped(s.Concrete):
		step.IPPool, step.Writes = s.IPPool, s.patchIPPool(s.IPPool.Labels)
		step.UpToDate = message.Condition(metav1.ConditionTrue, ippoolv1.AdoptedReason, "The pool was there before the Cluster, so the template does not apply to it.")
		return step
	}

	live := stamp.LiveOf(s.Concrete)
	want, unusable := s.Template.RenderFor(s.class, s.cluster, s.Concrete.Addresses)
	if unusable != nil {
		// The pool goes on serving, so it must get the template's exclusions all the same.
		want = s.Template.WithExclusions(live.Applied)
	}
	policy := stamp.AddOnly
	if stored.HasAnnotation(s.Concrete, clusterv1.ManagedByAnnotation) {
		policy = stamp.NoEdit
	} else if unusable == nil && ippoolv1.Allows(s.cluster, ippoolv1.AllowUpdateAnnotation) {
		policy = stamp.AnyEdit
	}
	live.InUse = provider.IPsOf(s.Addresses)
	u := s.Template.Compare(live, want, policy)

	// The IPPool goes first, because the pool's record of what was applied is what says that a label has changed.
	step.Writes = s.patchIPPool(s.Template.Compare(stamp.Live{Labels: s.IPPool.Labels, Applied: live.Applied}, want, policy).Labels)
	updated := s.updated(u)
	if !equality.Semantic.DeepEqual(s.Concrete.Unstructured, updated) {
		step.Writes = append(step.Writes, Write{Verb: Patch, Kind: s.Kind.Kind, Before: s.Concrete.Unstructured, Object: updated.DeepCopy()})
	}
	step.IPPool, step.UpToDate = s.IPPool, s.upToDate(u, policy)
	switch layout := provider.Read(updated).Layout; {
	case unusable != nil:
		step.UpToDate = unknown(unusable)
	case u.Grow > 0:
		u.Applied.Count = want.Count
		step.Writes = append(step.Writes, Write{Verb: Patch, Kind: s.Kind.Kind, Before: updated, Object: s.updated(u), Slice: s.extension(layout, want, u.Grow, u.Grow)})
	case policy != stamp.NoEdit && s.keepsFree(want):
		more, atMost := s.Template.Headroom(layout, s.demand())
		if more > 0 {
			step.Writes = append(step.Writes, Write{
				Verb: Patch, Kind: s.Kind.Kind, Before: updated, Object: updated.DeepCopy(), Slice: s.extension(layout, want, 1, more),
				Events: []Event{{Reason: "PoolGrown", Action: "Stamp", Message: "Added to " + s.Kind.Kind + " " + s.name + ":", Related: updated}},
			})
		}
		if atMost != nil {
			step.Fail(atMost)
		}
	}
	return step
}

// updated returns the pool as an update leaves it.
func (s stamping) updated(u stamp.Update) *unstructured.Unstructured {
	after := s.Concrete.DeepCopy()
	if len(u.Spec) > 0 || after.Object["spec"] != nil {
		u.Spec.PutInto(after)
	}
	after.SetLabels(u.Labels)
	e := objectmeta.For(after)
	e.Annotations.Put(ippoolv1.AppliedAnnotation, u.Applied.Encode())
	e.Annotations.Set(ippoolv1.ExcludingAnnotation, u.StillInUse.String())
	e.Done().ApplyTo(after)
	s.identify(after)
	return after
}

// patchIPPool gives the IPPool these labels and its marks, unless it has them.
func (s stamping) patchIPPool(labels map[string]string) []Write {
	after := s.IPPool.DeepCopy()
	after.Labels = labels
	s.markIPPool(after)
	if equality.Semantic.DeepEqual(s.IPPool.ObjectMeta, after.ObjectMeta) {
		return nil
	}
	return []Write{{Verb: Patch, Kind: ippoolv1.IPPoolKind, Before: s.IPPool, Object: after}}
}

func (s stamping) upToDate(u stamp.Update, policy stamp.Policy) metav1.Condition {
	reason, text := ippoolv1.UpdatePendingReason, "The pool differs from the template: "+strings.Join(u.Pending, "; ")
	switch {
	case len(u.Pending) == 0 && len(u.StillInUse) == 0:
		return message.Condition(metav1.ConditionTrue, ippoolv1.UpToDateReason, "")
	case len(u.Pending) == 0:
		text = "The template excludes " + message.List(u.StillInUse.Strings()) +
			", which claims still have. Each is excluded once it is released, as it is when its Machine is replaced."
	case policy == stamp.NoEdit:
		reason = ippoolv1.ManagedExternallyReason
		text += ". It has the annotation " + clusterv1.ManagedByAnnotation + ", so change it where it is managed."
	default:
		text += ". To accept that for new machines, annotate Cluster " + s.cluster.Name + " with " + ippoolv1.AllowUpdateAnnotation + "=true."
	}
	return message.Condition(metav1.ConditionFalse, reason, text)
}

// unknown is the UpToDate condition of a pool that cannot be compared with its template.
func unknown(cause error) metav1.Condition {
	return message.Condition(metav1.ConditionUnknown, message.ReasonOf(cause), "The pool cannot be compared with its IPPoolTemplate. "+cause.Error())
}

// keepsFree reports whether the slice grows ahead of its claims. A pool that is paused may be in a move, and one that redirects gets no more claims.
func (s stamping) keepsFree(want stamp.Desired) bool {
	carve := s.Template.Spec.Carve
	return carve != nil && carve.KeepFree > 0 && want.Count > 0 && s.IPPool.Spec.RedirectTo == "" &&
		!stored.IsPaused(s.Concrete) && !ptr.Deref(s.IPPool.Spec.Paused, false) && !stored.IsPaused(s.IPPool) && !stored.IsArriving(s.IPPool)
}

// demand counts the pool's claims, served or not, and its addresses without one. The provider's own counts lag behind a growth.
func (s stamping) demand() int64 {
	names := sets.New[string]()
	for i := range s.Claims {
		names.Insert(s.Claims[i].Name)
	}
	for i := range s.Addresses {
		names.Insert(s.Addresses[i].Spec.ClaimRef.Name)
	}
	return int64(names.Len())
}

// extension searches for addresses to append to the pool's slice.
func (s stamping) extension(pool provider.Layout, want stamp.Desired, least, most int64) *Slice {
	return &Slice{Template: s.Template, Find: func(free iprange.Set, _ *unstructured.Unstructured) (iprange.Set, error) {
		return s.Template.Extend(pool, want, free, least, most)
	}}
}
