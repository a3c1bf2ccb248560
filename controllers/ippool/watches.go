package ippool

import (
	"cmp"
	"context"
	"maps"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// poolOf returns the concrete pool that an IPPool, a claim or an address concerns.
// If that is not wrapped, it adds those that are in the namespace, since they block a move that would harm it.
func (r *reconciler) poolOf(ctx context.Context, obj client.Object) []provider.Ref {
	named := provider.NamedPool(obj)
	if name, stranded := provider.StrandedOn(obj); stranded {
		ippool := &ippoolv1.IPPool{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, ippool); err != nil {
			return nil
		}
		named = provider.NamedPool(ippool)
	}
	ref, err := r.Catalog.Locate(ctx, named, obj.GetNamespace())
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to find the pool of an object", "object", klog.KObj(obj))
		return nil
	}
	refs := []provider.Ref{ref}
	if _, isIPPool := obj.(*ippoolv1.IPPool); !isIPPool && isUnwrapped(r.pools.Cached(ref)) {
		refs = append(refs, r.poolsWrappedIn(ctx, obj.GetNamespace())...)
	}
	return refs
}

func isUnwrapped(pool *provider.Pool) bool {
	return pool != nil && !pool.Wrapped
}

// poolsWrappedIn returns the pools of the IPPools in a namespace, or in all.
func (r *reconciler) poolsWrappedIn(ctx context.Context, namespace string) (refs []provider.Ref) {
	var ippools ippoolv1.IPPoolList
	if err := r.caches.List(ctx, &ippools, namespace, ""); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list IPPools")
	}
	for i := range ippools.Items {
		refs = append(refs, r.poolOf(ctx, &ippools.Items[i])...)
	}
	return refs
}

// redirectIndex indexes IPPools by their spec.redirectTo.
const redirectIndex = "ippool.redirectTo"

// poolsRedirectingTo returns the pools of the IPPools whose redirects lead to this one.
func (r *reconciler) poolsRedirectingTo(ctx context.Context, ippool client.Object) (refs []provider.Ref) {
	for names := []string{ippool.GetName()}; len(names) > 0; names = names[1:] {
		var before ippoolv1.IPPoolList
		if err := r.client.List(ctx, &before, client.InNamespace(ippool.GetNamespace()), client.MatchingFields{redirectIndex: names[0]}, client.UnsafeDisableDeepCopy); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Failed to list IPPools")
		}
		for i := range before.Items {
			// Each IPPool redirects to one other, so a loop can only lead back to the first.
			if other := &before.Items[i]; other.Name != ippool.GetName() {
				refs, names = append(refs, r.poolOf(ctx, other)...), append(names, other.Name)
			}
		}
	}
	return refs
}

// clusterChanged queues the pools that heed a Cluster.
func (r *reconciler) clusterChanged(_ context.Context, before, after client.Object, q queue) {
	was, is := observe.ClusterOf(cmp.Or(before, after).(*clusterv1.Cluster)), observe.ClusterOf(cmp.Or(after, before).(*clusterv1.Cluster))
	if before != nil && after != nil && was == is {
		return
	}
	r.ClustersChanged(is.Namespace)
	for _, ref := range r.states.wrapped(func(ref provider.Ref, attention plan.Attention) bool {
		return (ref.Namespace == "" || ref.Namespace == is.Namespace) && (attention.Heeds(was) || attention.Heeds(is))
	}) {
		q.Add(ref)
	}
}

// poolsOfCRD returns all wrapped pools if the CRD can concern them.
func (r *reconciler) poolsOfCRD(ctx context.Context, crd client.Object) []provider.Ref {
	kind, _ := provider.KindOf(crd.(*apiextensionsv1.CustomResourceDefinition))
	if !r.Catalog.Accepts(kind.GroupKind) && !strings.HasPrefix(kind.Group, "ipam.") && kind.Kind != ippoolv1.IPPoolKind {
		return nil
	}
	// A pool's key goes by its kind's scope. One that the CRD has outdated is queued so that it is forgotten.
	refs := append(r.states.wrapped(anyPool), r.poolsWrappedIn(ctx, "")...)
	// A watch that ends with its CRD does not report its pools as deleted.
	for _, ref := range refs {
		r.Forget(ref)
	}
	return refs
}

// crdChanged queues every pool when a CRD's labels change, since an owner of any kind may have started or stopped moving.
func (r *reconciler) crdChanged(_ context.Context, before, after client.Object, q queue) {
	if before != nil && after != nil && !maps.Equal(before.GetLabels(), after.GetLabels()) {
		r.CRDLabelsChanged()
		for _, ref := range r.states.wrapped(anyPool) {
			q.Add(ref)
		}
	}
}

// poolChanged queues a pool, and the pools whose overlap with it may have changed, that have its name, or that block a move for it.
func (r *reconciler) poolChanged(ctx context.Context, before, after *provider.Pool, q queue) {
	ref, affected := cmp.Or(after, before).Ref(), r.PoolChanged(before, after)
	if affected == nil && onlyStatusDiffers(before, after) {
		r.pacer.later(q, ref)
		return
	}
	if (isUnwrapped(before) || isUnwrapped(after)) && r.states.claimsOf(ref) > 0 {
		affected = append(affected, r.poolsWrappedIn(ctx, ref.Namespace)...)
	}
	for _, ref := range append(affected, ref) {
		q.Add(ref)
	}
}

// claimChanged logs the history, and tells a new claim that its poolRef has the wrong group. That names no pool, and so no reconcile would.
func (r *reconciler) claimChanged(_ context.Context, before, after client.Object, _ queue) {
	r.history.changed(before, after)
	if claim, ok := after.(*ipamv1.IPAddressClaim); ok && before == nil && claim.Status.AddressRef.Name == "" {
		if advice := provider.CheckGroup(claim.Spec.PoolRef.APIGroup, claim.Spec.PoolRef.Kind); advice != "" {
			r.event(claim, true, ippoolv1.WaitingForAddressReason, advice)
		}
	}
}

// nativeChanged does for a provider's own claim or address what the handlers do for Cluster API's.
func (r *reconciler) nativeChanged(ctx context.Context, before, after client.Object, q queue) {
	r.history.changed(before, after)
	for _, ref := range r.poolOf(ctx, cmp.Or(after, before)) {
		if after == nil || after.GetDeletionTimestamp() != nil {
			r.pacer.soon(q, ref)
		} else {
			r.pacer.later(q, ref)
		}
	}
}
