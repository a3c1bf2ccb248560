package observe

import (
	"context"
	"fmt"
	"slices"

	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// InUse returns the IPs that a namespaced pool has handed out.
func InUse(ctx context.Context, from client.Reader, pool ipamv1.IPPoolReference, namespace string) (iprange.Set, error) {
	var addresses ipamv1.IPAddressList
	if err := from.List(ctx, &addresses, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("reading the addresses of %s: %w", pool.Name, err)
	}
	return facts.IPsOf(slices.DeleteFunc(addresses.Items, func(a ipamv1.IPAddress) bool { return a.Spec.PoolRef != pool })), nil
}

// Allocations reads who has, had or asks for each of a pool's IPs. The namespace is empty for a cluster-scoped pool.
func Allocations(ctx context.Context, from client.Reader, pool ipamv1.IPPoolReference, namespace string, allocatable iprange.Set) (*facts.Allocations, error) {
	var (
		addresses ipamv1.IPAddressList
		claims    ipamv1.IPAddressClaimList
	)
	for _, list := range []client.ObjectList{&addresses, &claims} {
		if err := from.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("reading %T: %w", list, err)
		}
	}
	all, key := facts.NewAllocations(allocatable), provider.RefTo(pool).String()
	for i := range addresses.Items {
		if address := &addresses.Items[i]; address.Spec.PoolRef == pool {
			all.AddAddress(address, address.Spec.ClaimRef.Name, facts.ParseAddress(address.Spec.Address))
		}
	}
	for i := range claims.Items {
		if claim := &claims.Items[i]; claim.Spec.PoolRef == pool {
			all.AddClaim(client.ObjectKeyFromObject(claim), stored.WantOf(key, claim))
		}
	}
	return all, nil
}
