package move

import (
	"fmt"
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// The reasons of Risks, besides those of Losses and Reserved.
const (
	ClaimNotPausedReason = "ClaimNotPaused"
	ClaimStaysReason     = "ClaimStaysBehind"
	PoolStaysReason      = "PoolStaysBehind"
	BothAllocateReason   = "BothSidesAllocate"
)

// Risks returns how a move of the namespace would lose or double the IPs of a pool, for want of an IPPool.
func Risks(x *facts.Index, ns *facts.Namespace) (risks []*message.Problem) {
	add := func(applies bool, reason, text string) {
		if applies {
			risks = append(risks, &message.Problem{Reason: reason, Message: text})
		}
	}
	left := ns.ClaimNames(facts.Binding.LacksMoveLabel)
	// A provider pauses a claim with its pool, with its Cluster or with the pool's, and clusterctl pauses only the Cluster.
	running := ns.ClaimNames(func(c facts.Binding) bool {
		return !stored.IsPaused(x.Pool) && x.Pool.Cluster == "" && !c.LacksMoveLabel() && (!c.NamesCluster || !slices.Contains(ns.LiveClusters(), c.Cluster))
	})
	add(len(x.Applying) > 0, ippoolv1.ReservedReason, network.DescribeReservations(x.Applying)+" The target would hand those out.")
	add(!x.PoolMoves(), PoolStaysReason, "clusterctl would leave the pool behind.")
	add(x.Kind.ClusterScoped, BothAllocateReason, "clusterctl copies a cluster-scoped pool with this namespace's addresses only, and both copies would go on allocating.")
	add(len(left) > 0, ClaimStaysReason, "clusterctl would leave these claims behind, because they have no owner: "+message.List(left)+".")
	add(len(running) > 0, ClaimNotPausedReason, "These claims name no Cluster, so nothing pauses them, and the target would give them new IPs: "+message.List(running)+".")
	return risks
}

// DescribeAtRisk names the unwrapped pools of a namespace that a move would harm, and ends with the command that wraps them.
func DescribeAtRisk(pools []provider.Ref, namespace string) string {
	var titles []string
	for _, pool := range pools {
		titles = append(titles, pool.Title())
	}
	return fmt.Sprintf("A move would lose or double the IPs of %s, which no IPPool wraps. Wrap the namespace's pools with: kubectl ippool adopt --apply -n %s", message.List(titles), namespace)
}
