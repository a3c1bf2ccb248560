package template

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

// user is a Cluster whose class names the template.
type user struct {
	cluster *clusterv1.Cluster
	class   *clusterv1.ClusterClass
}

func (r *templateReconciler) writeStatus(ctx context.Context, before *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) error {
	after := before.DeepCopy()
	set := func(conditionType string, c metav1.Condition) {
		c.Type, c.ObservedGeneration = conditionType, before.Generation
		meta.SetStatusCondition(&after.Status.Conditions, c)
	}
	t, _, invalid := r.parse(ctx, before)
	served, waiting, err := r.users(ctx, before, classes, ippools)
	if err != nil {
		return err
	}
	waiting = slices.DeleteFunc(waiting, func(u user) bool { return t != nil && t.WantsNoPool(u.class, u.cluster) })
	after.Status = ippoolv1.IPPoolTemplateStatus{Conditions: after.Status.Conditions, ObservedGeneration: before.Generation}
	after.Status.Clusters = ippoolv1.ClusterCounts{Served: &served, Waiting: new(int32(len(waiting)))} //nolint:gosec // No API server holds 2^31 Clusters.

	ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.ReadyReason}
	if problem, ok := errors.AsType[*stamp.Problem](invalid); ok {
		ready = isFalse(problem.Reason, problem.Message)
	} else if invalid != nil {
		return invalid
	} else if t.Spec.Carve != nil {
		var templates ippoolv1.IPPoolTemplateList
		if err := r.client.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		taken := takenOn(t.Network(), r.Pools.All(), templates.Items).Union(t.Reserved)
		var own iprange.Set
		for i := range ippools {
			own = append(own, sliceOf(&ippools[i])...)
		}
		after.Status.RoomForClusters = new(int64)
		after.Status.Addresses, after.Status.Subnets, *after.Status.RoomForClusters = t.Capacity(iprange.Of(own...), taken)
		if noRoom := countWithoutRoom(t, taken, waiting); noRoom > 0 {
			ready = isFalse(ippoolv1.ExhaustedReason, fmt.Sprintf("spec.carve has no room for %d of the Clusters. %s", noRoom, howToMakeRoom(t.Spec.Carve)))
		}
		set(ippoolv1.SlicesReclaimedCondition, r.reclaimed(ctx, t))
	}
	set(ippoolv1.ReadyCondition, ready)

	exportMetrics(before, after)
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	return r.client.Status().Patch(ctx, after, lockedPatch(before))
}

// reportFailure shows on the template that its reservations cannot be written.
func (r *templateReconciler) reportFailure(ctx context.Context, before *ippoolv1.IPPoolTemplate, failure error) error {
	after, ready := before.DeepCopy(), isFalse(ippoolv1.RequestFailedReason, "The manager keeps trying, and deleted IPPools wait, until this succeeds: "+failure.Error())
	if ready.Type, ready.ObservedGeneration = ippoolv1.ReadyCondition, before.Generation; !meta.SetStatusCondition(&after.Status.Conditions, ready) {
		return nil
	}
	return r.client.Status().Patch(ctx, after, lockedPatch(before))
}

// users counts the Clusters that have their pool, and returns those that do not.
func (r *templateReconciler) users(ctx context.Context, template *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) (served int32, waiting []user, err error) {
	stamped := make(map[types.NamespacedName]bool, len(ippools))
	for i := range ippools {
		stamped[types.NamespacedName{Namespace: ippools[i].Namespace, Name: ippools[i].Labels[clusterv1.ClusterNameLabel]}] = true
	}
	hasAnother := func(cluster *clusterv1.Cluster) bool {
		ippool := &ippoolv1.IPPool{}
		return r.client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ippoolv1.StampedName(cluster.Name, template.Name)}, ippool) == nil &&
			(!isStamped(ippool) || ippool.Labels[clusterv1.ClusterNameLabel] == cluster.Name)
	}
	for i := range classes {
		if names, _ := stamp.TemplatesOf(&classes[i]); !slices.Contains(names, template.Name) {
			continue
		}
		clusters, err := r.clustersOf(ctx, &classes[i])
		if err != nil {
			return 0, nil, err
		}
		for j := range clusters {
			switch cluster := &clusters[j]; {
			case stamped[client.ObjectKeyFromObject(cluster)], hasAnother(cluster):
				served++
			case cluster.DeletionTimestamp.IsZero():
				waiting = append(waiting, user{cluster: cluster, class: &classes[i]})
			}
		}
	}
	return served, waiting, nil
}

