package template

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

var (
	addressesGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_addresses", Help: "The addresses that a template carves from: total, used or free.",
	}, []string{"namespace", "name", "state"})
	clustersGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_clusters", Help: "The Clusters whose class names a template: served or waiting.",
	}, []string{"namespace", "name", "state"})
)

func exportMetrics(template *ippoolv1.IPPoolTemplate) {
	addresses, clusters := template.Status.Addresses, template.Status.Clusters
	for state, count := range map[string]*int64{"total": addresses.Total, "used": addresses.Used, "free": addresses.Free} {
		if count == nil {
			addressesGauge.DeleteLabelValues(template.Namespace, template.Name, state)
		} else {
			addressesGauge.WithLabelValues(template.Namespace, template.Name, state).Set(float64(*count))
		}
	}
	clustersGauge.WithLabelValues(template.Namespace, template.Name, "served").Set(float64(*clusters.Served))
	clustersGauge.WithLabelValues(template.Namespace, template.Name, "waiting").Set(float64(*clusters.Waiting))
}

func forgetMetrics(template types.NamespacedName) {
	for _, gauge := range []*prometheus.GaugeVec{addressesGauge, clustersGauge} {
		gauge.DeletePartialMatch(prometheus.Labels{"namespace": template.Namespace, "name": template.Name})
	}
}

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
	served, waiting, err := r.users(ctx, before, classes, ippools)
	if err != nil {
		return err
	}
	after.Status.ObservedGeneration, after.Status.Addresses = before.Generation, ippoolv1.AddressCounts{}
	after.Status.Clusters = ippoolv1.ClusterCounts{Served: &served, Waiting: new(int32(len(waiting)))} //nolint:gosec // No API server holds 2^31 Clusters.

	ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.ReadyReason}
	t, _, err := r.parse(ctx, before)
	if problem, ok := errors.AsType[*stamp.Problem](err); ok {
		ready = isFalse(problem.Reason, problem.Message)
	} else if err != nil {
		return err
	} else if t.Spec.Carve != nil {
		var templates ippoolv1.IPPoolTemplateList
		if err := r.client.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		taken := takenOn(t.Network(), r.Pools.All(), templates.Items).Union(t.Reserved)
		after.Status.Addresses = countAddresses(t, taken)
		if noRoom := countWithoutRoom(t, taken, waiting); noRoom > 0 {
			ready = isFalse(ippoolv1.ExhaustedReason, fmt.Sprintf("spec.carve.from has no room for %d of the Clusters. Append a range to it, or delete a Cluster.", noRoom))
		}
		set(ippoolv1.SlicesReclaimedCondition, r.reclaimed(ctx, t))
	}
	set(ippoolv1.ReadyCondition, ready)

	exportMetrics(after)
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

func countAddresses(t *stamp.Template, taken iprange.Set) ippoolv1.AddressCounts {
	layout := t.Layout(t.Base().Spec)
	usable := t.From.Without(layout.Excluded).Without(iprange.Single(layout.Gateway))
	count := func(set iprange.Set) *int64 { return new(stamp.CountHosts(set, layout.Prefix)) }
	return ippoolv1.AddressCounts{Total: count(usable), Used: count(usable.Intersect(taken)), Free: count(usable.Without(taken))}
}

// countWithoutRoom returns the number of waiting Clusters for which there is no room.
func countWithoutRoom(t *stamp.Template, taken iprange.Set, waiting []user) (noRoom int) {
	// Most Clusters ask for the same.
	fits := map[string]bool{}
	for _, u := range waiting {
		want, err := t.Render(u.class, u.cluster)
		if err != nil {
			continue
		}
		key := want.Encode()
		if _, known := fits[key]; !known {
			layout := t.Layout(want.Spec)
			fits[key] = len(stamp.Carve(stamp.Usable(t.From, layout).Without(taken), layout, want.Count)) > 0
		}
		if !fits[key] {
			noRoom++
		}
	}
	return noRoom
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
