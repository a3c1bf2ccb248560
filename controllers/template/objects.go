package template

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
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

func ownerReference(cluster *clusterv1.Cluster) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: cluster.Name, UID: cluster.UID}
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
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), ownerReference(j.cluster)))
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

func (r *clusterReconciler) createPool(ctx context.Context, j *job) error {
	want, err := j.parsed.Render(j.class, j.cluster)
	if err != nil {
		return err
	}
	pool := NewPool(j.kind, j.cluster.Namespace, j.name, want.Spec)
	pool.SetLabels(want.Labels)
	pool.SetAnnotations(map[string]string{ippoolv1.AppliedAnnotation: want.Encode()})
	j.claim(pool)
	var find search
	if j.parsed.Spec.Carve != nil {
		find = j.placement
	}
	if err := r.carver.write(ctx, j, pool, find, func(c client.Client, pool *unstructured.Unstructured) error { return c.Create(ctx, pool, strict) }); err != nil {
		return err
	}
	j.pool = provider.Read(pool)
	// Without the pool as the related object, the recorder would fold the events of a Cluster's pools into the first.
	r.recorder.Eventf(j.cluster, pool, corev1.EventTypeNormal, "PoolStamped", "Stamp", "Created %s %s %.900s", j.kind.Kind, j.name, j.pool.Addresses)
	return nil
}

// placement searches for a new pool's slice, and gives the pool the prefix and the gateway of its subnet.
func (j *job) placement(free iprange.Set, pool *unstructured.Unstructured) (iprange.Set, error) {
	want, slice, err := j.parsed.Place(j.class, j.cluster, free)
	if err == nil {
		pool.Object["spec"] = map[string]any(want.Spec)
		pool.SetAnnotations(map[string]string{ippoolv1.AppliedAnnotation: want.Encode()})
	}
	return slice, err
}

func (r *clusterReconciler) createIPPool(ctx context.Context, j *job) error {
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

func (r *clusterReconciler) patchIPPool(ctx context.Context, j *job, change func(*ippoolv1.IPPool)) error {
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
