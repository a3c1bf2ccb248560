package template

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// keepFree grows a slice ahead of its claims. A pool that is paused may be in a move, and one that redirects gets no more claims.
func (r *clusterReconciler) keepFree(ctx context.Context, j *job, want stamp.Desired) error {
	if carve := j.parsed.Spec.Carve; carve == nil || carve.KeepFree == 0 || want.Count == 0 || j.ippool.Spec.RedirectTo != "" ||
		stored.IsPaused(j.pool) || ptr.Deref(j.ippool.Spec.Paused, false) || stored.IsPaused(j.ippool) || stored.IsArriving(j.ippool) {
		return nil
	}
	demand, err := r.demand(ctx, j)
	if err != nil {
		return err
	}
	more, atMost := j.parsed.Headroom(j.pool.Layout, demand)
	if more == 0 {
		return atMost
	}
	had := j.pool.Addresses
	if err := r.patchPool(ctx, j, stamp.Update{Live: liveOf(j.pool), StillInUse: stored.ExcludingOf(j.pool)}, j.extension(want, 1, more)); err != nil {
		return err
	}
	r.recorder.Eventf(j.cluster, j.pool.Unstructured, corev1.EventTypeNormal, "PoolGrown", "Stamp", "Added %.900s to %s %s", j.pool.Addresses.Without(had), j.kind.Kind, j.name)
	return atMost
}

// demand counts the pool's claims, served or not, and its addresses without one. The provider's own counts lag behind a growth.
func (r *clusterReconciler) demand(ctx context.Context, j *job) (int64, error) {
	var claims ipamv1.IPAddressClaimList
	var addresses ipamv1.IPAddressList
	from, key, names := observe.Caches{Pools: r.Pools, Reader: r.client}, observe.PoolKey(j.poolRef()), sets.New[string]()
	err := errors.Join(from.List(ctx, &claims, j.cluster.Namespace, key), from.List(ctx, &addresses, j.cluster.Namespace, key))
	for i := range claims.Items {
		names.Insert(claims.Items[i].Name)
	}
	for i := range addresses.Items {
		names.Insert(addresses.Items[i].Spec.ClaimRef.Name)
	}
	return int64(names.Len()), err
}

// extension searches for addresses to append to the pool's slice.
func (j *job) extension(want stamp.Desired, least, most int64) search {
	return func(free iprange.Set, _ *unstructured.Unstructured) (iprange.Set, error) {
		return j.parsed.Extend(j.pool.Layout, want, free, least, most)
	}
}

// recordGrowth brings the slice annotation of a paused Cluster's IPPool up to date. A manager that was killed just
// after it had grown the pool would otherwise let a move take addresses along that the template has not reserved.
func (r *clusterReconciler) recordGrowth(ctx context.Context, j job) error {
	if stored.IsDeleting(j.ippool) || stored.AnnotatedForMove(j.ippool) {
		return nil
	}
	if err := r.readTemplateAndPool(ctx, &j); err != nil || j.pool == nil || len(j.pool.Addresses.Intersect(j.parsed.From).Without(sliceOf(j.ippool))) == 0 {
		return unlessExplained(err)
	}
	return r.patchIPPool(ctx, &j, j.markIPPool)
}
