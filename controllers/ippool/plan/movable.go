package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
)

// movable returns the Movable condition: what a move of the namespace would run into if it started now.
func (d *decision) movable(ippool *IPPool, s *space) metav1.Condition {
	if p := d.notWrapped(ippool, s); p != nil {
		return isFalse(ippoolv1.NotWrappedReason, p.Message)
	}
	if losses := d.losses(s); len(losses) > 0 {
		var sentences []string
		for _, loss := range losses {
			sentences = append(sentences, loss.Message)
		}
		return isFalse(losses[0].Reason, append(sentences, d.consequence(s))...)
	}
	if d.isBlocked(s) {
		return isFalse(ippoolv1.MoveBlockedReason, d.blockedSentences(s)...)
	}
	if len(s.clusters) == 0 && d.next.holdOf(s.name) == nil && !d.leavesUnannounced(s) {
		return isFalse(ippoolv1.NoClusterReason,
			"The namespace has no Cluster, so nothing announces a move and clusterctl would wait in vain.",
			"Set spec.paused on this IPPool before you start clusterctl, and unset it on the target afterwards. If clusterctl is waiting already, stop it first.")
	}
	if c, found := d.strandedNeeds(); found {
		return c
	}
	if unknown := d.withFate(s, Unknown); len(unknown) > 0 {
		return metav1.Condition{
			Status: metav1.ConditionUnknown, Reason: ippoolv1.OwnerUnreadableReason,
			Message: "The manager cannot read these owners, so check that clusterctl moves them, or let the manager get their kind: " + prose.List(unknown) + ".",
		}
	}
	if len(d.others(s)) > 0 || len(d.Addresses) > s.addressCount() {
		return isTrue(ippoolv1.SharedPoolReason, "Other namespaces use "+d.poolName()+".",
			"After a move the target holds it until they have arrived too, or until the range is split and the hold is ended by hand.")
	}
	if d.Pool.KeysOnUID {
		return isTrue(ippoolv1.ProviderKeysOnUIDReason, "The provider releases an IP by its claim's UID, which a move changes.",
			"Once a claim that has moved is deleted, release its IP in the IPAM system by hand.")
	}
	return isTrue(ippoolv1.MovableReason)
}

// strandedNeeds reports credentials that may stay behind. That loses no address, and so blocks no move.
func (v *view) strandedNeeds() (metav1.Condition, bool) {
	for _, need := range v.Pool.Needs {
		switch name := need.Kind + " " + need.Name; need.Owners.Fate {
		case StaysBehind:
			return isFalse(ippoolv1.CredentialsStayBehindReason, "The pool needs "+name+", which clusterctl leaves behind with its owner "+need.Owners.Culprit+".",
				"Create it on the target before the move."), true
		case Unknown:
			return metav1.Condition{Status: metav1.ConditionUnknown, Reason: ippoolv1.CredentialsStayBehindReason, Message: "The pool needs " + name +
				", and the manager cannot read it or its owners. Label it " + clusterctlv1.ClusterctlMoveLabel + `="", or create it on the target.`}, true
		}
	}
	return metav1.Condition{}, false
}

// losses returns what would make a move leave something behind.
func (v *view) losses(s *space) []*Problem {
	var losses []*Problem
	if len(v.Kind.Undiscoverable) > 0 {
		losses = append(losses, problem(ippoolv1.CRDNotDiscoverableReason,
			"clusterctl does not see these CRDs: %s. Label each with clusterctl.cluster.x-k8s.io=\"\".", prose.List(v.Kind.Undiscoverable)))
	}
	if v.Pool.IgnoresPause != "" {
		losses = append(losses, problem(ippoolv1.ProviderIgnoresPauseReason,
			"The provider would go on allocating and releasing during a move: %s.", v.Pool.IgnoresPause))
	}
	if v.Pool.Namesake != "" {
		// That provider ignores the other pool's pause, and can refuse ours, since it counts the other's addresses as out of range.
		losses = append(losses, problem(ippoolv1.ProviderIgnoresPauseReason, "%s", v.namesakeSentence()))
	}
	if left := v.withFate(s, StaysBehind); len(left) > 0 {
		losses = append(losses, problem(ippoolv1.OwnerStaysBehindReason,
			"clusterctl would leave these behind, because it does not move their owner: %s. Remove the owner reference, or make the owner move.", prose.List(left)))
	}
	var loose []string
	for _, address := range s.orphans {
		if staysBehind(address) {
			loose = append(loose, address.Name)
		}
	}
	if len(loose) > 0 {
		losses = append(losses, problem(ippoolv1.AddressStaysBehindReason,
			"clusterctl would leave these IPAddresses behind, because they have no claim and no owner: %s. Label each with %s=\"\", or delete it if nothing uses its IP.",
			prose.List(loose), clusterctlv1.ClusterctlMoveLabel))
	}
	if lost := v.unreserved(s); len(lost) > 0 {
		losses = append(losses, problem(ippoolv1.AddressMissingReason,
			"These claims have lost their IPAddresses, so nothing would keep their IPs taken here in a move: %s. Let the pool serve them first.", prose.List(lost)))
	}
	return losses
}

