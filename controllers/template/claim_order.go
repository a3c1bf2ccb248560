package template

import (
	"context"
	"errors"
	"net/netip"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// awaitPins returns a *stamp.Problem while a Cluster has an IP in the job's pool that it has yet to be given a pin for.
// Until then a claim without a pin could get that IP.
func (r *clusterReconciler) awaitPins(ctx context.Context, j *claimJob, pool *provider.Pool) error {
	var clusters clusterv1.ClusterList
	if err := r.client.List(ctx, &clusters, client.InNamespace(pool.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		class, err := observe.ClassOf(ctx, r.client, cluster)
		if err != nil {
			return err
		}
		keys, _ := claimtemplate.TemplatesOf(cluster, class)
		for _, key := range keys {
			if stored.IsDeleting(cluster) || claimtemplate.IsHeld(cluster) && cluster.UID != j.Cluster.UID || cluster.UID == j.Cluster.UID && key.Name == j.Template.Name {
				continue
			}
			ip, err := r.unpinnedIP(ctx, key, cluster, class, pool)
			if err != nil {
				return err
			}
			if !ip.IsValid() {
				continue
			}
			other := "A Cluster in another namespace"
			if cluster.Namespace == j.Cluster.Namespace {
				other = "Cluster " + cluster.Name
			}
			return pinsFirst{stamp.Problemf(ippoolv1.WaitingForAddressReason, "%s has %s from the same pool and no claim for it yet, so no other address is claimed. "+
				"If this lasts, unpause that Cluster, or see its %s condition.", other, ip, ippoolv1.IPPoolsReadyCondition)}
		}
	}
	return nil
}

// pinsFirst is a wait whose end no event tells.
type pinsFirst struct{ error }

func (e pinsFirst) Unwrap() error { return e.error }

// unpinnedIP returns an IP of the pool for which the Cluster's template would make a pinned claim, or the invalid IP.
func (r *clusterReconciler) unpinnedIP(ctx context.Context, key client.ObjectKey, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, pool *provider.Pool) (netip.Addr, error) {
	t, err := observe.ClaimTemplate(ctx, r.client, key, cluster, class)
	if err != nil {
		return netip.Addr{}, unlessExplained(err)
	}
	other := &claimJob{Facts: claimtemplate.Facts{Cluster: cluster, Template: t, Allocatable: pool.Allocatable()}}
	if !other.HasUnclaimedIP() {
		return netip.Addr{}, nil
	}
	if source, err := r.poolFor(ctx, t, cluster.Namespace, cluster.Name); err != nil || source.pool.GetUID() != pool.GetUID() {
		return netip.Addr{}, unlessExplained(err)
	}
	if err := r.readClaims(ctx, other, pool); err != nil {
		return netip.Addr{}, err
	}
	for _, claim := range claimtemplate.Decide(other.Facts).Create {
		if claim.Pin.IsValid() {
			return claim.Pin, nil
		}
	}
	return netip.Addr{}, nil
}

// unlessExplained returns nil in place of a *stamp.Problem.
func unlessExplained(err error) error {
	if _, explained := errors.AsType[*stamp.Problem](err); explained {
		return nil
	}
	return err
}