// countWithoutRoom returns the number of waiting Clusters for which there is no room.
func countWithoutRoom(t *stamp.Template, taken iprange.Set, waiting []user) (noRoom int) {
	// Most Clusters ask for the same.
	fits, free := map[string]bool{}, t.From.Without(taken)
	for _, u := range waiting {
		key := u.class.Name
		for _, v := range u.cluster.Spec.Topology.Variables {
			key += v.Name + string(v.Value.Raw)
		}
		if _, known := fits[key]; !known {
			_, _, err := t.Place(u.class, u.cluster, free)
			fits[key] = err == nil || reasonOf(err) != ippoolv1.ExhaustedReason
		}
		if !fits[key] {
			noRoom++
		}
	}
	return noRoom
}

func howToMakeRoom(carve *ippoolv1.Carve) string {
	if len(carve.From) == 0 && !slices.ContainsFunc(carve.Subnets, func(s ippoolv1.Subnet) bool { return !ptr.Deref(s.Closed, false) }) {
		return "Every subnet is closed: add one, or set closed to false on one."
	}
	return "Append a range to it, add a subnet, or delete a Cluster."
}

// reclaimed returns the SlicesReclaimed condition. It names no pool of another namespace.
func (r *templateReconciler) reclaimed(ctx context.Context, t *stamp.Template) metav1.Condition {
	var here iprange.Set
	var leftovers []string
	for pool := range r.Pools.All() {
		if pool.Network == t.Network() {
			here = append(here, pool.Addresses...)
		}
		if !pool.Addresses.Overlaps(t.From) || templateOf(pool) != client.ObjectKeyFromObject(t) || !r.outlivesCluster(ctx, pool) {
			continue
		}
		holder := "a pool in another namespace"
		if pool.GetNamespace() == t.Namespace {
			holder = pool.GroupKind.Kind + " " + pool.GetName()
		}
		leftovers = append(leftovers, fmt.Sprintf("%s (%s)", prose.List(pool.Addresses.Strings()), holder))
	}
	slices.Sort(leftovers)

	var reason, message string
	if elsewhere := t.Reserved.Without(iprange.Of(here...)); len(elsewhere) > 0 {
		reason, message = ippoolv1.ReservedElsewhereReason, "These slices are reserved for pools that are not in this management cluster: "+prose.List(elsewhere.Strings())+
			". They are listed in the annotation "+ippoolv1.ReservedAnnotation+". Once nothing uses one, free it with: kubectl ippool unreserve "+t.Name+" RANGE -n "+t.Namespace+
			"\nIf another management cluster carves from this template too, the two can pick the same addresses: reserve a part of the range on each for the other."
	}
	if len(leftovers) > 0 {
		reason, message = ippoolv1.PoolOutlivesClusterReason, "These slices stay taken, because their Cluster is gone and their pool is not: "+prose.List(leftovers)+
			". A provider keeps a pool that has claims: once nothing uses their IPs, delete those, then the pool. "+message
	}
	if reason == "" {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.SlicesReclaimedReason}
	}
	return isFalse(reason, message)
}

func (r *templateReconciler) outlivesCluster(ctx context.Context, pool metav1.Object) bool {
	cluster := &clusterv1.Cluster{}
	err := r.client.Get(ctx, client.ObjectKey{Namespace: pool.GetNamespace(), Name: pool.GetLabels()[clusterv1.ClusterNameLabel]}, cluster, client.UnsafeDisableDeepCopy)
	owner := clusterOwner(pool)
	return apierrors.IsNotFound(err) || err == nil && owner != nil && owner.UID != cluster.UID
}
