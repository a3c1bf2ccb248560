package cluster

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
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
	for _, key := range keys {
		f.Claims = append(f.Claims, r.readClaims(ctx, key, cluster, f.Class))
	}
	if f.Class == nil || !r.StampsPools {
		return f, nil
	}
	if f.Site, err = r.Site(ctx); err != nil {
		return f, err
	}
	names, _ := topology.PoolTemplates(f.Class)
	for _, name := range names {
		pool := plan.Pool{Name: name}
		pool.Unusable = r.readPool(ctx, &pool, cluster, f.Class)
		f.Pools = append(f.Pools, pool)
	}
	var stamped ippoolv1.IPPoolList
	err = r.Cache.List(ctx, &stamped, client.InNamespace(cluster.Namespace), client.MatchingFields{clusterIndex: cluster.Name}, client.UnsafeDisableDeepCopy)
	f.Stamped = stamped.Items
	return f, err
}

// readPool fills in what it can find, and returns why the Cluster cannot use the template.
func (r *reconciler) readPool(ctx context.Context, p *plan.Pool, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) (err error) {
	ippool, name := &ippoolv1.IPPool{}, ippoolv1.StampedName(cluster.Name, p.Name)
	if err := r.Cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, ippool, client.UnsafeDisableDeepCopy); err == nil {
		p.IPPool = ippool
	} else if !apierrors.IsNotFound(err) {
		return err
	}

	template := &ippoolv1.IPPoolTemplate{}
	switch err := r.Cache.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: p.Name}, template); {
	case apierrors.IsNotFound(err):
		return message.Problemf(ippoolv1.TemplateNotFoundReason, "It does not exist. If ClusterClass %s came by a move, move its namespace here too. "+
			"Create it in that namespace otherwise.", class.Name)
	case err != nil:
		return err
	case !r.Scope.Covers(template):
		return errOutOfScope
	}
	if allowed, err := r.Allows(ctx, template, cluster.Namespace); err != nil {
		return err
	} else if !allowed {
		return message.Problemf(ippoolv1.NamespaceNotAllowedReason, "Its spec.allowedNamespaces does not select namespace %s. Ask its owner to allow that.", cluster.Namespace)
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

func (r *reconciler) readClaims(ctx context.Context, key client.ObjectKey, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) plan.Claims {
	c := plan.Claims{Name: key.Name}
	if c.Template, c.Unusable = lookup.ClaimTemplate(ctx, r.Cache, key, cluster, class); c.Unusable != nil {
		return c
	}
	if !r.Scope.Covers(c.Template) {
		c.Unusable = errOutOfScope
		return c
	}
	c.Source, c.NoSource = r.PoolFor(ctx, c.Template, cluster.Namespace, cluster.Name)
	for _, name := range claims.ClaimNames(cluster.Name, c.Template) {
		claim := plan.BoundClaim{IPAddressClaim: &ipamv1.IPAddressClaim{}}
		err := r.Cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, claim.IPAddressClaim, client.UnsafeDisableDeepCopy)
		if err == nil {
			claim.IP, err = lookup.BoundIP(ctx, r.Cache, claim.IPAddressClaim)
			c.Existing = append(c.Existing, claim)
		}
		c.Unusable = cmp.Or(c.Unusable, client.IgnoreNotFound(err))
	}
	return c
}
