// Package observe gathers the facts about a pool, from the caches, the API server or a snapshot.
package observe

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/metadata"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// RecheckInterval is how often a problem is looked at again if no watch would tell when it is fixed.
const RecheckInterval = 5 * time.Second

// Store is where an observation reads from: the caches, the API server, or a snapshot.
type Store interface {
	pool(ctx context.Context, kind provider.Kind, ref provider.Ref) (*provider.Pool, error)
	// List fills a list with the objects in a namespace, or in all. Given an IndexKey, it may leave out those with another.
	// A list of claims or addresses has a provider's native ones too.
	List(ctx context.Context, list client.ObjectList, namespace, key string) error
	// isLive reports whether the store reads from the API server, so that nothing remembered may stand in for it.
	isLive() bool
}

// Observer gathers facts.
type Observer struct {
	Catalog   *provider.Catalog
	Scope     stored.Scope
	allPools  iter.Seq[*provider.Pool]
	Metadata  metadata.Interface
	owners    *ownerWalker
	searches  *searches
	inventory *network.Inventory
	// knownPool returns one of allPools, or nil.
	knownPool func(provider.Ref) *provider.Pool
	// Webhooks returns the manager's mutating webhooks. It is set only if the manifests may lack a kind of pool.
	Webhooks func(context.Context) ([]admissionv1.MutatingWebhook, error)
	// Started is when the manager started, and zero for any other program.
	Started time.Time
	// thorough is true if pools that are not wrapped are to be looked at as closely as the others.
	thorough bool
}

// NewObserver returns an observer that remembers nothing yet.
func NewObserver(
	catalog *provider.Catalog, scope stored.Scope, allPools iter.Seq[*provider.Pool], knownPool func(provider.Ref) *provider.Pool,
	inventory *network.Inventory, client metadata.Interface,
) *Observer {
	return &Observer{
		Catalog: catalog, Scope: scope, allPools: allPools, knownPool: knownPool, Metadata: client, searches: newSearches(), inventory: inventory,
		owners: &ownerWalker{catalog: catalog, metadata: client, lists: &ownerLists{metadata: client, started: time.Now()}, known: cache.NewExpiring()},
	}
}

// Sighting is the facts about one pool, wrapped or not.
type Sighting struct {
	facts.Facts
	// Concrete is nil if the pool does not exist. CRD describes its kind, if that is installed.
	Concrete *provider.Pool
	CRD      provider.Kind
}

// IsOnStandby reports whether the pool is a copy or has moved away, so that another management cluster may allocate from it.
func (s Sighting) IsOnStandby() bool {
	if s.Pool == nil {
		return false
	}
	marker, _ := stored.ReadMarker(s.Ref.String(), s.Pool)
	return marker.Standby
}

// Observation is the facts about a pool, and what it takes to write to it. Its objects belong to the store.
type Observation struct {
	Sighting
	// Recheck is true if the facts include a problem that no watch covers.
	Recheck bool
}

// IsUnwrapped reports whether the pool has neither an IPPool nor our marks.
func (o *Observation) IsUnwrapped() bool {
	return len(o.IPPools) == 0 && o.Pool != nil && o.Pool.Annotations[ippoolv1.MarkerAnnotation] == ""
}

// ReadPool reads the kind, the concrete pool and its IPPools, which is enough to tell whose business the pool is.
func (v *Observer) ReadPool(ctx context.Context, from Store, ref provider.Ref) (*Observation, error) {
	o := &Observation{Sighting: Sighting{Facts: facts.Facts{Now: time.Now(), Scope: v.Scope, Started: v.Started, Ref: ref}}}
	// The key goes by the kind's scope, and so is out of date if its CRD has come or gone since.
	if current, err := v.Catalog.Locate(ctx, ref.PoolRef(), ref.Namespace); err != nil || current != ref {
		return o, err
	}
	if err := v.observePool(ctx, from, o); err != nil || ref.Namespace == "" && !o.Kind.ClusterScoped {
		return o, err
	}
	var ippools ippoolv1.IPPoolList
	if err := from.List(ctx, &ippools, ref.Namespace, ref.String()); err != nil {
		return o, err
	}
	for i := range ippools.Items {
		if ippool := &ippools.Items[i]; IndexKey(ippool) == ref.String() {
			o.IPPools = append(o.IPPools, facts.IPPool{IPPool: ippool})
		}
	}
	return o, nil
}

