package cluster

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// checkGiven returns a *message.Problem if something else has a part of a range that the Cluster has come with.
func (a applier) checkGiven(ctx context.Context, obj *unstructured.Unstructured, search *plan.Slice, pools []*provider.Pool) error {
	slice := provider.Read(obj)
	slice.Addresses = search.Given
	if rival := a.Inventory.Rival(slice, pools, func(pool *provider.Pool) bool { return pool.IsMadeFor(a.cluster) }); rival != "" {
		return rangeTaken(search, rival)
	}
	if reserved := a.Inventory.ReservationsOn(slice.Network).In(search.Given); len(reserved) > 0 {
		return rangeTaken(search, strings.TrimSuffix(network.DescribeReservations(reserved), "."))
	}
	unsettled, err := a.unsettledRanges(ctx, search.Template)
	for _, other := range unsettled {
		if shared, name := other.ranges.Intersect(search.Given), "Cluster "+other.cluster.Name; len(shared) > 0 {
			if other.cluster.Namespace != a.cluster.Namespace {
				name = "a Cluster in another namespace"
			}
			return rangeTaken(search, message.List(shared.Strings())+" is in the range of "+name)
		}
	}
	return err
}

func rangeTaken(search *plan.Slice, rival string) error {
	return message.Problemf(ippoolv1.RangeTakenReason, "The Cluster has come with %s, but %s. Give it another range. Or, if nothing has been built for it, take the range out of its variables, "+
		"and it is given a free one.", message.List(search.Given.Strings()), rival)
}

type unsettledRange struct {
	cluster *clusterv1.Cluster
	ranges  iprange.Set
}

// unsettledRanges returns what the template's other live Clusters have in their variables, where that may be in no IPSlice yet.
func (a applier) unsettledRanges(ctx context.Context, t *stamp.Template) (all []unsettledRange, err error) {
	if !t.HasOutputs() {
		return nil, nil
	}
	classes, err := lookup.ClassesNaming(ctx, a.Cache, t.IPPoolTemplate)
	target := fill.OfOutputs(t.IPPoolTemplate)
	for i := 0; i < len(classes) && err == nil; i++ {
		var clusters []clusterv1.Cluster
		clusters, err = a.ClustersOf(ctx, &classes[i])
		for j := range clusters {
			other := &clusters[j]
			ready := meta.FindStatusCondition(other.Status.Conditions, ippoolv1.IPPoolsReadyCondition)
			isSettled := stored.HasAnnotation(other, target.Annotation()) && meta.IsStatusConditionTrue(other.Status.Conditions, ippoolv1.IPPoolsReadyCondition) && ready.ObservedGeneration == other.Generation
			if other.UID == a.cluster.UID || isSettled || fill.IsNew(other) {
				continue
			}
			if ranges, _ := target.OwnRanges(other, &classes[i], nil); len(ranges) > 0 {
				all = append(all, unsettledRange{cluster: other, ranges: ranges})
			}
		}
	}
	return all, err
}
