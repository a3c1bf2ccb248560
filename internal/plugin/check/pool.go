package check

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// NotProtectedReason is that of a finding that passes once the manager has caught up.
const NotProtectedReason = "NotProtected"

// Other reasons of findings that are no condition's.
const (
	unclaimedReason       = "UnclaimedAddress"
	moveAbortedReason     = "MoveAborted"
	copiedUnwrappedReason = "CopiedUnwrapped"
)

const wrapIt = " Wrap the pool: kubectl ippool adopt."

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
	case ns != nil && x.Kind.ClusterScoped && !x.NeedsIPPool(ns):
		return checkLeftovers(ns)
	case ns != nil:
		return checkUnwrapped(x, ns)
	case f.Pool != nil && f.Kind.ClusterScoped && !stored.HasAnnotation(f.Pool, ippoolv1.MarkerAnnotation) && x.PoolMoves():
		return []Finding{{Handled: true, Reason: copiedUnwrappedReason, Message: "The namespace does not use the pool, but clusterctl copies it, and the copy would allocate. " +
			"Wrap the pool with: kubectl ippool adopt " + f.Ref.Name + " --apply -n " + cmp.Or(namespace, "default")}}
	case f.Pool != nil && !f.Kind.ClusterScoped && !x.PoolMoves():
		return []Finding{{Handled: true, Reason: move.PoolStaysReason, Message: "clusterctl would leave the pool behind. It has no address yet." + wrapIt}}
	}
	return nil
}

func checkWrapped(x *facts.Index, ns *facts.Namespace) []Finding {
	status, _ := conditions.Status(move.Advance(x), ns.IPPool)
	ready, movable := meta.FindStatusCondition(status.Conditions, ippoolv1.ReadyCondition), meta.FindStatusCondition(status.Conditions, ippoolv1.MovableCondition)

	var findings []Finding
	if x.Pool != nil && (ns.Ledger.State == stored.NoLedger || stored.PoolOrigin(x.Ref.String(), x.Pool, false) == stored.Unmarked ||
		slices.ContainsFunc(ns.Claims, func(c facts.Binding) bool { return !metav1.HasLabel(c.ObjectMeta, ippoolv1.ClaimLabel) })) {
		findings = append(findings, handled(unsafe(NotProtectedReason, "The manager has yet to mark the pool, its IPPool or some claims. Check that it is running.")))
	}
	if conditions.WouldBlock(ns.IPPool.IPPool) != "" && !move.IsLoss(movable.Reason) {
		findings = append(findings, handled(unsafe(NotProtectedReason, "The manager has yet to see that the pool has become movable, and would block the move. Wait for Movable.")))
	}
	if ns.IPPool.Labels[ippoolv1.MoveAbortedLabel] == ippoolv1.MoveAborting {
		findings = append(findings, handled(unsafe(moveAbortedReason, "A move was aborted, and clusterctl could delete nothing here. Before you move again, run kubectl ippool recover --finish.")))
	}
	if failure := conditions.RefusedWrite(ns.IPPool.IPPool); failure != nil && x.Pool != nil {
		findings = append(findings, unsafe(failure.Reason, "%s", failure.Message))
	}
	// What else is wrong follows from the move that has yet to be ended.
	if paused := meta.FindStatusCondition(status.Conditions, ippoolv1.PausedCondition); paused.Reason == ippoolv1.MoveInterruptedReason {
		return []Finding{unsafe(ippoolv1.HeldReason, "%s", paused.Message)}
	}
	if movable.Reason != ippoolv1.MovableReason && movable.Reason != ippoolv1.CredentialsStayBehindReason {
		findings = append(findings, Finding{
			Unsafe: movable.Status == metav1.ConditionFalse, Reason: movable.Reason, Message: movable.Message,
			Handled: movable.Reason == ippoolv1.NoClusterReason || movable.Reason == ippoolv1.UnwrappedPoolReason,
		})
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

func checkUnwrapped(x *facts.Index, ns *facts.Namespace) (findings []Finding) {
	for _, p := range append(move.Losses(x, ns), conditions.Duplicates(x, ns)) {
		if p != nil {
			findings = append(findings, unsafe(p.Reason, "%s", p.Message))
		}
	}
	for _, p := range move.Risks(x, ns) {
		findings = append(findings, handled(unsafe(p.Reason, "%s"+wrapIt, p.Message)))
	}
	if unknown := move.WithMovability(x, ns, facts.Unknown); len(unknown) > 0 {
		findings = append(findings, warning(ippoolv1.OwnerUnreadableReason, "Check that clusterctl moves the owners of: %s.", message.List(unknown)))
	}
	return findings
}

// checkLeftovers is for a namespace that has left a cluster-scoped pool, and so has nothing for an IPPool to protect.
func checkLeftovers(ns *facts.Namespace) []Finding {
	var names []string
	for _, address := range ns.Orphans {
		names = append(names, address.Name)
	}
	if len(names) == 0 {
		return nil
	}
	return []Finding{warning(LeftoversReason, "An earlier move has left these IPAddresses without their claims: %s. Their IPs stay reserved without them.", message.List(names))}
}

// ofCredentials reports the Secrets and ConfigMaps that a pool would lack on the target.
func ofCredentials(pool observe.Sighting, target *Side) (findings []Finding) {
	const reason = ippoolv1.CredentialsStayBehindReason
	for _, need := range ptr.Deref(pool.Pool, facts.Pool{}).Needs {
		name := need.Kind + " " + need.Name
		switch {
		case need.Owners.Fate == facts.Carried, target != nil && target.Graph.In(pool.Ref.Namespace).Any(func(o graph.Object) bool { return o.String() == name }):
		case need.Owners.Fate == facts.StaysBehind:
			findings = append(findings, unsafe(reason, "The pool needs %s, which clusterctl leaves behind with its owner %s. Create it on the target.", name, need.Owners.Culprit))
		case need.Owners.Fate == facts.Unknown:
			findings = append(findings, warning(reason, "The pool needs %s, and you cannot read it or its owners. Make sure that it moves, or create it on the target.", name))
		case !stored.HasMoveLabel(&need):
			findings = append(findings, handled(unsafe(reason, "clusterctl would leave %s behind, which the pool needs. Label it: %s", name, need.LabelCommand(pool.Ref.Namespace))))
		}
	}
	return findings
}