// ReadUsers adds the rest of the facts to what ReadPool has found.
func (v *Observer) ReadUsers(ctx context.Context, from Store, o *Observation) error {
	if err := v.observeUsers(ctx, from, o, o.Ref.Namespace); err != nil {
		return err
	}
	err := v.observeRedirects(ctx, from, o)
	if err != nil {
		return err
	}
	if from.isLive() {
		o.Clusters, err = listClusters(ctx, from, o.Ref.Namespace)
	} else {
		o.Clusters, err = v.searches.clustersIn(ctx, from, o.Ref.Namespace)
	}
	if err != nil {
		return err
	}
	if o.Pool == nil || o.IsUnwrapped() && !v.thorough {
		return nil
	}
	around := v.searches.neighboursOf(o.Concrete, v.searchNeighbours)
	o.Pool.Overlaps, o.Pool.Namesake = around.overlaps, around.namesake
	v.observeNetwork(o)
	v.observeCredentials(ctx, o)
	if err := v.observeFence(ctx, o); err != nil {
		return err
	}
	return v.observeMovability(ctx, o)
}

func (v *Observer) observeFence(ctx context.Context, o *Observation) error {
	if v.Webhooks == nil {
		return nil
	}
	webhooks, err := v.Webhooks(ctx)
	if err == nil && !o.CRD.IsFencedBy(webhooks) {
		o.Kind.FenceCommand, o.Recheck = provider.FenceCommand(webhooks), true
	}
	return err
}

// observePool reads the kind and the concrete pool.
func (v *Observer) observePool(ctx context.Context, from Store, o *Observation) error {
	kind, err := v.Catalog.Pool(ctx, o.Ref.GroupKind())
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		o.Kind.Problem = &message.Problem{Reason: ippoolv1.InvalidProviderRefReason, Message: "spec.providerRef." + refErr.Error() + ", in a new IPPool."}
		if refErr.NotInstalled {
			o.Kind.Problem = &message.Problem{Reason: ippoolv1.KindNotInstalledReason, Message: "spec.providerRef." + refErr.Error() + "."}
		}
		return nil
	} else if err != nil {
		return err
	}
	o.CRD = kind
	o.Kind = facts.Kind{Resource: kind.CRDName(), ClusterScoped: kind.ClusterScoped, MovesHierarchy: kind.MovesHierarchy}
	if o.Ref.Namespace == "" && !kind.ClusterScoped {
		return nil
	}

	pool, err := from.pool(ctx, kind, o.Ref)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		o.Recheck = true
		o.Kind.Problem = &message.Problem{
			Reason:  ippoolv1.RequestFailedReason,
			Message: fmt.Sprintf("The manager may not read %s. Grant its ServiceAccount get, list, watch and patch on them.", kind.CRDName()),
		}
		return nil
	case err != nil:
		return fmt.Errorf("reading %s: %w", o.Ref, err)
	}
	o.Concrete, o.Kind.WakesClaims, o.Kind.AddressesAreTheRecord = pool, pool.WakesClaims, pool.AddressesAreTheRecord
	o.Kind.RequestAnnotation, o.Kind.External = pool.RequestAnnotation, pool.External
	o.Pool = &facts.Pool{
		ObjectMeta: MetaOf(pool), Total: pool.Total, Free: pool.Free, Allocatable: pool.Bounds(), Network: pool.Network, Bits: pool.AllocationPrefix,
		Preallocated: pool.Preallocated, ReuseGracePeriod: pool.ReuseGracePeriod, Cluster: pool.Cluster,
		NotReady: pool.NotReady, IgnoresPause: pool.IgnoresPause, KeysOnUID: pool.KeysOnUID,
		OnlyBoundaries: len(pool.Addresses) > 0 && len(pool.Addresses.Without(pool.Boundaries)) == 0,
	}
	return nil
}

