package observe

import (
	"cmp"
	"context"
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// FindAtRisk sets AtRisk on the pool's IPPools.
func (v *Observer) FindAtRisk(ctx context.Context, from Store, o *Observation) (err error) {
	for i := 0; i < len(o.IPPools) && o.Pool != nil && err == nil; i++ {
		ippool := &o.IPPools[i]
		ippool.AtRisk, err = v.AtRisk(ctx, from, ippool.Namespace, o.Ref)
		// No watch tells when the owner of a claim starts to move.
		o.Recheck = o.Recheck || len(ippool.AtRisk) > 0
	}
	return err
}

// AtRisk returns the pools, besides one, that are not wrapped and whose IPs a move of the namespace would lose or double.
func (v *Observer) AtRisk(ctx context.Context, from Store, namespace string, besides provider.Ref) (refs []provider.Ref, err error) {
	for pool := range v.allPools {
		if pool.Wrapped || cmp.Or(pool.GetNamespace(), namespace) != namespace || pool.Ref() == besides {
			continue
		}
		o := &Observation{Sighting: Sighting{Facts: facts.Facts{Ref: pool.Ref()}}}
		if err := v.observeUsers(ctx, from, o, namespace); err != nil {
			return nil, err
		}
		if len(o.Addresses) == 0 {
			continue
		}
		if err := v.observePool(ctx, from, o); err != nil {
			return nil, err
		}
		if o.Pool == nil {
			continue
		}
		o.Reservations = v.inventory.ReservationsOn(pool.Network)
		o.Clusters, err = listClusters(ctx, from, namespace)
		if err := cmp.Or(err, v.observeMovability(ctx, o)); err != nil {
			return nil, err
		}
		x := facts.NewIndex(o.Facts)
		if ns := x.Namespace(namespace); ns != nil && len(move.Risks(x, ns))+len(move.Losses(x, ns)) > 0 {
			refs = append(refs, o.Ref)
		}
	}
	slices.SortFunc(refs, func(a, b provider.Ref) int { return cmp.Compare(a.String(), b.String()) })
	return refs, nil
}
