package cluster

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// awaitPins returns a *message.Problem while a Cluster has an IP in the template's pool that it has yet to be given a pin for.
// Until then a claim without a pin could get that IP.
func (r *reconciler) awaitPins(ctx context.Context, own *clusterv1.Cluster, c plan.Claims) error {
	var clusters clusterv1.ClusterList
	if err := r.Cache.List(ctx, &clusters, client.InNamespace(c.Source.Pool.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		class, err := lookup.ClassOf(ctx, r.Cache, cluster)
		if err != nil {
			return err
		}
		keys, _ := claims.TemplatesOf(cluster, class)
		for _, key := range keys {
			if stored.IsDeleting(cluster) || claims.IsHeld(cluster) && cluster.UID != own.UID || cluster.UID == own.UID && key.Name == c.Name {
				continue
			}
			theirs := r.readClaims(ctx, key, cluster, class)
			if theirs.Unusable != nil || theirs.NoSource != nil || theirs.Source.Pool.GetUID() != c.Source.Pool.GetUID() || !theirs.Facts(cluster).HasUnclaimedIP() {
				continue
			}
			other := "A Cluster in another namespace"
			if cluster.Namespace == own.Namespace {
				other = "Cluster " + cluster.Name
			}
			for _, claim := range claims.Decide(theirs.Facts(cluster)).Create {
				if claim.Pin.IsValid() {
					return message.Problemf(ippoolv1.WaitingForAddressReason, "%s has %s from the same pool and no claim for it yet, so no other address is claimed. "+
						"If this lasts, unpause that Cluster, or see its %s condition.", other, claim.Pin, ippoolv1.IPPoolsReadyCondition)
				}
			}
		}
	}
	return nil
}
