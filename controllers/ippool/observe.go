package ippool

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// recheckInterval is how often a problem is looked at again if no watch would tell when it is fixed.
const recheckInterval = 5 * time.Second

// freshness says where an observation reads from.
type freshness bool

const (
	fromCache  freshness = false
	fromServer freshness = true
)

// observation is the facts about a pool, and what it takes to write to it. Its objects belong to the caches.
type observation struct {
	plan.Facts
	kind provider.Kind
	pool *unstructured.Unstructured
	// recheck is true if the facts include a problem that no watch covers.
	recheck bool
}

// observe gathers the facts about a pool. It returns nil if the pool is none of this manager's business.
func (r *reconciler) observe(ctx context.Context, ref plan.Ref, from freshness) (*observation, error) {
	// The key goes by the kind's scope, and so is out of date if its CRD has come or gone since.
	if current, err := r.refTo(ctx, groupKind(ref), ref.Namespace, ref.Name); err != nil || current != ref {
		return nil, err
	}
	o := &observation{Facts: plan.Facts{Now: time.Now(), Ref: ref}}
	if err := r.observePool(ctx, o, from); err != nil {
		return nil, err
	}
	if ref.Namespace == "" && !o.Kind.ClusterScoped {
		return nil, nil
	}
	if err := r.observeUsers(ctx, o, from); err != nil {
		return nil, err
	}
	if r.WatchFilter != "" && len(o.IPPools) > 0 &&
		!slices.ContainsFunc(o.IPPools, func(p plan.IPPool) bool { return labels.HasWatchLabel(p, r.WatchFilter) }) {
		return nil, nil
	}
	if len(o.IPPools) == 0 && o.Pool == nil {
		return nil, nil
	}
	if err := r.observeClusters(ctx, o, from); err != nil {
		return nil, err
	}
	return o, r.observeMovability(ctx, o)
}

// observePool reads the kind and the concrete pool.
func (r *reconciler) observePool(ctx context.Context, o *observation, from freshness) error {
	kind, err := r.Catalog.Pool(ctx, groupKind(o.Ref))
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		o.Kind.Problem = &plan.Problem{Reason: ippoolv1.InvalidProviderRefReason, Message: refErr.Error() + "."}
		if refErr.NotInstalled {
			o.Kind.Problem.Reason = ippoolv1.KindNotInstalledReason
		}
		return nil
	} else if err != nil {
		return err
	}
	o.kind = kind
	o.Kind = plan.Kind{Resource: kind.CRDName(), ClusterScoped: kind.ClusterScoped, MovesHierarchy: kind.MovesHierarchy}
	if kind.ClusterScoped {
		if r.Namespace != "" {
			o.Kind.Problem = &plan.Problem{Reason: ippoolv1.InvalidProviderRefReason, Message: "spec.providerRef.kind: " + kind.Kind +
				" is cluster-scoped, and a manager with --namespace cannot see all its users: run the manager without that flag."}
			return nil
		}
		r.clusterScoped.Store(o.Ref, struct{}{})
	}

	o.pool, err = r.pools.get(ctx, kind, o.Ref, from)
	switch {
	case apierrors.IsNotFound(err):
		r.clusterScoped.Delete(o.Ref)
		return nil
	case apierrors.IsForbidden(err):
		o.recheck = true
		o.Kind.Problem = &plan.Problem{
			Reason:  ippoolv1.RequestFailedReason,
			Message: fmt.Sprintf("The manager may not read %s. Grant its ServiceAccount get, list, watch and patch on them.", kind.CRDName()),
		}
		return nil
	case err != nil:
		return fmt.Errorf("reading %s: %w", o.Ref, err)
	}
	seen := provider.For(kind.GroupKind).Observe(o.pool)
	o.Kind.WakesClaims, o.Kind.AddressesAreTheRecord = seen.WakesClaims, seen.AddressesAreTheRecord
	o.Pool = &plan.Pool{ObjectMeta: metaOf(o.pool), Total: seen.Total, Free: seen.Free, NotReady: seen.NotReady, IgnoresPause: seen.IgnoresPause}
	return nil
}

