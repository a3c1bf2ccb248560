package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

var errOutOfScope = message.Problemf(ippoolv1.TemplateNotFoundReason, "It is outside the manager's --namespace or --watch-filter. Bring it into the Cluster's scope.")

// read gathers the facts from the caches. What concerns one template alone is noted there, and is no error.
func (r *reconciler) read(ctx context.Context, cluster *clusterv1.Cluster) (f plan.Facts, err error) {
	f = plan.Facts{Cluster: cluster, StampsPools: r.StampsPools}
	if f.Class, err = lookup.ClassOf(ctx, r.Cache, cluster); err != nil || stored.IsDeleting(cluster) {
		return f, err
	}
	// The plan reports a list of names that cannot be read.
	keys, _ := claims.TemplatesOf(cluster, f.Class)
	if len(keys) > 0 {
		// Noted before the claims are read, so that no event is missed.
		r.claimants.note(client.ObjectKeyFromObject(cluster), true)
	}
	f.Claims = r.readAllClaims(ctx, keys, cluster, f.Class)
	if f.Class == nil || !r.StampsPools {
		return f, nil
	}
	if f.Site, err = r.Site(ctx); err != nil {
		return f, err
	}
	names, _ := topology.PoolTemplatesOf(cluster, f.Class)
	for _, name := range names {
		template, unusable := lookup.PoolTemplate(ctx, r.Cache, name, cluster, f.Class)
		if template != nil && !r.Scope.Covers(template) {
			unusable = errOutOfScope
		}
		if template != nil && len(template.Spec.Outputs) > 0 || template == nil && len(stored.RangesOf(cluster, name)) > 0 {
			r.claimants.note(client.ObjectKeyFromObject(cluster), true)
			f.Ranges = append(f.Ranges, r.readRange(ctx, plan.Range{Name: name, Unusable: unusable}, template, cluster))
			continue
		}
		pool := plan.Pool{Name: name, Unusable: unusable, IsUnknown: template == nil}
		pool.Unusable = r.readPool(ctx, &pool, template, cluster)
		f.Pools = append(f.Pools, pool)
	}
	if f.Slices, err = r.readSlices(ctx, cluster); err != nil {
		return f, err
	}
	var stamped ippoolv1.IPPoolList
	err = r.Cache.List(ctx, &stamped, client.InNamespace(cluster.Namespace), client.MatchingFields{clusterIndex: cluster.Name}, client.UnsafeDisableDeepCopy)
	f.Stamped = stamped.Items
	return f, err
}

// readPool fills in what it can find, and returns why the Cluster cannot use the template.
func (r *reconciler) readPool(ctx context.Context, p *plan.Pool, template *ippoolv1.IPPoolTemplate, cluster *clusterv1.Cluster) (err error) {
	ippool, name := &ippoolv1.IPPool{}, ippoolv1.StampedName(cluster.Name, p.Name)
	if err := r.Cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, ippool, client.UnsafeDisableDeepCopy); err == nil {
		p.IPPool = ippool
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	if p.Unusable != nil {
		return p.Unusable
	}
	if p.Template, p.Kind, err = r.Parse(ctx, template); err != nil {
		return err
	}

	if p.Concrete, err = r.Pools.Get(ctx, p.Kind, cluster.Namespace, name); err != nil {
		return client.IgnoreNotFound(err)
	}
	var claims ipamv1.IPAddressClaimList
	var addresses ipamv1.IPAddressList
	from, key := observe.Caches{Pools: r.Pools, Reader: r.Cache}, p.Concrete.Ref().String()
	err = errors.Join(from.List(ctx, &claims, cluster.Namespace, key), from.List(ctx, &addresses, cluster.Namespace, key))
	p.Claims, p.Addresses = claims.Items, addresses.Items
	return err
}

func (r *reconciler) readRange(ctx context.Context, in plan.Range, template *ippoolv1.IPPoolTemplate, cluster *clusterv1.Cluster) plan.Range {
	if in.Unusable != nil {
		return in
	}
	slice := &ippoolv1.IPSlice{}
	err := r.Cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ippoolv1.StampedName(cluster.Name, in.Name)}, slice, client.UnsafeDisableDeepCopy)
	if err == nil {
		in.Slice = provider.ReadSlice(slice)
	}
	in.Template, _, in.Unusable = r.Parse(ctx, template)
	in.Unusable = cmp.Or(in.Unusable, client.IgnoreNotFound(err))
	return in
}

// readSlices returns the Cluster's IPSlices, with what lies in them.
func (r *reconciler) readSlices(ctx context.Context, cluster *clusterv1.Cluster) (all []plan.OwnSlice, err error) {
	var list ippoolv1.IPSliceList
	err = r.Cache.List(ctx, &list, client.InNamespace(cluster.Namespace), client.MatchingFields{clusterIndex: cluster.Name}, client.UnsafeDisableDeepCopy)
	slices.SortFunc(list.Items, func(a, b ippoolv1.IPSlice) int { return cmp.Compare(a.Name, b.Name) })
	for i := range list.Items {
		s := plan.OwnSlice{Pool: provider.ReadSlice(&list.Items[i])}
		s.Intruder, s.Reservations = r.Inventory.Intruder(s.Pool), r.Inventory.ReservationsOn(s.Network)
		for pool := range r.Pools.All() {
			if len(pool.Addresses) == 0 || !s.Addresses.Covers(pool.Addresses) || !pool.IsMadeFor(cluster) {
				continue
			}
			var wrappers ippoolv1.IPPoolList
			err = cmp.Or(err, observe.Caches{Pools: r.Pools, Reader: r.Cache}.List(ctx, &wrappers, cluster.Namespace, pool.Ref().String()))
			hasName := !apierrors.IsNotFound(r.Cache.Get(ctx, client.ObjectKeyFromObject(pool), &ippoolv1.IPPool{}, client.UnsafeDisableDeepCopy))
			if s.Inside = append(s.Inside, pool); len(wrappers.Items) == 0 && !hasName {
				s.Unwrapped = append(s.Unwrapped, pool)
			}
		}
		all = append(all, s)
	}
	return all, err
}
