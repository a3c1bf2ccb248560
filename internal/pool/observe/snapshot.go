package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Snapshot is the pools of one namespace, or of all, as the controller would see them. It needs no manager.
type Snapshot struct {
	Catalog *provider.Catalog
	CRDs    []apiextensionsv1.CustomResourceDefinition
	// Pools is in order. It has every cluster-scoped pool, and the pools that are named but do not exist.
	Pools []Sighting
	// Stranded are the claims that were stored with an IPPool or a template in their poolRef.
	Stranded []facts.StrandedClaim
	// Inventory and AllPools cover every namespace that could be read.
	Inventory *network.Inventory
	AllPools  []*provider.Pool
	// Unread names the kinds that the caller may not list, whose IPs the inventory lacks.
	Unread []string

	observer *Observer
}

// TakeSnapshot reads a namespace, or all if it is empty. The reader's scheme must have CRDs and Cluster API's types.
func TakeSnapshot(ctx context.Context, config *rest.Config, reader client.Client, namespace string, extraGroups []string) (*Snapshot, error) {
	return takeSnapshot(ctx, config, reader, namespace, extraGroups, true)
}

// TakeInventory is a quicker TakeSnapshot that says of each pool only what it has, and leaves the rest to the inventory.
func TakeInventory(ctx context.Context, config *rest.Config, reader client.Client, namespace string, extraGroups []string) (*Snapshot, error) {
	return takeSnapshot(ctx, config, reader, namespace, extraGroups, false)
}

func takeSnapshot(ctx context.Context, config *rest.Config, reader client.Client, namespace string, extraGroups []string, whole bool) (*Snapshot, error) {
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var crds apiextensionsv1.CustomResourceDefinitionList
	if err := reader.List(ctx, &crds); err != nil {
		return nil, err
	}
	s := &Snapshot{Catalog: provider.FixedCatalog(crds.Items, extraGroups), CRDs: crds.Items}
	kinds, err := s.Catalog.PoolKinds(ctx)
	if err != nil {
		return nil, err
	}
	// A pool can clash with one in any namespace. Somebody who may read only their own is shown the clashes within it.
	if s.AllPools, err = provider.List(ctx, dynamicClient, kinds, metav1.NamespaceAll); apierrors.IsForbidden(err) {
		s.AllPools, err = provider.List(ctx, dynamicClient, kinds, namespace)
	}
	if err != nil {
		return nil, err
	}
	from := &snapshotStore{reader: reader, catalog: s.Catalog, namespace: namespace, pools: map[provider.Ref]*provider.Pool{}, lists: map[listKey]map[listSlot][]runtime.Object{}}
	if err := s.takeStock(ctx, from); err != nil {
		return nil, err
	}
	s.observer = NewObserver(s.Catalog, stored.Scope{}, slices.Values(s.AllPools), func(ref provider.Ref) *provider.Pool { return from.pools[ref] }, s.Inventory, metadataClient)
	s.observer.thorough = true
	refs, err := s.named(ctx, from, namespace)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		o, err := s.observer.ReadPool(ctx, from, ref)
		if err == nil && whole {
			err = cmp.Or(s.observer.ReadUsers(ctx, from, o), s.observer.FindAtRisk(ctx, from, o))
		} else if err == nil {
			err = s.observer.observeUsers(ctx, from, o, ref.Namespace)
		}
		if err != nil {
			return nil, err
		}
		s.Pools = append(s.Pools, o.Sighting)
	}
	return s, nil
}

