package ippool

import (
	"cmp"
	"context"
	"maps"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
)

// poolOf returns the concrete pool that an IPPool, a claim or an address concerns.
func (r *reconciler) poolOf(ctx context.Context, obj client.Object) []plan.Ref {
	named := namedPool(obj)
	if name, stranded := strandedOn(obj); stranded {
		ippool := &ippoolv1.IPPool{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, ippool); err != nil {
			return nil
		}
		named = namedPool(ippool)
	}
	ref, err := r.refTo(ctx, schema.GroupKind{Group: named.APIGroup, Kind: named.Kind}, obj.GetNamespace(), named.Name)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to find the pool of an object", "object", klog.KObj(obj))
		return nil
	}
	return []plan.Ref{ref}
}

// clusterHandler queues the pools that heed a Cluster.
func (r *reconciler) clusterHandler() handler.TypedEventHandler[client.Object, plan.Ref] {
	facts := func(obj client.Object) plan.Cluster { return clusterFacts(obj.(*clusterv1.Cluster)) }
	add := func(before, after plan.Cluster, q queue) {
		r.derived.dropClusters(after.Namespace)
		for _, ref := range r.roster.heeding(before, after) {
			q.Add(ref)
		}
	}
	return handler.TypedFuncs[client.Object, plan.Ref]{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { add(facts(e.Object), facts(e.Object), q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if before, after := facts(e.ObjectOld), facts(e.ObjectNew); before != after {
				add(before, after, q)
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { add(facts(e.Object), facts(e.Object), q) },
	}
}

// poolsOfCRD returns all wrapped pools if the CRD can concern them.
func (r *reconciler) poolsOfCRD(ctx context.Context, crd client.Object) []plan.Ref {
	kind, _ := provider.KindOf(crd.(*apiextensionsv1.CustomResourceDefinition))
	if !r.Catalog.Accepts(kind.GroupKind) && !strings.HasPrefix(kind.Group, "ipam.") && kind.Kind != ippoolv1.IPPoolKind {
		return nil
	}
	// A pool's key goes by its kind's scope. One that the CRD has outdated is queued so that it is forgotten.
	refs := r.roster.all()
	var ippools ippoolv1.IPPoolList
	if err := r.caches.list(ctx, &ippools, "", ""); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list IPPools")
	}
	for i := range ippools.Items {
		refs = append(refs, r.poolOf(ctx, &ippools.Items[i])...)
	}
	// A watch that ends with its CRD does not report its pools as deleted.
	for _, ref := range refs {
		r.derived.dropNeighbours(ref)
	}
	return refs
}

// crdLabelHandler queues every pool when a CRD's labels change, since an owner of any kind may have started or stopped moving.
func (r *reconciler) crdLabelHandler() handler.TypedEventHandler[client.Object, plan.Ref] {
	return handler.TypedFuncs[client.Object, plan.Ref]{UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
		if !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels()) {
			r.owners.epoch.Add(1)
			for _, ref := range r.roster.all() {
				q.Add(ref)
			}
		}
	}}
}

// poolChanged queues a pool, and the pools whose overlap with it may have changed or that have its name.
func (r *reconciler) poolChanged(ctx context.Context, before, after *provider.Pool, q queue) {
	ref := RefOf(cmp.Or(after, before))
	if before != nil && after != nil && layoutVersionOf(before) == layoutVersionOf(after) {
		if onlyStatusDiffers(before, after) {
			r.pacer.later(q, ref)
		} else {
			q.Add(ref)
		}
		return
	}
	affected := []plan.Ref{ref}
	for _, pool := range []*provider.Pool{before, after} {
		if pool != nil {
			for _, overlap := range r.searchOverlaps(pool) {
				affected = append(affected, overlap.With)
			}
		}
	}
	for pool := range r.allPools {
		if areNamesakes(pool, cmp.Or(after, before)) {
			affected = append(affected, RefOf(pool))
		}
	}
	for _, ref := range affected {
		r.derived.dropNeighbours(ref)
		q.Add(ref)
	}
	if before == nil || after == nil || before.Network != after.Network {
		r.networkChanged(ctx, ref, q)
	}
}

// networkChanged queues the pools that have one of the pool's IPs, whatever their ranges.
func (r *reconciler) networkChanged(ctx context.Context, ref plan.Ref, q queue) {
	var addresses ipamv1.IPAddressList
	// With --namespace, other namespaces are not cached, and so have no known duplicates.
	_ = r.caches.list(ctx, &addresses, ref.Namespace, ref.String())
	for i := range addresses.Items {
		r.queueSharers(ctx, &addresses.Items[i], nil, q)
	}
}

// addressHandler keeps the index of IPs, and queues the pools for which an address is or was a duplicate.
func (r *reconciler) addressHandler() handler.TypedEventHandler[client.Object, plan.Ref] {
	return handler.TypedFuncs[client.Object, plan.Ref]{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { r.addressChanged(ctx, nil, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			r.addressChanged(ctx, e.ObjectOld, e.ObjectNew, q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { r.addressChanged(ctx, e.Object, nil, q) },
	}
}

func (r *reconciler) addressChanged(ctx context.Context, before, after client.Object, q queue) {
	r.ips.OnUpdate(before, after)
	if before != nil && after != nil && before.GetUID() == after.GetUID() {
		return
	}
	for _, obj := range []client.Object{before, after} {
		if address, ok := obj.(*ipamv1.IPAddress); ok {
			r.queueSharers(ctx, address, r.poolOfAddress(ctx, address), q)
		}
	}
}

// nativeChanged does for a provider's own claim or address what the handlers do for Cluster API's.
func (r *reconciler) nativeChanged(ctx context.Context, before, after client.Object, q queue) {
	r.addressChanged(ctx, before, after, q)
	for _, ref := range r.poolOf(ctx, cmp.Or(after, before)) {
		if after == nil || after.GetDeletionTimestamp() != nil {
			q.Add(ref)
		} else {
			r.pacer.later(q, ref)
		}
	}
}

// queueSharers queues the pools of the other addresses with the same IP, and that address's own if there are any.
// Given that pool, it leaves out other networks.
func (r *reconciler) queueSharers(ctx context.Context, address *ipamv1.IPAddress, own *provider.Pool, q queue) {
	for _, other := range r.ips.With(facts.ParseAddress(address.Spec.Address)) {
		if other.UID == address.UID {
			continue
		}
		if pool := r.poolOfAddress(ctx, other); pool != nil && (own == nil || own.Network == pool.Network) {
			if r.pacer.later(q, RefOf(pool)); own != nil {
				r.pacer.later(q, RefOf(own))
			}
		}
	}
}
