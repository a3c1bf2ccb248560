package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// TemplateFacts is what an IPPoolTemplate's status follows from.
type TemplateFacts struct {
	*ippoolv1.IPPoolTemplate
	// Parsed is nil if Invalid says why nothing can be stamped.
	Parsed  *stamp.Template
	Invalid error
	// Misfit says why the Clusters of a class that names it cannot be served, if that is so.
	Misfit error
	// Served counts the Clusters that have their pool, and Waiting has those that do not.
	Served  int32
	Waiting []User
	// Own has the template's slices in this management cluster, Taken all that it may not carve, and Spanned the addresses of all pools on its network.
	Own, Taken, Spanned iprange.Set
	// Reservations are those on its network.
	Reservations stored.Reservations
	// Leftovers are its pools that have outlived their Clusters.
	Leftovers []*provider.Pool
}

// User is a Cluster whose class names the template.
type User struct {
	Cluster *clusterv1.Cluster
	Class   *clusterv1.ClusterClass
}

// TemplateStatus returns the status of an IPPoolTemplate.
func TemplateStatus(f TemplateFacts) ippoolv1.IPPoolTemplateStatus {
	status, t := ippoolv1.IPPoolTemplateStatus{Conditions: slices.Clone(f.Status.Conditions), ObservedGeneration: f.Generation}, f.Parsed
	set := func(conditionType string, c metav1.Condition) {
		c.Type, c.ObservedGeneration = conditionType, f.Generation
		meta.SetStatusCondition(&status.Conditions, c)
	}
	waiting := slices.DeleteFunc(slices.Clone(f.Waiting), func(u User) bool {
		return t != nil && (t.WantsNoPool(u.Class, u.Cluster) || fill.OfOutputs(f.IPPoolTemplate).IsRuledOut(u.Cluster, u.Class))
	})
	status.Clusters = ippoolv1.ClusterCounts{Served: &f.Served, Waiting: new(int32(len(waiting)))} //nolint:gosec // No API server holds 2^31 Clusters.

	problem := f.Invalid
	if problem == nil && t.Spec.Carve != nil {
		status.RoomForClusters = new(int64)
		status.Addresses, status.Subnets, *status.RoomForClusters = t.Capacity(f.Own, f.Taken)
		if noRoom := countWithoutRoom(t, f.Taken, waiting); noRoom > 0 {
			problem = message.Problemf(ippoolv1.ExhaustedReason, "spec.carve has no room for %d of the Clusters. %s", noRoom,
				strings.TrimSpace(howToMakeRoom(t.Spec.Carve)+" "+ExplainReservations(t, f.Reservations)))
		}
		set(ippoolv1.SlicesReclaimedCondition, reclaimed(f))
	}
	set(ippoolv1.ReadyCondition, message.ReadyUnless(cmp.Or(f.Invalid, f.Misfit, problem)))
	return status
}

// countWithoutRoom returns the number of waiting Clusters for which there is no room.
func countWithoutRoom(t *stamp.Template, taken iprange.Set, waiting []User) (noRoom int) {
	// Most Clusters ask for the same.
	fits, free := map[string]bool{}, t.From.Without(taken)
	for _, u := range waiting {
		key := u.Class.Name
		for _, v := range u.Cluster.Spec.Topology.Variables {
			key += v.Name + string(v.Value.Raw)
		}
		if t.HasOutputs() && !fill.OfOutputs(t.IPPoolTemplate).Lacks(u.Cluster, u.Class) {
			continue
		}
		if _, known := fits[key]; !known {
			_, _, err := t.Place(u.Class, u.Cluster, free)
			fits[key] = err == nil || message.ReasonOf(err) != ippoolv1.ExhaustedReason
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
func reclaimed(f TemplateFacts) metav1.Condition {
	t := f.Parsed
	var leftovers []string
	for _, pool := range f.Leftovers {
		holder := "a pool in another namespace"
		if pool.GetNamespace() == t.Namespace {
			holder = pool.Ref().Title()
		}
		leftovers = append(leftovers, fmt.Sprintf("%s (%s)", message.List(pool.Addresses.Strings()), holder))
	}
	slices.Sort(leftovers)

	var reason, text string
	// Another management cluster's share is not meant to come back.
	byManager := f.Reservations.For(ippoolv1.Moved, ippoolv1.Inherited, ippoolv1.Contested)
	if elsewhere := byManager.In(t.From.Without(f.Spanned)); len(elsewhere) > 0 {
		reason, text = ippoolv1.ReservedElsewhereReason, ExplainReservations(t, elsewhere)
	}
	if len(leftovers) > 0 {
		reason, text = ippoolv1.PoolOutlivesClusterReason, "These slices stay taken, because their Cluster is gone and their pool is not: "+message.List(leftovers)+
			". A provider keeps a pool that has claims: once nothing uses their IPs, delete those, then the pool. "+text
	}
	if reason == "" {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.SlicesReclaimedReason}
	}
	return message.Condition(metav1.ConditionFalse, reason, text)
}
