package observe

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
)

// poolIndex indexes IPPools, claims and addresses by IndexKey.
const poolIndex = "ippool.pool"

// NamedPool returns the pool that an IPPool, a claim or an address names.
func NamedPool(obj client.Object) ipamv1.IPPoolReference {
	switch obj := obj.(type) {
	case *ippoolv1.IPPool:
		ref := obj.Spec.ProviderRef
		return ipamv1.IPPoolReference{APIGroup: ref.GroupKind().Group, Kind: ref.Kind, Name: ref.Name}
	case *ipamv1.IPAddressClaim:
		return obj.Spec.PoolRef
	case *ipamv1.IPAddress:
		return obj.Spec.PoolRef
	default:
		return ipamv1.IPPoolReference{}
	}
}

// IndexKey returns the key under which a Store lists an IPPool, a claim or an address.
func IndexKey(obj client.Object) string {
	ref := NamedPool(obj)
	if ippool, stranded := StrandedOn(obj); stranded {
		return ippoolKey(ippool)
	}
	return PoolKey(ref)
}

// StrandedOn returns the IPPool that obj names, if it is a claim that got past the redirect.
func StrandedOn(obj client.Object) (ippool string, stranded bool) {
	claim, ok := obj.(*ipamv1.IPAddressClaim)
	if !ok || !provider.NamesIPPool(claim.Spec.PoolRef) {
		return "", false
	}
	return provider.IPPoolName(claim.Spec.PoolRef, provider.ClusterOf(claim, claim.Spec.ClusterName)), true
}

// ippoolKey is the IndexKey of the claims that are stranded on an IPPool.
func ippoolKey(name string) string {
	return "stranded/" + name
}

// RefTo returns the work queue's key for a pool that is named from a namespace.
func (v *Observer) RefTo(ctx context.Context, name schema.GroupKind, namespace, pool string) (facts.Ref, error) {
	kind, installed, err := v.Catalog.Lookup(ctx, name)
	if installed && kind.ClusterScoped && kind.GroupKind == name && v.Catalog.Accepts(name) {
		namespace = ""
	}
	return facts.Ref{Group: name.Group, Kind: name.Kind, Namespace: namespace, Name: pool}, err
}

// GroupKindOf returns a pool's kind.
func GroupKindOf(ref facts.Ref) schema.GroupKind {
	return schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
}

// namedBy returns the poolRef of the pool's claims and addresses.
func namedBy(ref facts.Ref) ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: ref.Group, Kind: ref.Kind, Name: ref.Name}
}

// IndexByPool adds the index that Caches needs.
func IndexByPool(ctx context.Context, indexer client.FieldIndexer, obj client.Object) error {
	if err := indexer.IndexField(ctx, obj, poolIndex, func(obj client.Object) []string { return []string{IndexKey(obj)} }); err != nil {
		return fmt.Errorf("indexing %T; are Cluster API and the IPPool CRD installed? %w", obj, err)
	}
	return nil
}
