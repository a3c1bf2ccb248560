package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// strict makes the API server refuse a field that the pool's kind does not have.
var strict = client.FieldValidation(metav1.FieldValidationStrict)

func isStamped(obj metav1.Object) bool {
	return obj.GetLabels()[ippoolv1.TemplateLabel] != ""
}

func clusterOwner(obj metav1.Object) *metav1.OwnerReference {
	owners := obj.GetOwnerReferences()
	if i := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind == clusterv1.ClusterKind }); i >= 0 {
		return &owners[i]
	}
	return nil
}

// claim gives a stamped object its identity and its owner. A restore drops owner references, so it is done each time.
func (j *job) claim(obj metav1.Object) {
	identity := map[string]string{
		clusterv1.ClusterNameLabel: j.cluster.Name, ippoolv1.TemplateLabel: j.template,
		// A Cluster can change its class, and the slice stays with the template that reserved it.
		ippoolv1.TemplateNamespaceLabel: cmp.Or(templateOf(obj).Namespace, j.class.Namespace),
	}
	if filter, ok := j.cluster.Labels[clusterv1.WatchLabel]; ok {
		identity[clusterv1.WatchLabel] = filter
	}
	labels := map[string]string{}
	maps.Copy(labels, obj.GetLabels())
	maps.Copy(labels, identity)
	obj.SetLabels(labels)
	if clusterOwner(obj) == nil {
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{
			APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: j.cluster.Name, UID: j.cluster.UID,
		}))
	}
}

// NewPool returns a concrete pool of a kind, at its storage version.
func NewPool(kind provider.Kind, namespace, name string, spec stamp.Spec) *unstructured.Unstructured {
	pool := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any(spec)}}
	pool.SetGroupVersionKind(kind.WithVersion(kind.Resource.Version))
	pool.SetNamespace(namespace)
	pool.SetName(name)
	return pool
}

func (r *stamper) createPool(ctx context.Context, j *job) error {
	want, err := j.parsed.Render(j.class, j.cluster)
	if err != nil {
		return err
	}
	pool := NewPool(j.kind, j.cluster.Namespace, j.name, want.Spec)
	pool.SetLabels(want.Labels)
	pool.SetAnnotations(map[string]string{ippoolv1.AppliedAnnotation: want.Encode()})
	j.claim(pool)
	if err := r.carver.write(ctx, j, pool, want.Count, func(c client.Client, pool *unstructured.Unstructured) error { return c.Create(ctx, pool, strict) }); err != nil {
		return err
	}
	j.pool = provider.Read(pool)
	// Without the pool as the related object, the recorder would fold the events of a Cluster's pools into the first.
	r.recorder.Eventf(j.cluster, pool, corev1.EventTypeNormal, "PoolStamped", "Stamp", "Created %s %s %.900s", j.kind.Kind, j.name, j.pool.Addresses)
	return nil
}

func (r *stamper) createIPPool(ctx context.Context, j *job) error {
	// The IPPool that a move or a restore brings has the ledger, and would be skipped if one were here already.
	if j.wasStamped() && annotations.HasPaused(j.pool) {
		return stamp.Problemf(ippoolv1.PoolMissingReason, "IPPool %s is not here, and its pool is paused. If a move or a restore is under way, finish it. "+
			"Otherwise remove the cluster.x-k8s.io/paused annotation from %s %s.", j.name, j.kind.Kind, j.name)
	}
	ippool := &ippoolv1.IPPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: j.cluster.Namespace, Name: j.name, Labels: j.parsed.Spec.Metadata.Labels},
		Spec:       ippoolv1.IPPoolSpec{ProviderRef: ippoolv1.ProviderReference{APIVersion: j.pool.GetAPIVersion(), Kind: j.kind.Kind, Name: j.name}},
	}
	// An adopted pool may have other users, and whoever may pause the Cluster has no right to pause those.
	if isStamped(j.pool) {
		ippool.Spec.ClusterName = j.cluster.Name
	}
	j.markIPPool(ippool)
	if err := r.client.Create(ctx, ippool); err != nil {
		return fmt.Errorf("creating IPPool %s: %w", j.name, err)
	}
	j.ippool = ippool
	return nil
}

