package ippool

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/metadata"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// recheckInterval is how often a problem is looked at again if no watch would tell when it is fixed.
const recheckInterval = 5 * time.Second

// store is where an observation reads from: the caches, the API server, or a snapshot.
type store interface {
	pool(ctx context.Context, kind provider.Kind, ref plan.Ref) (*provider.Pool, error)
	// list fills a list with the objects in a namespace, or in all. Given a poolKey, it may leave out those with another.
	// A list of claims or addresses has a provider's native ones too.
	list(ctx context.Context, list client.ObjectList, namespace, key string) error
}

// observer gathers facts.
type observer struct {
	Catalog  *provider.Catalog
	Scope    plan.Scope
	allPools iter.Seq[*provider.Pool]
	metadata metadata.Interface
	owners   *ownerWalker
	derived  *derived
	ips      *observe.IPIndex[*ipamv1.IPAddress]
	// knownPool returns one of allPools, or nil.
	knownPool func(plan.Ref) *provider.Pool
	// thorough is true if pools that are not wrapped are to be looked at as closely as the others.
	thorough bool
}

func newObserver(catalog *provider.Catalog, scope plan.Scope, allPools iter.Seq[*provider.Pool], knownPool func(plan.Ref) *provider.Pool, client metadata.Interface) observer {
	return observer{
		Catalog: catalog, Scope: scope, allPools: allPools, knownPool: knownPool, metadata: client, derived: newDerived(), ips: observe.NewAddressIndex(),
		owners: &ownerWalker{catalog: catalog, metadata: client, lists: &ownerLists{metadata: client, started: time.Now()}, fates: cache.NewExpiring()},
	}
}

// observation is the facts about a pool, and what it takes to write to it. Its objects belong to the store.
type observation struct {
	plan.Facts
	kind provider.Kind
	pool *provider.Pool
	// recheck is true if the facts include a problem that no watch covers.
	recheck bool
	// statusDue is when a status that was put off is to be written, or zero.
	statusDue time.Duration
}

// isBare reports whether the pool has neither an IPPool nor our marks.
func (o *observation) isBare() bool {
	return len(o.IPPools) == 0 && o.Pool != nil && o.Pool.Annotations[ippoolv1.MarkerAnnotation] == ""
}

// glance reads the kind, the concrete pool and its IPPools, which is enough to tell whose business the pool is.
func (v *observer) glance(ctx context.Context, from store, ref plan.Ref) (*observation, error) {
	o := &observation{Facts: plan.Facts{Now: time.Now(), Scope: v.Scope, Ref: ref}}
	// The key goes by the kind's scope, and so is out of date if its CRD has come or gone since.
	if current, err := v.refTo(ctx, groupKind(ref), ref.Namespace, ref.Name); err != nil || current != ref {
		return o, err
	}
	if err := v.observePool(ctx, from, o); err != nil || ref.Namespace == "" && !o.Kind.ClusterScoped {
		return o, err
	}
	var ippools ippoolv1.IPPoolList
	if err := from.list(ctx, &ippools, ref.Namespace, ref.String()); err != nil {
		return o, err
	}
	for i := range ippools.Items {
		if ippool := &ippools.Items[i]; poolKey(ippool) == ref.String() {
			o.IPPools = append(o.IPPools, plan.IPPool{IPPool: ippool})
		}
	}
	return o, nil
}

// complete adds the rest of the facts to a glance.
func (v *observer) complete(ctx context.Context, from store, o *observation) error {
	if err := v.observeUsers(ctx, from, o); err != nil {
		return err
	}
	var err error
	if _, live := from.(server); live {
		o.Clusters, err = listClusters(ctx, from, o.Ref.Namespace)
	} else {
		o.Clusters, err = v.derived.clustersIn(ctx, from, o.Ref.Namespace)
	}
	if err != nil {
		return err
	}
	if o.Pool == nil || o.isBare() && !v.thorough {
		return nil
	}
	around := v.derived.neighboursOf(o.pool, v.searchNeighbours)
	o.Pool.Overlaps, o.Pool.Namesake = around.overlaps, around.namesake
	v.observeDuplicates(ctx, o)
	v.observeNeeds(ctx, o)
	return v.observeMovability(ctx, o)
}

// observePool reads the kind and the concrete pool.
func (v *observer) observePool(ctx context.Context, from store, o *observation) error {
	kind, err := v.Catalog.Pool(ctx, groupKind(o.Ref))
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		o.Kind.Problem = &plan.Problem{Reason: ippoolv1.InvalidProviderRefReason, Message: "spec.providerRef." + refErr.Error() + ", in a new IPPool."}
		if refErr.NotInstalled {
			o.Kind.Problem = &plan.Problem{Reason: ippoolv1.KindNotInstalledReason, Message: "spec.providerRef." + refErr.Error() + "."}
		}
		return nil
	} else if err != nil {
		return err
	}
	o.kind = kind
	o.Kind = plan.Kind{Resource: kind.CRDName(), ClusterScoped: kind.ClusterScoped, MovesHierarchy: kind.MovesHierarchy}
	if o.Ref.Namespace == "" && !kind.ClusterScoped {
		return nil
	}

	pool, err := from.pool(ctx, kind, o.Ref)
	switch {
	case apierrors.IsNotFound(err):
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
	o.pool, o.Kind.WakesClaims, o.Kind.AddressesAreTheRecord = pool, pool.WakesClaims, pool.AddressesAreTheRecord
	o.Kind.RequestAnnotation = pool.RequestAnnotation
	o.Pool = &plan.Pool{
		ObjectMeta: metaOf(pool), Total: pool.Total, Free: pool.Free, Allocatable: pool.Bounds(),
		Preallocated: pool.Preallocated, ReuseGracePeriod: pool.ReuseGracePeriod, Cluster: pool.Cluster,
		NotReady: pool.NotReady, IgnoresPause: pool.IgnoresPause, KeysOnUID: pool.KeysOnUID,
	}
	return nil
}