// observeUsers reads the IPPools, claims and addresses that name the pool.
func (r *reconciler) observeUsers(ctx context.Context, o *observation, from freshness) error {
	var (
		ippools   ippoolv1.IPPoolList
		claims    ipamv1.IPAddressClaimList
		addresses ipamv1.IPAddressList
	)
	key := o.Ref.String()
	for _, list := range []client.ObjectList{&ippools, &claims, &addresses} {
		if err := r.list(ctx, from, list, o.Ref.Namespace, client.MatchingFields{poolIndex: key}); err != nil {
			return err
		}
	}
	for i := range ippools.Items {
		if ippool := &ippools.Items[i]; poolKey(ippool) == key {
			o.IPPools = append(o.IPPools, plan.IPPool{IPPool: ippool})
		}
	}
	for i := range claims.Items {
		if claim := &claims.Items[i]; poolKey(claim) == key {
			o.Claims = append(o.Claims, plan.Claim{ObjectMeta: claim.ObjectMeta, Served: claim.Status.AddressRef.Name != ""})
		}
	}
	for i := range addresses.Items {
		if address := &addresses.Items[i]; poolKey(address) == key {
			// Cluster API admits only valid IPs, and a ledger leaves any other out.
			ip, _ := netip.ParseAddr(address.Spec.Address)
			o.Addresses = append(o.Addresses, plan.Address{ObjectMeta: address.ObjectMeta, Claim: address.Spec.ClaimRef.Name, IP: ip.Unmap().WithZone("")})
		}
	}

	for _, ippool := range o.IPPools {
		if err := r.list(ctx, fromCache, &claims, ippool.Namespace, client.MatchingFields{poolIndex: ippoolKey(ippool.Name)}); err != nil {
			return err
		}
		for i := range claims.Items {
			o.Stranded = append(o.Stranded, plan.StrandedClaim{Namespace: ippool.Namespace, Name: claims.Items[i].Name, IPPool: ippool.Name})
		}
	}
	return nil
}

func (r *reconciler) observeClusters(ctx context.Context, o *observation, from freshness) error {
	var clusters clusterv1.ClusterList
	if err := r.list(ctx, from, &clusters, o.Ref.Namespace); err != nil {
		return err
	}
	for i := range clusters.Items {
		o.Clusters = append(o.Clusters, clusterFacts(&clusters.Items[i]))
	}
	return nil
}

// observeMovability finds what clusterctl would not see or not take along.
func (r *reconciler) observeMovability(ctx context.Context, o *observation) error {
	if o.Pool == nil || len(o.IPPools) == 0 && o.Pool.Annotations[ippoolv1.MarkerAnnotation] == "" {
		return nil
	}
	for _, name := range []schema.GroupKind{
		o.kind.GroupKind,
		{Group: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolKind},
		{Group: ipamv1.GroupVersion.Group, Kind: "IPAddressClaim"},
		{Group: ipamv1.GroupVersion.Group, Kind: "IPAddress"},
	} {
		kind, installed, err := r.Catalog.Lookup(ctx, name)
		if err != nil {
			return err
		}
		if installed && !kind.Discoverable {
			o.Kind.Undiscoverable = append(o.Kind.Undiscoverable, kind.CRDName())
		}
	}

	walk := func(obj metav1.Object) plan.Owners {
		owners := r.owners.walk(ctx, obj)
		o.recheck = o.recheck || owners.Fate > plan.Carried
		return owners
	}
	o.Pool.Owners = walk(o.Pool)
	for i := range o.IPPools {
		o.IPPools[i].Owners = walk(o.IPPools[i])
	}
	for i := range o.Claims {
		o.Claims[i].Owners = walk(&o.Claims[i])
	}
	return nil
}

// list reads the objects in a namespace, or in all. The API server has no indexes, so it ignores cacheOptions.
func (r *reconciler) list(ctx context.Context, from freshness, list client.ObjectList, namespace string, cacheOptions ...client.ListOption) error {
	var err error
	if from == fromServer {
		err = r.live.List(ctx, list, client.InNamespace(namespace))
	} else {
		err = r.client.List(ctx, list, append(cacheOptions, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)...)
	}
	if err != nil {
		return fmt.Errorf("reading %T: %w", list, err)
	}
	return nil
}

func metaOf(obj *unstructured.Unstructured) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
		Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
		OwnerReferences: obj.GetOwnerReferences(), DeletionTimestamp: obj.GetDeletionTimestamp(),
	}
}
