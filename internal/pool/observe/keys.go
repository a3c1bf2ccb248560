package observe

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/provider"
)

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
