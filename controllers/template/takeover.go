package template

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

func (j *job) poolRef() ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: j.kind.Group, Kind: j.kind.Kind, Name: j.name}
}

// takeOver gives a Cluster the pool of its deleted namesake, if claims for the new Cluster are on that pool already,
// and it is as the new Cluster asks.
// They would wait for it or keep it alive, and the Cluster could never get one of its own. It returns the pool as it then is.
func (r *clusterReconciler) takeOver(ctx context.Context, j *job, pool *provider.Pool) (*provider.Pool, error) {
	owner := clusterOwner(pool)
	if j.ippool != nil || !isStamped(pool) || pool.GetDeletionTimestamp() != nil || owner == nil || owner.Name != j.cluster.Name || owner.UID == j.cluster.UID {
		return pool, nil
	}
	var claims ipamv1.IPAddressClaimList
	if err := r.client.List(ctx, &claims, client.InNamespace(j.cluster.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(claims.Items, func(claim ipamv1.IPAddressClaim) bool {
		return claim.Spec.PoolRef == j.poolRef() && claim.DeletionTimestamp.IsZero() &&
			(provider.ClusterOf(&claim, claim.Spec.ClusterName) == j.cluster.Name || claim.CreationTimestamp.After(j.cluster.CreationTimestamp.Time))
	}) {
		return pool, nil
	}
	// New machines must not get the old Cluster's gateway.
	if _, err := j.parsed.Render(j.class, j.cluster); err != nil {
		return nil, err
	}
	// A gateway that does not fit the slice shows as a difference below.
	want, _ := j.parsed.RenderFor(j.class, j.cluster, pool.Addresses)
	if len(j.parsed.Compare(liveOf(pool), want, stamp.AddOnly).Pending) > 0 || !j.parsed.MayKeep(j.class, j.cluster, pool.Addresses) {
		return pool, nil
	}
	// In a cache that lags, it could be the Cluster that is the old one.
	current := &clusterv1.Cluster{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(j.cluster), current); err != nil || current.UID != j.cluster.UID {
		return pool, client.IgnoreNotFound(err)
	}
	after := pool.DeepCopy()
	after.SetOwnerReferences(slices.DeleteFunc(after.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == owner.UID }))
	j.claim(after)
	if err := r.client.Patch(ctx, after, lockedPatch(pool.Unstructured)); err != nil {
		return nil, fmt.Errorf("taking %s %s over from a deleted Cluster: %w", j.kind.Kind, j.name, err)
	}
	return provider.Read(after), nil
}

// clustersInConflict returns the Cluster that a claim's pool has the stamped name of, if that waits for the name.
func (r *clusterReconciler) clustersInConflict(ctx context.Context, obj client.Object) []ctrl.Request {
	named := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.(*ipamv1.IPAddressClaim).Spec.PoolRef.Name}}
	return slices.DeleteFunc(possibleClusters(named), func(request ctrl.Request) bool {
		cluster := &clusterv1.Cluster{}
		if r.client.Get(ctx, request.NamespacedName, cluster, client.UnsafeDisableDeepCopy) != nil {
			return true
		}
		ready := meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition)
		return ready == nil || ready.Reason != ippoolv1.NameConflictReason
	})
}
