package ippool

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// caches reads from the manager's caches, without copying.
type caches struct {
	pools  *provider.Pools
	reader client.Reader
	// users, if set, has the claims and addresses in place of reader.
	users client.Reader
}

func (c caches) pool(ctx context.Context, kind provider.Kind, ref plan.Ref) (*provider.Pool, error) {
	return c.pools.Get(ctx, kind, ref.Namespace, ref.Name)
}

func (c caches) list(ctx context.Context, list client.ObjectList, namespace, key string) error {
	options := []client.ListOption{client.InNamespace(namespace), client.UnsafeDisableDeepCopy}
	if key != "" {
		options = append(options, client.MatchingFields{poolIndex: key})
	}
	from := c.reader
	switch list.(type) {
	case *ipamv1.IPAddressClaimList, *ipamv1.IPAddressList:
		from = cmp.Or(c.users, from)
	}
	if err := from.List(ctx, list, options...); err != nil {
		return readError(list, err)
	}
	kind, name, _ := strings.Cut(key, "/")
	return c.pools.AppendNative(ctx, list, schema.ParseGroupKind(kind), client.ObjectKey{Namespace: namespace, Name: name})
}

// server reads from the API server, which has no indexes.
type server struct {
	pools  *provider.Pools
	reader client.Reader
	// stranded, if set, is asked for stranded claims. They are only reported, and so are not worth another list.
	stranded store
}

func (s server) pool(ctx context.Context, kind provider.Kind, ref plan.Ref) (*provider.Pool, error) {
	return s.pools.Fetch(ctx, kind, ref.Namespace, ref.Name)
}

func (s server) list(ctx context.Context, list client.ObjectList, namespace, key string) error {
	if s.stranded != nil && strings.HasPrefix(key, ippoolKey("")) {
		return s.stranded.list(ctx, list, namespace, key)
	}
	return readError(list, s.reader.List(ctx, list, client.InNamespace(namespace)))
}

func readError(list client.ObjectList, err error) error {
	if err != nil {
		return fmt.Errorf("reading %T: %w", list, err)
	}
	return nil
}
