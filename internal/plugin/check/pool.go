package check

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Finding is something that a move would run into.
type Finding struct {
	// Unsafe is true if the move would stick, lose an address or let an IP be handed out twice. Otherwise it is a warning.
	Unsafe  bool   `json:"unsafe"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Reasons of findings that are no condition's.
const (
	notProtectedReason    = "NotProtected"
	claimNotPausedReason  = "ClaimNotPaused"
	claimStaysReason      = "ClaimStaysBehind"
	poolStaysReason       = "PoolStaysBehind"
	bothAllocateReason    = "BothSidesAllocate"
	unclaimedReason       = "UnclaimedAddress"
	moveAbortedReason     = "MoveAborted"
	copiedUnwrappedReason = "CopiedUnwrapped"
)

const wrapIt = " Wrap the pool: kubectl ippool adopt."

func unsafe(reason, format string, args ...any) Finding {
	return Finding{Unsafe: true, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ofPool predicts what a move of the namespace would do to a pool, whether that is wrapped or not.
func ofPool(f facts.Facts, namespace string) []Finding {
	x := facts.NewIndex(f)
	findings := check(x, namespace)
	if f.Pool != nil && len(f.Pool.Overlaps) > 0 {
		findings = append(findings, Finding{Reason: ippoolv1.OverlappingReason, Message: conditions.DescribeOverlaps(f.Pool.Overlaps, namespace)})
	}
	var unclaimed []string
	for _, h := range x.Unclaimed() {
		if h.Namespace == namespace && h.Use != network.ClusterAddress {
			unclaimed = append(unclaimed, h.IP.String()+" "+h.Describe(f.Ref, namespace))
		}
	}
	if len(unclaimed) > 0 {
		findings = append(findings, Finding{Reason: unclaimedReason, Message: "The pool has IPs that are in use without a claim: " + message.List(unclaimed) +
			". A move keeps only a claim's IP taken throughout. Import them with the claims that this prints: kubectl ippool adopt -n " + namespace})
	}
	return findings
}

func check(x *facts.Index, namespace string) []Finding {
	f, ns := x.Facts, x.Namespace(namespace)
	switch {
	case ns != nil && ns.IPPool != nil && f.Pool == nil && f.Kind.Problem == nil && !ns.Ledger.Holds() && len(ns.Claims)+ns.AddressCount() == 0:
		return []Finding{{Reason: ippoolv1.PoolNotFoundReason, Message: fmt.Sprintf("The pool is gone, and nothing uses it. Unless it is yet to come, delete its IPPool with: kubectl delete cipp %s -n %s", ns.IPPool.Name, namespace)}}
	case ns != nil && ns.IPPool != nil:
		return checkWrapped(x, ns)
	case ns != nil && conditions.BadPoolRef(x) != "":
		return []Finding{unsafe(ippoolv1.PoolNotFoundReason, "These claims get no address: %s. %s", message.List(ns.ClaimNames(func(facts.Binding) bool { return true })), conditions.BadPoolRef(x))}
	case ns != nil && f.Pool == nil:
		return []Finding{unsafe(ippoolv1.PoolNotFoundReason, "Claims or addresses name %s, which does not exist. If it has moved to another management cluster, move or delete them. Otherwise create it.", x.Ref.Title())}
	case ns != nil:
		return checkUnwrapped(x, ns)
	case f.Pool != nil && f.Kind.ClusterScoped && !stored.HasAnnotation(f.Pool, ippoolv1.MarkerAnnotation) && x.PoolMoves():
		return []Finding{{Reason: copiedUnwrappedReason, Message: "The namespace does not use the pool, but clusterctl copies it, and the copy would allocate. " +
			"Wrap the pool with: kubectl ippool adopt " + f.Ref.Name + " --apply -n " + cmp.Or(namespace, "default")}}
	case f.Pool != nil && !f.Kind.ClusterScoped && !x.PoolMoves():
		return []Finding{{Reason: poolStaysReason, Message: "clusterctl would leave the pool behind. It has no address yet." + wrapIt}}
	}
	return nil
}

func checkWrapped(x *facts.Index, ns *facts.Namespace) []Finding {
	status, _ := conditions.Status(move.Advance(x), ns.IPPool)
	ready, movable := meta.FindStatusCondition(status.Conditions, ippoolv1.ReadyCondition), meta.FindStatusCondition(status.Conditions, ippoolv1.MovableCondition)

	var findings []Finding
	if x.Pool != nil && (ns.Ledger.State == stored.NoLedger || stored.PoolOrigin(x.Ref.String(), x.Pool, false) == stored.Unmarked ||
		slices.ContainsFunc(ns.Claims, func(c facts.Binding) bool { return !metav1.HasLabel(c.ObjectMeta, ippoolv1.ClaimLabel) })) {
		findings = append(findings, unsafe(notProtectedReason, "The manager has yet to mark the pool, its IPPool or some claims. Check that it is running."))
	}
	if conditions.WouldBlock(ns.IPPool.IPPool) != "" && !move.IsLoss(movable.Reason) {
		findings = append(findings, unsafe(notProtectedReason, "The manager has yet to see that the pool has become movable, and would block the move. Wait for Movable."))
	}
	if ns.IPPool.Labels[ippoolv1.MoveAbortedLabel] == ippoolv1.MoveAborting {
		findings = append(findings, unsafe(moveAbortedReason, "A move was aborted, and clusterctl could delete nothing here. Before you move again, run kubectl ippool recover --finish."))
	}
	if failure := conditions.RefusedWrite(ns.IPPool.IPPool); failure != nil && x.Pool != nil {
		findings = append(findings, unsafe(failure.Reason, "%s", failure.Message))
	}
	// What else is wrong follows from the move that has yet to be ended.
	if paused := meta.FindStatusCondition(status.Conditions, ippoolv1.PausedCondition); paused.Reason == ippoolv1.MoveInterruptedReason {
		return []Finding{unsafe(ippoolv1.HeldReason, "%s", paused.Message)}
	}
	if movable.Reason != ippoolv1.MovableReason {
		findings = append(findings, Finding{Unsafe: movable.Status == metav1.ConditionFalse, Reason: movable.Reason, Message: movable.Message})
	}
	// Stranded claims are reported for the namespace as a whole, since their IPPool need not exist.
	if x.Pool != nil && ready.Reason != ippoolv1.ReadyReason && ready.Reason != ippoolv1.StrandedClaimsReason {
		grave := slices.Contains([]string{
			ippoolv1.HeldReason, ippoolv1.DuplicateAddressReason, ippoolv1.AddressChangedReason, ippoolv1.AddressMissingReason, ippoolv1.FencedClaimsReason,
		}, ready.Reason)
		// What has been made again would be written over the pool that has left.
		grave = grave || ready.Reason == ippoolv1.ReservedReason && !x.Kind.ClusterScoped && len(x.Applying.For(ippoolv1.Moved)) > 0
		findings = append(findings, Finding{Unsafe: grave, Reason: ready.Reason, Message: ready.Message})
	}
	return findings
}

func checkUnwrapped(x *facts.Index, ns *facts.Namespace) []Finding {
	var findings []Finding
	for _, p := range append(move.Losses(x, ns), conditions.Duplicates(x, ns)) {
		if p != nil {
			findings = append(findings, unsafe(p.Reason, "%s", p.Message))
		}
	}
	if len(x.Applying) > 0 {
		findings = append(findings, unsafe(ippoolv1.ReservedReason, "%s The target would hand those out."+wrapIt, network.DescribeReservations(x.Applying)))
	}
	if !x.PoolMoves() {
		findings = append(findings, unsafe(poolStaysReason, "clusterctl would leave the pool behind."+wrapIt))
	}
	if x.Kind.ClusterScoped {
		findings = append(findings, unsafe(bothAllocateReason,
			"clusterctl copies a cluster-scoped pool with this namespace's addresses only, and both copies would go on allocating."+wrapIt))
	}
	if left := ns.ClaimNames(facts.Binding.LacksMoveLabel); len(left) > 0 {
		findings = append(findings, unsafe(claimStaysReason, "clusterctl would leave these claims behind, because they have no owner: %s."+wrapIt, message.List(left)))
	}
	// A provider pauses a claim with its pool, with its Cluster or with the pool's, and clusterctl pauses only the Cluster.
	running := ns.ClaimNames(func(c facts.Binding) bool {
		return !stored.IsPaused(x.Pool) && x.Pool.Cluster == "" && !c.LacksMoveLabel() && (!c.NamesCluster || !slices.Contains(ns.LiveClusters(), c.Cluster))
	})
	if len(running) > 0 {
		findings = append(findings, unsafe(claimNotPausedReason,
			"These claims name no Cluster, so nothing pauses them, and the target would give them new IPs: %s."+wrapIt, message.List(running)))
	}
	if unknown := move.WithMovability(x, ns, facts.Unknown); len(unknown) > 0 {
		findings = append(findings, Finding{Reason: ippoolv1.OwnerUnreadableReason, Message: "Check that clusterctl moves the owners of: " + message.List(unknown) + "."})
	}
	for _, need := range x.Pool.Needs {
		if need.Owners.Fate != facts.Carried && !stored.HasMoveLabel(&need) {
			findings = append(findings, unsafe(ippoolv1.CredentialsStayBehindReason, "clusterctl would leave %s %s behind, which the pool needs."+wrapIt, need.Kind, need.Name))
		}
	}
	return findings
}