// markIPPool gives the IPPool its identity, and the record of its slice from which the template's reservation follows.
func (j *job) markIPPool(ippool *ippoolv1.IPPool) {
	j.claim(ippool)
	if slice := j.pool.Addresses.Intersect(j.parsed.From).Union(sliceOf(ippool)); len(slice) > 0 && isStamped(j.pool) {
		metav1.SetMetaDataAnnotation(&ippool.ObjectMeta, ippoolv1.SliceAnnotation, slice.String())
		controllerutil.AddFinalizer(ippool, ippoolv1.SliceFinalizer)
	}
}

// update brings a live pool and its IPPool as close to the template as is safe, and reports what is left.
func (r *stamper) update(ctx context.Context, j *job) error {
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

func (r *stamper) updatePool(ctx context.Context, j *job) (metav1.Condition, error) {
	want, err := j.parsed.Render(j.class, j.cluster)
	if err != nil {
		return unknown(err), nil
	}
	spec, _ := j.pool.Object["spec"].(map[string]any)
	live := stamp.Live{Spec: spec, Labels: j.pool.GetLabels(), Applied: stamp.DecodeApplied(j.pool.GetAnnotations()[ippoolv1.AppliedAnnotation])}
	policy := stamp.AddOnly
	if annotations.IsExternallyManaged(j.pool) {
		policy = stamp.NoEdit
	} else if ippoolv1.Allows(j.cluster, ippoolv1.AllowUpdateAnnotation) {
		policy = stamp.AnyEdit
	}
	if err := j.parsed.CheckGateway(want, j.pool.Addresses); err != nil {
		return unknown(err), nil
	}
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
		err = r.patchPool(ctx, j, u.Live, 0)
	}
	if err == nil && u.Grow > 0 {
		u.Applied.Count = want.Count
		err = r.patchPool(ctx, j, u.Live, u.Grow)
	}

	differences := strings.Join(u.Pending, "; ")
	problem, explained := errors.AsType[*stamp.Problem](err)
	switch {
	case explained:
		return isFalse(problem.Reason, problem.Message), nil
	case err != nil:
		return isFalse(ippoolv1.RequestFailedReason, "The pool cannot be updated: "+err.Error()), &updateError{err}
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

func (r *stamper) patchPool(ctx context.Context, j *job, next stamp.Live, grow int64) error {
	before, after := j.pool.Unstructured, j.pool.DeepCopy()
	if len(next.Spec) > 0 || before.Object["spec"] != nil {
		after.Object["spec"] = map[string]any(next.Spec)
	}
	after.SetLabels(next.Labels)
	annotations.AddAnnotations(after, map[string]string{ippoolv1.AppliedAnnotation: next.Applied.Encode()})
	j.claim(after)
	if grow == 0 && equality.Semantic.DeepEqual(before, after) {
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

func (r *stamper) patchIPPool(ctx context.Context, j *job, change func(*ippoolv1.IPPool)) error {
	after := j.ippool.DeepCopy()
	if change(after); equality.Semantic.DeepEqual(j.ippool.ObjectMeta, after.ObjectMeta) {
		return nil
	}
	if err := r.client.Patch(ctx, after, lockedPatch(j.ippool)); err != nil {
		return fmt.Errorf("writing IPPool %s: %w", j.name, err)
	}
	j.ippool = after
	return nil
}

func lockedPatch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// sliceOf returns the addresses that a stamped IPPool has from its template.
func sliceOf(ippool *ippoolv1.IPPool) iprange.Set {
	slice, _ := iprange.ParseList(ippool.Annotations[ippoolv1.SliceAnnotation])
	return slice
}
