package observe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Caches reads from the manager's caches, without copying.
type Caches struct {
	Pools  *provider.Pools
	Reader client.Reader
}

func (c Caches) pool(ctx context.Context, kind provider.Kind, ref provider.Ref) (*provider.Pool, error) {
	return c.Pools.Get(ctx, kind, ref.Namespace, ref.Name)
}

func (Caches) isLive() bool { return false }

// List implements Store.
func (c Caches) List(ctx context.Context, list client.ObjectList, namespace, key string) error {
	options := []client.ListOption{client.InNamespace(namespace), client.UnsafeDisableDeepCopy}
	if key != "" {
		options = append(options, client.MatchingFields{poolIndex: key})
	}
	if err := c.Reader.List(ctx, list, options...); err != nil {
		return readError(list, err)
	}
	kind, name, _ := strings.Cut(key, "/")
	return c.Pools.AppendNative(ctx, list, schema.ParseGroupKind(kind), client.ObjectKey{Namespace: namespace, Name: name})
}

// Server reads from the API server, which has no indexes.
type Server struct {
	Pools  *provider.Pools
	Reader client.Reader
	Lists  *SharedLists
	// Stranded is asked for stranded claims. They are only reported, and so are not worth another list.
	Stranded Store
}

func (s Server) pool(ctx context.Context, kind provider.Kind, ref provider.Ref) (*provider.Pool, error) {
	return s.Pools.Fetch(ctx, kind, ref.Namespace, ref.Name)
}

func (Server) isLive() bool { return true }

// List implements Store.
func (s Server) List(ctx context.Context, list client.ObjectList, namespace, key string) error {
	if strings.HasPrefix(key, ippoolKey("")) {
		return s.Stranded.List(ctx, list, namespace, key)
	}
	return readError(list, s.Lists.list(ctx, s.Reader, list, namespace))
}

func readError(list client.ObjectList, err error) error {
	if err != nil {
		return fmt.Errorf("reading %T: %w", list, err)
	}
	return nil
}

// poolIndex indexes IPPools, claims and addresses by IndexKey.
const poolIndex = "ippool.pool"

// IndexKey returns the key under which a Store lists an IPPool, a claim or an address.
func IndexKey(obj client.Object) string {
	ref := provider.NamedPool(obj)
	if ippool, stranded := provider.StrandedOn(obj); stranded {
		return ippoolKey(ippool)
	}
	return provider.RefTo(ref).String()
}

// ippoolKey is the IndexKey of the claims that are stranded on an IPPool.
func ippoolKey(name string) string {
	return "stranded/" + name
}

// IndexByPool adds the index that Caches needs.
func IndexByPool(ctx context.Context, indexer client.FieldIndexer, obj client.Object) error {
	if err := indexer.IndexField(ctx, obj, poolIndex, func(obj client.Object) []string { return []string{IndexKey(obj)} }); err != nil {
		return fmt.Errorf("indexing %T; are Cluster API and the IPPool CRD installed? %w", obj, err)
	}
	return nil
}

// InUse returns the IPs that a namespaced pool has handed out.
func InUse(ctx context.Context, from client.Reader, pool ipamv1.IPPoolReference, namespace string) (iprange.Set, error) {
	var addresses ipamv1.IPAddressList
	if err := from.List(ctx, &addresses, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("reading the addresses of %s: %w", pool.Name, err)
	}
	return provider.IPsOf(slices.DeleteFunc(addresses.Items, func(a ipamv1.IPAddress) bool { return a.Spec.PoolRef != pool })), nil
}
