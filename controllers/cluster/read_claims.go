package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

func (r *reconciler) readAllClaims(ctx context.Context, keys []client.ObjectKey, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) (all []plan.Claims) {
	inherited := r.inherited(cluster, keys)
	for _, key := range keys {
		c := r.readClaims(ctx, key, cluster, class)
		// Only a Cluster with several claims can have a part of them.
		if c.Inherited = inherited; c.Unusable == nil && c.NoSource == nil && stored.IsHeld(cluster) && (len(keys) > 1 || c.Template.Spec.Count != nil) {
			c.Queue, c.Unusable = r.readQueue(ctx, c.Source.Pool, cluster)
		}
		all = append(all, c)
	}
	return all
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
	if spec := &cluster.Spec; c.Template.Spec.ControlPlaneEndpoint != nil && !spec.Topology.IsDefined() && spec.ControlPlaneEndpoint.Host == "" {
		for _, ref := range []clusterv1.ContractVersionedObjectReference{spec.InfrastructureRef, spec.ControlPlaneRef} {
			if ref.IsDefined() && c.Served.Host == "" && c.NotServed == nil {
				c.Served, c.NotServed = r.readEndpoint(ctx, ref, cluster.Namespace)
			}
		}
	}
	return c
}

// readEndpoint returns that of an infrastructure cluster or a control plane, which Cluster API would copy to the Cluster.
func (r *reconciler) readEndpoint(ctx context.Context, ref clusterv1.ContractVersionedObjectReference, namespace string) (endpoint clusterv1.APIEndpoint, err error) {
	kind, installed, err := r.Catalog.Lookup(ctx, ref.GroupKind())
	obj := &unstructured.Unstructured{}
	if obj.SetGroupVersionKind(kind.GroupVersionKind()); installed {
		err = r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, obj)
	}
	switch {
	case apierrors.IsNotFound(err) || err == nil && !installed:
		return endpoint, message.Problemf(ippoolv1.WaitingForAddressReason, "%s %s does not exist yet, and may come with a VIP. Create it.", ref.Kind, ref.Name)
	case apierrors.IsForbidden(err):
		return endpoint, message.Problemf(ippoolv1.RequestFailedReason, "%s %s may come with a VIP, and the manager may not read it. Grant its ServiceAccount get on %s.", ref.Kind, ref.Name, kind.CRDName())
	case err != nil:
		return endpoint, fmt.Errorf("reading the endpoint of %s %s: %w", ref.Kind, ref.Name, err)
	}
	host, _, _ := unstructured.NestedString(obj.Object, "spec", "controlPlaneEndpoint", "host")
	port, _, _ := unstructured.NestedInt64(obj.Object, "spec", "controlPlaneEndpoint", "port")
	return clusterv1.APIEndpoint{Host: host, Port: int32(port)}, nil //nolint:gosec // The Cluster's schema refuses what is no port.
}

// inherited returns the IPs of the Cluster's claims from templates that it no longer names.
func (r *reconciler) inherited(cluster *clusterv1.Cluster, keys []client.ObjectKey) (ips []netip.Addr) {
	for template, entry := range stored.ClaimedBy(cluster) {
		if slices.ContainsFunc(keys, func(key client.ObjectKey) bool { return key.Name == template }) {
			continue
		}
		for h := range r.Inventory.All().In(iprange.Single(entry.IPs...)) {
			if h.Use == network.Address && h.Claimant != nil && h.Namespace == cluster.Namespace && h.Cluster == cluster.Name && !stored.IsDeleting(h.Claimant) {
				ips = append(ips, h.IP)
			}
		}
	}
	return ips
}

// readQueue counts what the held Clusters have to share on a pool. It is empty for one whose IPs are not known.
func (r *reconciler) readQueue(ctx context.Context, pool *provider.Pool, cluster *clusterv1.Cluster) (q claims.Queue, err error) {
	var list ipamv1.IPAddressClaimList
	if err := (observe.Caches{Pools: r.Pools, Reader: r.Cache}).List(ctx, &list, pool.GetNamespace(), pool.Ref().String()); err != nil {
		return q, err
	}
	held := map[types.UID]bool{}
	for i := range list.Items {
		claim, other := &list.Items[i], &clusterv1.Cluster{}
		owner := objectmeta.ClusterOwner(claim)
		if owner == nil || claim.Labels[ippoolv1.ClaimTemplateLabel] == "" || claim.Labels[clusterv1.ClusterNameLabel] != "" ||
			r.Cache.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: owner.Name}, other, client.UnsafeDisableDeepCopy) != nil || !stored.IsHeld(other) {
			continue
		}
		if held[claim.UID] = true; !stored.IsDeleting(claim) && isOlder(other, cluster) {
			q.Ahead++
		}
	}
	on := r.Inventory.For(pool)
	if q.Ahead == 0 || len(on.Allocatable) == 0 || pool.External {
		return claims.Queue{}, nil
	}
	// One look at the inventory gives a sum that no claim changes by being bound or released.
	var taken iprange.Set
	for h := range on.In(on.Allocatable) {
		if claim := h.Claimant; claim == nil || !held[claim.UID] {
			taken = append(taken, h.Range())
		}
	}
	q.Shared = on.Count(on.Share().Without(on.Withheld).Without(on.Blocks(taken)))
	return q, nil
}

func isOlder(a, b *clusterv1.Cluster) bool {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) < 0
}
