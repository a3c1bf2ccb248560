package ippool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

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
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// Snapshot is the pools of one namespace, or of all, as the controller would see them. It needs no manager.
type Snapshot struct {
	Catalog *provider.Catalog
	// Pools is in order. It has every cluster-scoped pool, and the pools that are named but do not exist.
	Pools []Sighting
	// Stranded are the claims that were stored with an IPPool or a template in their poolRef.
	Stranded []plan.StrandedClaim

	observer observer
}

// Sighting is the facts about one pool, wrapped or not.
type Sighting struct {
	plan.Facts
	// Concrete is nil if the pool does not exist. CRD describes its kind, if that is installed.
	Concrete *provider.Pool
	CRD      provider.Kind
}

// TakeSnapshot reads a namespace, or all if it is empty. The reader's scheme must have CRDs and Cluster API's types.
func TakeSnapshot(ctx context.Context, config *rest.Config, reader client.Client, namespace string, extraGroups []string) (*Snapshot, error) {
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
	s := &Snapshot{Catalog: provider.FixedCatalog(crds.Items, extraGroups)}
	kinds, err := s.Catalog.PoolKinds(ctx)
	if err != nil {
		return nil, err
	}
	// A pool can clash with one in any namespace. Somebody who may read only their own is shown the clashes within it.
	pools, addresses, err := readNetwork(ctx, dynamicClient, reader, s.Catalog, kinds, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) && namespace != metav1.NamespaceAll {
		pools, addresses, err = readNetwork(ctx, dynamicClient, reader, s.Catalog, kinds, namespace)
	}
	if err != nil {
		return nil, err
	}
	from := &memo{reader: reader, catalog: s.Catalog, namespace: namespace, pools: map[plan.Ref]*provider.Pool{}, lists: map[memoKey]map[memoSlot][]runtime.Object{}}
	for _, pool := range pools {
		from.pools[RefOf(pool)] = pool
	}
	s.observer = newObserver(s.Catalog, plan.Scope{}, slices.Values(pools), func(ref plan.Ref) *provider.Pool { return from.pools[ref] }, metadataClient)
	s.observer.thorough = true
	for i := range addresses {
		s.observer.ips.OnAdd(&addresses[i], true)
	}
	refs, err := s.named(ctx, from, namespace)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		o, err := s.observer.glance(ctx, from, ref)
		if err == nil {
			err = s.observer.complete(ctx, from, o)
		}
		if err != nil {
			return nil, err
		}
		s.Pools = append(s.Pools, Sighting{Facts: o.Facts, Concrete: o.pool, CRD: o.kind})
	}
	return s, nil
}

func readNetwork(
	ctx context.Context, dynamicClient dynamic.Interface, reader client.Client, catalog *provider.Catalog, kinds []provider.Kind, namespace string,
) ([]*provider.Pool, []ipamv1.IPAddress, error) {
	pools, err := provider.List(ctx, dynamicClient, kinds, namespace)
	if err != nil {
		return nil, nil, err
	}
	var addresses ipamv1.IPAddressList
	err = (&memo{reader: reader, catalog: catalog}).fetch(ctx, &addresses, namespace)
	return pools, addresses.Items, err
}

// named returns the pools that exist, and those that an object in the namespace names. It notes stranded claims.
func (s *Snapshot) named(ctx context.Context, from *memo, namespace string) ([]plan.Ref, error) {
	refs := maps.Clone(from.pools)
	maps.DeleteFunc(refs, func(ref plan.Ref, _ *provider.Pool) bool {
		return namespace != "" && ref.Namespace != "" && ref.Namespace != namespace
	})
	for _, list := range []client.ObjectList{&ippoolv1.IPPoolList{}, &ipamv1.IPAddressClaimList{}, &ipamv1.IPAddressList{}} {
		if err := from.list(ctx, list, namespace, ""); err != nil {
			return nil, err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			if ippool, stranded := strandedOn(obj); stranded {
				s.Stranded = append(s.Stranded, plan.StrandedClaim{Namespace: obj.GetNamespace(), Name: obj.GetName(), IPPool: ippool})
				return nil
			}
			pool := namedPool(obj)
			ref, err := s.observer.refTo(ctx, schema.GroupKind{Group: pool.APIGroup, Kind: pool.Kind}, obj.GetNamespace(), pool.Name)
			refs[ref] = nil
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Keys(refs), func(a, b plan.Ref) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.String(), b.String()))
	}), nil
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
				if owner, err := s.observer.metadata.Resource(crd.Resource).Namespace(crd.Scoped(obj.GetNamespace())).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
					above = append(above, owner.OwnerReferences...)
				}
			}
		}
		refs = above
	}
	return "", ""
}

// memo is a store that lists each kind once: in its namespace, and in all if a cluster-scoped pool calls for that.
type memo struct {
	reader    client.Client
	catalog   *provider.Catalog
	namespace string
	pools     map[plan.Ref]*provider.Pool
	lists     map[memoKey]map[memoSlot][]runtime.Object
}

type memoKey struct {
	list reflect.Type
	all  bool
}

// memoSlot is the arguments of a call to list.
type memoSlot struct{ namespace, key string }

func (m *memo) pool(_ context.Context, kind provider.Kind, ref plan.Ref) (*provider.Pool, error) {
	if pool := m.pools[ref]; pool != nil {
		return pool, nil
	}
	return nil, apierrors.NewNotFound(kind.Resource.GroupResource(), ref.Name)
}

func (m *memo) list(ctx context.Context, list client.ObjectList, namespace, key string) error {
	id, scope := memoKey{list: reflect.TypeOf(list), all: m.namespace == "" || namespace != m.namespace}, m.namespace
	if id.all {
		scope = ""
	}
	if m.lists[id] == nil {
		all := list.DeepCopyObject().(client.ObjectList)
		if err := m.fetch(ctx, all, scope); err != nil {
			return err
		}
		slots := map[memoSlot][]runtime.Object{}
		_ = meta.EachListItem(all, func(item runtime.Object) error {
			obj := item.(client.Object)
			for _, slot := range []memoSlot{{}, {namespace: obj.GetNamespace()}, {key: poolKey(obj)}, {namespace: obj.GetNamespace(), key: poolKey(obj)}} {
				slots[slot] = append(slots[slot], item)
			}
			return nil
		})
		m.lists[id] = slots
	}
	return meta.SetList(list, m.lists[id][memoSlot{namespace: namespace, key: key}])
}

// fetch leaves the list empty if its kind is not installed. A kind that is, but not at our version, is an error.
func (m *memo) fetch(ctx context.Context, list client.ObjectList, namespace string) error {
	kind, err := m.reader.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	if _, installed, err := m.catalog.Lookup(ctx, kind.GroupKind()); err != nil || !installed {
		return err
	}
	if err = m.catalog.WithNative(m.reader).List(ctx, list, client.InNamespace(namespace)); meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster does not serve %s at %s: upgrade Cluster API to v1.11 or later", kind.Kind, kind.GroupVersion())
	}
	return err
}