// takeStock fills the inventory.
func (s *Snapshot) takeStock(ctx context.Context, from *snapshotStore) error {
	s.Inventory = network.NewInventory(func(poolRef ipamv1.IPPoolReference, namespace string) *provider.Pool {
		ref := provider.RefTo(poolRef)
		clusterScoped := from.pools[ref]
		ref.Namespace = namespace
		return cmp.Or(clusterScoped, from.pools[ref])
	})
	for _, pool := range s.AllPools {
		from.pools[pool.Ref()] = pool
		s.Inventory.Change(nil, pool)
	}
	for kind, list := range map[string]client.ObjectList{
		"IPAddresses": &ipamv1.IPAddressList{}, "IPAddressClaims": &ipamv1.IPAddressClaimList{}, "Clusters": &clusterv1.ClusterList{},
		"Machines": &clusterv1.MachineList{}, "IPAddressClaimTemplates": &ippoolv1.IPAddressClaimTemplateList{}, "IPReservations": &ippoolv1.IPReservationList{},
		"IPPools": &ippoolv1.IPPoolList{}, "IPSlices": &ippoolv1.IPSliceList{},
	} {
		err := from.List(ctx, list, metav1.NamespaceAll, "")
		if apierrors.IsForbidden(err) {
			err = from.List(ctx, list, from.namespace, "")
		}
		if apierrors.IsForbidden(err) {
			s.Unread = append(s.Unread, kind)
		} else if err != nil {
			return err
		}
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			s.Inventory.Change(nil, item.(client.Object))
			return nil
		})
	}
	slices.Sort(s.Unread)
	return nil
}

// named returns the pools that exist, and those that an object in the namespace names. It notes stranded claims.
func (s *Snapshot) named(ctx context.Context, from *snapshotStore, namespace string) ([]provider.Ref, error) {
	refs := maps.Clone(from.pools)
	maps.DeleteFunc(refs, func(ref provider.Ref, _ *provider.Pool) bool {
		return namespace != "" && ref.Namespace != "" && ref.Namespace != namespace
	})
	for _, list := range []client.ObjectList{&ippoolv1.IPPoolList{}, &ipamv1.IPAddressClaimList{}, &ipamv1.IPAddressList{}} {
		if err := from.List(ctx, list, namespace, ""); err != nil {
			return nil, err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			if ippool, stranded := provider.StrandedOn(obj); stranded {
				s.Stranded = append(s.Stranded, facts.StrandedClaim{Namespace: obj.GetNamespace(), Name: obj.GetName(), IPPool: ippool})
				return nil
			}
			ref, err := s.Catalog.Locate(ctx, provider.NamedPool(obj), obj.GetNamespace())
			refs[ref] = nil
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Keys(refs), func(a, b provider.Ref) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.String(), b.String()))
	}), nil
}

// Spans returns all pools and IPSlices, in whichever namespaces could be read.
func (s *Snapshot) Spans() []*provider.Pool {
	return slices.Concat(s.AllPools, s.Inventory.Slices())
}

// Spanned returns the addresses of all of those on a network.
func (s *Snapshot) Spanned(network string) iprange.Set {
	var all iprange.Set
	for _, pool := range s.Spans() {
		if pool.Network == network {
			all = append(all, pool.Addresses...)
		}
	}
	return iprange.Of(all...)
}

// Owner returns the name of the nearest object of a Cluster API kind above obj, or nothing if none can be found.
func (s *Snapshot) Owner(ctx context.Context, obj metav1.Object, kinds ...string) (kind, name string) {
	const maxDepth = 5
	refs := obj.GetOwnerReferences()
	for range maxDepth {
		var above []metav1.OwnerReference
		for _, ref := range refs {
			groupKind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
			if groupKind.Group == ippoolv1.GroupVersion.Group && slices.Contains(kinds, ref.Kind) {
				return ref.Kind, ref.Name
			}
			if crd, installed, _ := s.Catalog.Lookup(ctx, groupKind); installed {
				if owner, err := s.observer.Metadata.Resource(crd.Resource).Namespace(crd.Scoped(obj.GetNamespace())).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
					above = append(above, owner.OwnerReferences...)
				}
			}
		}
		refs = above
	}
	return "", ""
}

// Has reports whether a kind is installed.
func (s *Snapshot) Has(kind schema.GroupKind) bool {
	_, installed, _ := s.Catalog.Lookup(context.Background(), kind)
	return installed
}

// Facts returns those of each pool.
func (s *Snapshot) Facts() []facts.Facts {
	all := make([]facts.Facts, len(s.Pools))
	for i := range s.Pools {
		all[i] = s.Pools[i].Facts
	}
	return all
}
