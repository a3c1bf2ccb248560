package template

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// update brings a live pool and its IPPool as close to the template as is safe, and reports what is left.
func (r *clusterReconciler) update(ctx context.Context, j *job) error {
	if !j.ippool.DeletionTimestamp.IsZero() || j.pool.GetDeletionTimestamp() != nil {
		return nil
	}
	condition := metav1.Condition{
		Status: metav1.ConditionTrue, Reason: ippoolv1.AdoptedReason, Message: "The pool was there before the Cluster, so the template does not apply to it.",
	}
	var failure error
	if isStamped(j.pool) {
		condition, failure = r.updatePool(ctx, j)
	}
	if apierrors.IsConflict(failure) {
		return failure
	}
	if err := r.patchIPPool(ctx, j, j.markIPPool); err != nil {
		return err
	}
	if err := r.writeUpToDate(ctx, j.ippool, condition); err != nil {
		return err
	}
	return failure
}

func liveOf(pool *provider.Pool) stamp.Live {
	spec, _ := pool.Object["spec"].(map[string]any)
	return stamp.Live{Spec: spec, Labels: pool.GetLabels(), Applied: stamp.DecodeApplied(pool.GetAnnotations()[ippoolv1.AppliedAnnotation])}
}

func (r *clusterReconciler) updatePool(ctx context.Context, j *job) (metav1.Condition, error) {
	live, policy := liveOf(j.pool), stamp.AddOnly
	want, unusable := j.parsed.RenderFor(j.class, j.cluster, j.pool.Addresses)
	if unusable != nil {
		// The pool goes on serving, so it must get the template's exclusions all the same.
		want = j.parsed.WithExclusions(live.Applied)
	}
	if annotations.IsExternallyManaged(j.pool) {
		policy = stamp.NoEdit
	} else if unusable == nil && ippoolv1.Allows(j.cluster, ippoolv1.AllowUpdateAnnotation) {
		policy = stamp.AnyEdit
	}
	var err error
	if len(j.parsed.Layout(want.Spec).Excluded.Without(j.pool.Excluded)) > 0 {
		if live.InUse, err = observe.InUse(ctx, r.client, j.poolRef(), j.cluster.Namespace); err != nil {
			return unknown(err), &updateError{err}
		}
	}
	u := j.parsed.Compare(live, want, policy)

	// The IPPool goes first, because the pool's record of what was applied is what says that a label has changed.
	err = r.patchIPPool(ctx, j, func(ippool *ippoolv1.IPPool) {
		ippool.Labels = j.parsed.Compare(stamp.Live{Labels: ippool.Labels, Applied: live.Applied}, want, policy).Labels
	})
	if err == nil {
		err = r.patchPool(ctx, j, u, nil)
	}
	if err == nil && unusable == nil && u.Grow > 0 {
		u.Applied.Count = want.Count
		err = r.patchPool(ctx, j, u, j.extension(want, u.Grow, u.Grow))
	}
	if err == nil && unusable == nil && policy != stamp.NoEdit {
		err = r.keepFree(ctx, j, want)
	}

	differences := strings.Join(u.Pending, "; ")
	problem, explained := errors.AsType[*stamp.Problem](err)
	switch {
	case explained:
		return isFalse(problem.Reason, problem.Message), nil
	case err != nil:
		return isFalse(ippoolv1.RequestFailedReason, "The pool cannot be updated: "+err.Error()), &updateError{err}
	case unusable != nil:
		return unknown(unusable), nil
	case differences == "" && len(u.StillInUse) > 0:
		return isFalse(ippoolv1.UpdatePendingReason, "The template excludes "+prose.List(u.StillInUse.Strings())+
			", which claims still have. Each is excluded once it is released, as it is when its Machine is replaced."), nil
	case differences == "":
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.UpToDateReason}, nil
	case policy == stamp.NoEdit:
		return isFalse(ippoolv1.ManagedExternallyReason, "The pool differs from the template: "+differences+
			". It has the annotation "+clusterv1.ManagedByAnnotation+", so change it where it is managed."), nil
	default:
		return isFalse(ippoolv1.UpdatePendingReason, "The pool differs from the template: "+differences+
			". To accept that for new machines, annotate Cluster "+j.cluster.Name+" with "+ippoolv1.AllowUpdateAnnotation+"=true."), nil
	}
}

// updateError is a failed update of a live pool. It is tried again, and does not make the Cluster's pools unready.
type updateError struct{ error }

func (e *updateError) Unwrap() error { return e.error }

func (r *clusterReconciler) patchPool(ctx context.Context, j *job, next stamp.Update, grow search) error {
	before, after := j.pool.Unstructured, j.pool.DeepCopy()
	if len(next.Spec) > 0 || before.Object["spec"] != nil {
		after.Object["spec"] = map[string]any(next.Spec)
	}
	after.SetLabels(next.Labels)
	marks := metapatch.Changes{ippoolv1.AppliedAnnotation: new(next.Applied.Encode()), ippoolv1.ExcludingAnnotation: nil}
	if len(next.StillInUse) > 0 {
		marks[ippoolv1.ExcludingAnnotation] = new(next.StillInUse.String())
	}
	metapatch.Edit{Annotations: marks}.ApplyTo(after)
	j.claim(after)
	if grow == nil && equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	err := r.carver.write(ctx, j, after, grow, func(c client.Client, pool *unstructured.Unstructured) error {
		return c.Patch(ctx, pool, lockedPatch(before), strict)
	})
	if err == nil {
		j.pool = provider.Read(after)
	}
	return err
}
