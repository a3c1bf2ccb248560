package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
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
	copiedUnwrappedReason = "CopiedUnwrapped"
)

const wrapIt = " Wrap the pool: kubectl ippool adopt."

func unsafe(reason, format string, args ...any) Finding {
	return Finding{Unsafe: true, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Check predicts what a move of the namespace would do to a pool, whether that is wrapped or not.
func Check(f Facts, namespace string) []Finding {
	v := survey(f)
	findings := v.check(namespace)
	if f.Pool != nil && len(f.Pool.Overlaps) > 0 {
		findings = append(findings, Finding{Reason: ippoolv1.OverlappingReason, Message: DescribeOverlaps(f.Pool.Overlaps, namespace)})
	}
	return findings
}

func (v *view) check(namespace string) []Finding {
	f, s := v.Facts, v.byName[namespace]
	switch {
	case s != nil && s.ippool != nil:
		return v.checkWrapped(s)
	case s != nil && f.Pool == nil:
		return []Finding{unsafe(ippoolv1.PoolNotFoundReason, "Claims or addresses name %s, which does not exist. If it has moved to another management cluster, move or delete them. Otherwise create it.", v.poolName())}
	case s != nil:
		return v.checkUnwrapped(s)
	case f.Pool != nil && f.Kind.ClusterScoped && !annotated(f.Pool, ippoolv1.MarkerAnnotation) && v.poolMoves():
		return []Finding{{Reason: copiedUnwrappedReason, Message: "The namespace does not use the pool, but clusterctl copies it, and the copy would allocate." + wrapIt}}
	case f.Pool != nil && !f.Kind.ClusterScoped && !v.poolMoves():
		return []Finding{{Reason: poolStaysReason, Message: "clusterctl would leave the pool behind. It has no address yet." + wrapIt}}
	}
	return nil
}

func (v *view) checkWrapped(s *space) []Finding {
	p := Decide(v.Facts)
	step := p.IPPools[slices.IndexFunc(p.IPPools, func(e IPPoolEdit) bool { return e.IPPool == s.ippool.IPPool })]
	ready, movable := meta.FindStatusCondition(step.Status.Conditions, ippoolv1.ReadyCondition), meta.FindStatusCondition(step.Status.Conditions, ippoolv1.MovableCondition)

	var findings []Finding
	if v.Pool != nil && (s.record.state == noLedger || !hasPoolLabel(v.Ref, v.Pool) ||
		slices.ContainsFunc(s.claims, func(c *Claim) bool { return !metav1.HasLabel(c.ObjectMeta, ippoolv1.ClaimLabel) })) {
		findings = append(findings, unsafe(notProtectedReason, "The manager has yet to mark the pool, its IPPool or some claims. Check that it is running."))
	}
	if WouldBlock(s.ippool.IPPool) != "" && !isLoss(movable.Reason) {
		findings = append(findings, unsafe(notProtectedReason, "The manager has yet to see that the pool has become movable, and would block the move. Wait for Movable."))
	}
	if movable.Reason != ippoolv1.MovableReason {
		findings = append(findings, Finding{Unsafe: movable.Status == metav1.ConditionFalse, Reason: movable.Reason, Message: movable.Message})
	}
	// Stranded claims are reported for the namespace as a whole, since their IPPool need not exist.
	if v.Pool != nil && ready.Reason != ippoolv1.ReadyReason && ready.Reason != ippoolv1.StrandedClaimsReason {
		grave := slices.Contains([]string{
			ippoolv1.HeldReason, ippoolv1.DuplicateAddressReason, ippoolv1.AddressChangedReason, ippoolv1.AddressMissingReason, ippoolv1.FencedClaimsReason,
		}, ready.Reason)
		findings = append(findings, Finding{Unsafe: grave, Reason: ready.Reason, Message: ready.Message})
	}
	return findings
}

func (v *view) checkUnwrapped(s *space) []Finding {
	var findings []Finding
	for _, p := range append(v.losses(s), v.duplicates(s)) {
		if p != nil {
			findings = append(findings, unsafe(p.Reason, "%s", p.Message))
		}
	}
	if !v.poolMoves() {
		findings = append(findings, unsafe(poolStaysReason, "clusterctl would leave the pool behind."+wrapIt))
	}
	if v.Kind.ClusterScoped {
		findings = append(findings, unsafe(bothAllocateReason,
			"clusterctl copies a cluster-scoped pool with this namespace's addresses only, and both copies would go on allocating."+wrapIt))
	}
	if left := s.claimNames(func(c *Claim) bool { return c.Owners.Fate == NeedsLabel && !hasMoveLabel(c) }); len(left) > 0 {
		findings = append(findings, unsafe(claimStaysReason, "clusterctl would leave these claims behind, because they have no owner: %s."+wrapIt, prose.List(left)))
	}
	// A provider pauses a claim with its pool, with its Cluster or with the pool's, and clusterctl pauses only the Cluster.
	running := s.claimNames(func(c *Claim) bool {
		return !isPaused(v.Pool) && v.Pool.Cluster == "" && (c.Owners.Fate != NeedsLabel || hasMoveLabel(c)) && (!c.NamesCluster || !slices.Contains(s.liveClusters(), c.Cluster))
	})
	if len(running) > 0 {
		findings = append(findings, unsafe(claimNotPausedReason,
			"These claims name no Cluster, so nothing pauses them, and the target would give them new IPs: %s."+wrapIt, prose.List(running)))
	}
	if unknown := v.withFate(s, Unknown); len(unknown) > 0 {
		findings = append(findings, Finding{Reason: ippoolv1.OwnerUnreadableReason, Message: "Check that clusterctl moves the owners of: " + prose.List(unknown) + "."})
	}
	for _, need := range v.Pool.Needs {
		if need.Owners.Fate != Carried && !hasMoveLabel(&need) {
			findings = append(findings, unsafe(ippoolv1.CredentialsStayBehindReason, "clusterctl would leave %s %s behind, which the pool needs."+wrapIt, need.Kind, need.Name))
		}
	}
	return findings
}

func (v *view) poolMoves() bool {
	return v.Kind.MovesHierarchy || v.Pool.Owners.Fate == Carried || hasMoveLabel(v.Pool)
}

func hasMoveLabel(obj metav1.Object) bool {
	_, moves := obj.GetLabels()[clusterctlv1.ClusterctlMoveLabel]
	_, movesHierarchy := obj.GetLabels()[clusterctlv1.ClusterctlMoveHierarchyLabel]
	return moves || movesHierarchy
}