// observeUsers reads the claims and addresses that name the pool or its IPPools.
func (v *observer) observeUsers(ctx context.Context, from store, o *observation) error {
	var (
		claims    ipamv1.IPAddressClaimList
		addresses ipamv1.IPAddressList
	)
	// In this order, an address that arrives after its claim is never seen without it.
	for _, list := range []client.ObjectList{&addresses, &claims} {
		if err := from.list(ctx, list, o.Ref.Namespace, o.Ref.String()); err != nil {
			return err
		}
	}
	named := namedBy(o.Ref)
	o.Claims, o.Addresses = make([]plan.Claim, 0, len(claims.Items)), make([]plan.Address, 0, len(addresses.Items))
	for i := range claims.Items {
		if claim := &claims.Items[i]; claim.Spec.PoolRef == named && !provider.NamesIPPool(named) {
			o.Claims = append(o.Claims, plan.Claim{
				ObjectMeta: claim.ObjectMeta, Cluster: provider.ClusterOf(claim, claim.Spec.ClusterName), Served: claim.Status.AddressRef.Name != "",
				Native: provider.NativeKind(claim), Failure: provider.FailureOf(claim),
				NamesCluster: claim.Spec.ClusterName != "" || claim.Labels[clusterv1.ClusterNameLabel] != "",
			})
		}
	}
	for i := range addresses.Items {
		if address := &addresses.Items[i]; address.Spec.PoolRef == named {
			o.Addresses = append(o.Addresses, plan.Address{
				ObjectMeta: address.ObjectMeta, Native: provider.NativeKind(address),
				Claim: address.Spec.ClaimRef.Name, ClaimUID: observe.ClaimUID(address), IP: facts.ParseAddress(address.Spec.Address),
			})
		}
	}

	for _, ippool := range o.IPPools {
		var stranded ipamv1.IPAddressClaimList
		if err := from.list(ctx, &stranded, ippool.Namespace, ippoolKey(ippool.Name)); err != nil {
			return err
		}
		for i := range stranded.Items {
			if name, ok := strandedOn(&stranded.Items[i]); ok && name == ippool.Name {
				o.Stranded = append(o.Stranded, plan.StrandedClaim{Namespace: ippool.Namespace, Name: stranded.Items[i].Name, IPPool: ippool.Name})
			}
		}
	}
	return nil
}

// observeMovability finds what clusterctl would not see or not take along.
func (v *observer) observeMovability(ctx context.Context, o *observation) error {
	for _, name := range append([]schema.GroupKind{
		o.kind.GroupKind,
		{Group: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolKind},
		{Group: ipamv1.GroupVersion.Group, Kind: observe.ClaimKind},
		{Group: ipamv1.GroupVersion.Group, Kind: "IPAddress"},
	}, provider.NativeKinds(o.kind.GroupKind)...) {
		kind, installed, err := v.Catalog.Lookup(ctx, name)
		if err != nil {
			return err
		}
		o.Kind.DiscoverableSince = observe.Later(o.Kind.DiscoverableSince, kind.LabelledAt)
		if installed && !kind.Discoverable {
			o.Kind.Undiscoverable = append(o.Kind.Undiscoverable, kind.CRDName())
		}
	}

	walk := func(obj metav1.Object) plan.Owners {
		owners := v.owners.walk(ctx, obj).Owners
		o.recheck = o.recheck || owners.Fate > plan.Carried && obj.GetDeletionTimestamp() == nil
		return owners
	}
	o.Pool.Owners = walk(o.Pool)
	for i := range o.IPPools {
		o.IPPools[i].Owners = walk(o.IPPools[i])
	}
	for i := range o.Claims {
		o.Claims[i].Owners = walk(&o.Claims[i])
	}
	isOther := func(owner metav1.OwnerReference) bool {
		return owner.Kind != observe.ClaimKind && owner.Kind != o.Ref.Kind
	}
	for i := range o.Addresses {
		if address := &o.Addresses[i]; slices.ContainsFunc(address.OwnerReferences, isOther) {
			others := address.ObjectMeta
			others.OwnerReferences = slices.DeleteFunc(slices.Clone(others.OwnerReferences), func(owner metav1.OwnerReference) bool { return !isOther(owner) })
			address.Owners = walk(&others)
		}
	}
	return nil
}

// RefOf returns the reference to a pool.
func RefOf(pool *provider.Pool) plan.Ref {
	return plan.Ref{Group: pool.GroupKind.Group, Kind: pool.GroupKind.Kind, Namespace: pool.GetNamespace(), Name: pool.GetName()}
}

func metaOf(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
		Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
		OwnerReferences: obj.GetOwnerReferences(), DeletionTimestamp: obj.GetDeletionTimestamp(),
	}
}
