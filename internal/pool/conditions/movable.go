package conditions

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// movable returns the Movable condition: what a move of the namespace would run into if it started now.
func movable(s *move.State, ippool *facts.IPPool, ns *facts.Namespace) metav1.Condition {
	if p := notWrapped(s.Index, ippool, ns); p != nil {
		return isFalse(ippoolv1.NotWrappedReason, p.Message)
	}
	if losses := move.Losses(s.Index, ns); len(losses) > 0 {
		var sentences []string
		for _, loss := range losses {
			sentences = append(sentences, loss.Message)
		}
		return isFalse(losses[0].Reason, append(sentences, consequence(ns))...)
	}
	if s.RunIsBlocked(ns) {
		return isFalse(ippoolv1.MoveBlockedReason, blockedSentences(s, ns)...)
	}
	if s.Kind.FenceCommand != "" {
		return isFalse(ippoolv1.NoFenceReason, "A move would not keep the pool paused, because the manager's webhook configuration lacks "+s.Kind.Resource+".",
			"Let the manager add it: "+s.Kind.FenceCommand)
	}
	if len(ns.Clusters) == 0 && s.Hold(ns) == nil && !move.IsEmpty(s.Index, ns) {
		return isFalse(ippoolv1.NoClusterReason,
			"The namespace has no Cluster, so nothing announces a move and clusterctl would wait in vain.",
			"Set spec.paused on this IPPool before you start clusterctl, and unset it on the target afterwards, or let kubectl ippool move do both.",
			"If clusterctl is waiting already, stop it first.")
	}
	if c, found := strandedNeeds(s.Index); found {
		return c
	}
	if unknown := move.WithMovability(s.Index, ns, facts.Unknown); len(unknown) > 0 {
		return metav1.Condition{
			Status: metav1.ConditionUnknown, Reason: ippoolv1.OwnerUnreadableReason,
			Message: "The manager may not read these owners: " + message.List(unknown) + ". See whether clusterctl moves them: kubectl ippool check -n " + ippool.Namespace,
		}
	}
	if len(s.OtherUsers(ns)) > 0 || len(s.Addresses) > ns.AddressCount() {
		return isTrue(ippoolv1.SharedPoolReason, "Other namespaces use "+s.Ref.Title()+".",
			"After a move the target holds it until they have arrived too, unless kubectl ippool split has given each side a share.")
	}
	if s.Pool.KeysOnUID {
		return isTrue(ippoolv1.ProviderKeysOnUIDReason, "The provider releases an IP by its claim's UID, which a move changes.",
			"Once a claim that has moved is deleted, release its IP in the IPAM system by hand.")
	}
	return isTrue(ippoolv1.MovableReason)
}

// strandedNeeds reports credentials that may stay behind. That loses no address, and so blocks no move.
func strandedNeeds(x *facts.Index) (metav1.Condition, bool) {
	for _, need := range x.Pool.Needs {
		switch name := need.Kind + " " + need.Name; need.Owners.Fate {
		case facts.StaysBehind:
			return isFalse(ippoolv1.CredentialsStayBehindReason, "The pool needs "+name+", which clusterctl leaves behind with its owner "+need.Owners.Culprit+".",
				"Create it on the target before the move."), true
		case facts.Unknown:
			return metav1.Condition{Status: metav1.ConditionUnknown, Reason: ippoolv1.CredentialsStayBehindReason, Message: "The pool needs " + name +
				", and the manager may not read it or its owners. kubectl ippool move takes it along. For clusterctl alone, label it: " + need.LabelCommand(x.Ref.Namespace)}, true
		}
	}
	return metav1.Condition{}, false
}

// WouldBlock returns why an IPPool's last status says that it will keep a move waiting, or nothing.
func WouldBlock(ippool *ippoolv1.IPPool) string {
	movable := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.MovableCondition)
	atStake := ptr.Deref(ippool.Status.Claims.Bound, 0) > 0 || slices.ContainsFunc(ippool.Status.Conditions, func(c metav1.Condition) bool {
		return slices.Contains([]string{
			ippoolv1.AddressStaysBehindReason, ippoolv1.OrphanedAddressesReason, ippoolv1.AddressMissingReason, ippoolv1.UnwrappedPoolReason,
		}, c.Reason)
	})
	if movable == nil || !move.IsLoss(movable.Reason) || move.AllowsMove(ippool) || !atStake {
		return ""
	}
	return movable.Message
}

func consequence(ns *facts.Namespace) string {
	switch {
	case move.AllowsMove(ns.IPPool):
		return "The " + ippoolv1.AllowMoveAnnotation + " annotation lets a move go ahead all the same."
	case !move.HasAddressesAtStake(ns):
		return "No address is at stake yet, so a move is not blocked."
	default:
		return "A move that starts before that is fixed copies nothing. If one has started: " + restartAdvice(ns) +
			" To leave these behind, annotate this IPPool with " + ippoolv1.AllowMoveAnnotation + "=true."
	}
}

// restartAdvice is the one safe way on from a blocked run.
func restartAdvice(ns *facts.Namespace) string {
	if len(ns.Clusters) == 0 {
		return "Stop clusterctl, unset spec.paused on this IPPool, fix the cause, set spec.paused again, and move again."
	}
	return "Stop clusterctl, unpause the Clusters and ClusterClasses (kubectl ippool recover --abort does that), fix the cause, wait for Movable, and move again."
}

// blockedSentences explain a blocked run.
func blockedSentences(s *move.State, ns *facts.Namespace) []string {
	cause := s.Hold(ns).Blocked
	switch cause {
	case move.NotLabelled:
		cause = "the manager had yet to mark the pool, a claim or an address"
	case move.LabelledLate:
		cause = "a CRD or an owner got its label too late"
	case move.AllocatedLate:
		cause = "an IP was allocated too late"
	}
	return []string{"This move is blocked, because clusterctl lists only once and would leave addresses behind (" + cause + ").", restartAdvice(ns)}
}
