package provider

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Ref names a concrete pool. Namespace is empty for a cluster-scoped one.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// String returns the pool's identity within its namespace, which a move keeps.
func (r Ref) String() string {
	return r.Kind + "." + r.Group + "/" + r.Name
}

// Title returns the pool's kind and name, for a message.
func (r Ref) Title() string {
	return r.Kind + " " + r.Name
}

// ClaimKind is the kind of Cluster API's claims.
const ClaimKind = "IPAddressClaim"

// RefTo returns the pool that a poolRef names, without its namespace. Catalog.Locate adds that.
func RefTo(poolRef ipamv1.IPPoolReference) Ref {
	return Ref{Group: poolRef.APIGroup, Kind: poolRef.Kind, Name: poolRef.Name}
}

// PoolRef returns the poolRef of the pool's claims and addresses.
func (r Ref) PoolRef() ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: r.Group, Kind: r.Kind, Name: r.Name}
}

// GroupKind returns the pool's kind.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// Locate returns the pool that a poolRef means in a namespace. A kind that is no installed pool counts as namespaced.
func (c *Catalog) Locate(ctx context.Context, poolRef ipamv1.IPPoolReference, namespace string) (Ref, error) {
	ref := RefTo(poolRef)
	kind, installed, err := c.Lookup(ctx, ref.GroupKind())
	if !installed || !kind.ClusterScoped || kind.GroupKind != ref.GroupKind() || !c.Accepts(kind.GroupKind) {
		ref.Namespace = namespace
	}
	return ref, err
}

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

// StrandedOn returns the IPPool that obj names, if it is a claim that got past the redirect.
func StrandedOn(obj client.Object) (ippool string, stranded bool) {
	claim, ok := obj.(*ipamv1.IPAddressClaim)
	if !ok || !NamesIPPool(claim.Spec.PoolRef) {
		return "", false
	}
	return IPPoolName(claim.Spec.PoolRef, ClusterOf(claim, claim.Spec.ClusterName)), true
}

// The kinds that every pool depends on.
var (
	ClaimGroupKind       = ipamv1.GroupVersion.WithKind(ClaimKind).GroupKind()
	ReservationGroupKind = ippoolv1.GroupVersion.WithKind(ippoolv1.IPReservationKind).GroupKind()
	IPPoolGroupKind      = ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind()
)
