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
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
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

	observer *Observer
}

// TakeSnapshot reads a namespace, or all if it is empty. The reader's scheme must have CRDs and Cluster API's types.
func TakeSnapshot(ctx context.Context, config *rest.Config, reader client.Client, namespace string, extraGroups []string) (*Snapshot, error) {
	return takeSnapshot(ctx, config, reader, namespace, extraGroups, true)
}

// TakeInventory is a quicker TakeSnapshot that leaves out Clusters, owners, overlaps and duplicates.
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
	var addresses ipamv1.IPAddressList
	readNetwork := func(namespace string) ([]*provider.Pool, error) {
		pools, err := provider.List(ctx, dynamicClient, kinds, namespace)
		if err != nil || !whole {
			return pools, err
		}
		return pools, (&snapshotStore{reader: reader, catalog: s.Catalog}).fetch(ctx, &addresses, namespace)
	}
	pools, err := readNetwork(metav1.NamespaceAll)
	if apierrors.IsForbidden(err) && namespace != metav1.NamespaceAll {
		pools, err = readNetwork(namespace)
	}
	if err != nil {
		return nil, err
	}
	from := &snapshotStore{reader: reader, catalog: s.Catalog, namespace: namespace, pools: map[provider.Ref]*provider.Pool{}, lists: map[listKey]map[listSlot][]runtime.Object{}}
	for _, pool := range pools {
		from.pools[pool.Ref()] = pool
	}
	s.observer = NewObserver(s.Catalog, stored.Scope{}, slices.Values(pools), func(ref provider.Ref) *provider.Pool { return from.pools[ref] }, metadataClient)
	s.observer.thorough = true
	for i := range addresses.Items {
		s.observer.ips.OnAdd(&addresses.Items[i], true)
	}
	refs, err := s.named(ctx, from, namespace)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		o, err := s.observer.ReadPool(ctx, from, ref)
		if err == nil && whole {
			err = s.observer.ReadUsers(ctx, from, o)
		} else if err == nil {
			err = s.observer.observeUsers(ctx, from, o)
		}
		if err != nil {
			return nil, err
		}
		s.Pools = append(s.Pools, o.Sighting)
	}
	return s, nil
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

// Spanned returns the addresses of all pools on a network, in whichever namespaces could be read.
func (s *Snapshot) Spanned(network string) iprange.Set {
	var all iprange.Set
	for pool := range s.observer.allPools {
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