// observeUsers reads the claims and addresses that name the pool or its IPPools, in a namespace or in all.
func (v *Observer) observeUsers(ctx context.Context, from Store, o *Observation, namespace string) error {
	var (
		claims    ipamv1.IPAddressClaimList
		addresses ipamv1.IPAddressList
	)
	// In this order, an address that arrives after its claim is never seen without it.
	for _, list := range []client.ObjectList{&addresses, &claims} {
		if err := from.List(ctx, list, namespace, o.Ref.String()); err != nil {
			return err
		}
	}
	named := o.Ref.PoolRef()
	o.Claims, o.Addresses = make([]facts.Claim, 0, len(claims.Items)), make([]facts.Address, 0, len(addresses.Items))
	for i := range claims.Items {
		if claim := &claims.Items[i]; claim.Spec.PoolRef == named && !provider.NamesIPPool(named) {
			o.Claims = append(o.Claims, facts.Claim{
				ObjectMeta: claim.ObjectMeta, Cluster: provider.ClusterOf(claim, claim.Spec.ClusterName), Served: claim.Status.AddressRef.Name != "",
				Native: provider.NativeKind(claim), Failure: provider.FailureOf(claim),
				NamesCluster: claim.Spec.ClusterName != "" || claim.Labels[clusterv1.ClusterNameLabel] != "",
			})
		}
	}
	for i := range addresses.Items {
		if address := &addresses.Items[i]; address.Spec.PoolRef == named {
			o.Addresses = append(o.Addresses, facts.Address{
				ObjectMeta: address.ObjectMeta, Native: provider.NativeKind(address),
				Claim: address.Spec.ClaimRef.Name, ClaimUID: provider.ClaimUID(address), IP: iprange.ParseAddress(address.Spec.Address),
			})
		}
	}

	for _, ippool := range o.IPPools {
		var stranded ipamv1.IPAddressClaimList
		if err := from.List(ctx, &stranded, ippool.Namespace, ippoolKey(ippool.Name)); err != nil {
			return err
		}
		for i := range stranded.Items {
			if name, ok := provider.StrandedOn(&stranded.Items[i]); ok && name == ippool.Name {
				o.Stranded = append(o.Stranded, facts.StrandedClaim{Namespace: ippool.Namespace, Name: stranded.Items[i].Name, IPPool: ippool.Name})
			}
		}
	}
	return nil
}

// observeMovability finds what clusterctl would not see or not take along.
func (v *Observer) observeMovability(ctx context.Context, o *Observation) error {
	for _, name := range append([]schema.GroupKind{
		o.CRD.GroupKind,
		{Group: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolKind},
		{Group: ipamv1.GroupVersion.Group, Kind: provider.ClaimKind},
		{Group: ipamv1.GroupVersion.Group, Kind: "IPAddress"},
	}, provider.NativeKinds(o.CRD.GroupKind)...) {
		kind, installed, err := v.Catalog.Lookup(ctx, name)
		if err != nil {
			return err
		}
		o.Kind.DiscoverableSince = objectmeta.Later(o.Kind.DiscoverableSince, kind.LabelledAt)
		if installed && !kind.Discoverable {
			o.Kind.Undiscoverable = append(o.Kind.Undiscoverable, kind.CRDName())
		}
	}

	walk := func(obj metav1.Object) facts.Owners {
		owners := v.owners.walk(ctx, obj).Owners
		o.Recheck = o.Recheck || owners.Fate > facts.Carried && obj.GetDeletionTimestamp() == nil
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
		return owner.Kind != provider.ClaimKind && owner.Kind != o.Ref.Kind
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

// MetaOf returns the parts of an object's metadata that a plan goes by.
func MetaOf(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
		Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
		OwnerReferences: obj.GetOwnerReferences(), DeletionTimestamp: obj.GetDeletionTimestamp(),
	}
}

// FindFirst sets First on the IPPools of a paused pool.
func (o *Observation) FindFirst(ctx context.Context, from Store) error {
	if o.Pool == nil || !stored.IsPaused(o.Pool) {
		return nil
	}
	for i := range o.IPPools {
		ippool := &o.IPPools[i]
		var all ippoolv1.IPPoolList
		if err := from.List(ctx, &all, ippool.Namespace, ""); err != nil {
			return err
		}
		ippool.First = !slices.ContainsFunc(all.Items, func(other ippoolv1.IPPool) bool {
			return other.Name < ippool.Name && stored.HasAnnotation(&other, ippoolv1.LedgerAnnotation)
		})
	}
	return nil
}
