package ippool

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// poolIndex indexes IPPools, claims and addresses by poolKey.
const poolIndex = "ippool.pool"

// namedPool returns the pool that an IPPool, a claim or an address names.
func namedPool(obj client.Object) ipamv1.IPPoolReference {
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

func poolKey(obj client.Object) string {
	ref := namedPool(obj)
	if ippool, stranded := strandedOn(obj); stranded {
		return ippoolKey(ippool)
	}
	return plan.Ref{Group: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}.String()
}

// strandedOn returns the IPPool that obj names, if it is a claim that got past the redirect.
func strandedOn(obj client.Object) (ippool string, stranded bool) {
	claim, ok := obj.(*ipamv1.IPAddressClaim)
	if !ok || !provider.NamesIPPool(claim.Spec.PoolRef) {
		return "", false
	}
	return provider.IPPoolName(claim.Spec.PoolRef, provider.ClusterOf(claim, claim.Spec.ClusterName)), true
}

// ippoolKey is the poolKey of the claims that are stranded on an IPPool.
func ippoolKey(name string) string {
	return "stranded/" + name
}

// refTo returns the work queue's key for a pool that is named from a namespace.
func (v *observer) refTo(ctx context.Context, name schema.GroupKind, namespace, pool string) (plan.Ref, error) {
	kind, installed, err := v.Catalog.Lookup(ctx, name)
	if installed && kind.ClusterScoped && kind.GroupKind == name && v.Catalog.Accepts(name) {
		namespace = ""
	}
	return plan.Ref{Group: name.Group, Kind: name.Kind, Namespace: namespace, Name: pool}, err
}

func groupKind(ref plan.Ref) schema.GroupKind {
	return schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
}

// namedBy returns the poolRef of the pool's claims and addresses.
func namedBy(ref plan.Ref) ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: ref.Group, Kind: ref.Kind, Name: ref.Name}
}