// isLoss reports whether a reason of the Movable condition is one that losses gives.
func isLoss(reason string) bool {
	return slices.Contains([]string{
		ippoolv1.CRDNotDiscoverableReason, ippoolv1.ProviderIgnoresPauseReason, ippoolv1.OwnerStaysBehindReason,
		ippoolv1.AddressStaysBehindReason, ippoolv1.AddressMissingReason,
	}, reason)
}

// unreserved returns the claims whose IP neither an address nor the ledger would keep taken here during a move.
// On a target, and after clusterctl has begun to delete a namespaced pool's addresses, it is right that they have none.
func (v *view) unreserved(s *space) []string {
	h := v.marker.holdOf(s.name)
	deleting := !v.Kind.ClusterScoped && (s.record.holds() || h != nil && s.lostLedger(h))
	if deleting || v.marker.Standby || s.record.state == copied || len(s.fenced()) > 0 {
		return nil
	}
	return slices.DeleteFunc(s.lostAddresses(), func(name string) bool { return ledger.SetOf(s.wants[name].IP).Without(v.present).IsEmpty() })
}

func (s *space) hasAddressesAtStake() bool {
	return s.addressCount() > 0 || len(s.lostAddresses()) > 0
}

// WouldBlock returns why an IPPool's last status says that it will keep a move waiting, or nothing.
func WouldBlock(ippool *ippoolv1.IPPool) string {
	movable := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.MovableCondition)
	if movable == nil || !isLoss(movable.Reason) || ippoolv1.Allows(ippool, ippoolv1.AllowMoveAnnotation) || strings.HasSuffix(movable.Message, nothingAtStake) {
		return ""
	}
	return movable.Message
}

// withFate describes the objects that a move must take along and whose owners give them that fate.
func (v *view) withFate(s *space, fate Fate) []string {
	var found []string
	add := func(kind, name string, owners Owners) {
		if owners.Fate == fate {
			found = append(found, fmt.Sprintf("%s %s (owner %s)", kind, name, owners.Culprit))
		}
	}
	add(v.Ref.Kind, v.Ref.Name, v.Pool.Owners)
	if s.ippool != nil {
		add(ippoolv1.IPPoolKind, s.ippool.Name, s.ippool.Owners)
	}
	for _, claim := range s.claims {
		if s.hasAddress(claim) && !v.isReleasable(claim) {
			add("claim", claim.Name, claim.Owners)
		}
	}
	for _, address := range s.addresses() {
		add("IPAddress", address.Name, address.Owners)
	}
	return found
}

// wouldLoseAddresses reports whether a move must be kept waiting.
func (v *view) wouldLoseAddresses(s *space) bool {
	return s.hasAddressesAtStake() && !allowsMove(s.ippool) && len(v.losses(s)) > 0
}

const nothingAtStake = "No address is at stake yet, so a move is not blocked."

func (v *view) consequence(s *space) string {
	switch {
	case allowsMove(s.ippool):
		return "The " + ippoolv1.AllowMoveAnnotation + " annotation lets a move go ahead all the same."
	case !s.hasAddressesAtStake():
		return nothingAtStake
	default:
		return "A move that starts before that is fixed copies nothing. If one has started: " + s.restartAdvice() +
			" To leave these behind, annotate this IPPool with " + ippoolv1.AllowMoveAnnotation + "=true."
	}
}

func allowsMove(ippool *IPPool) bool {
	return ippoolv1.Allows(ippool, ippoolv1.AllowMoveAnnotation)
}
