package conditions

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// paused returns the Paused condition: true only for a pause that has been read from the concrete pool.
func paused(s *move.State, ns *facts.Namespace) metav1.Condition {
	switch {
	case s.WantsPause() && !stored.IsPaused(s.Pool):
		return isFalse(ippoolv1.PausingReason, "Waiting to see the pause on "+s.Ref.Title()+".")
	case s.Pool == nil, !stored.IsPaused(s.Pool):
		return isFalse(ippoolv1.NotPausedReason)
	}
	c := whyPaused(s, ns)
	if s.Pool.IgnoresPause != "" {
		c.Message += " The pause has no effect: " + s.Pool.IgnoresPause + "."
	}
	return c
}

// IsHold reports whether a reason of the Paused condition means that a move holds the pool.
func IsHold(reason string) bool {
	return slices.Contains([]string{
		ippoolv1.LedgerUnreadableReason, ippoolv1.ArrivingReason, ippoolv1.RestoredReason, ippoolv1.StandbyReason,
		ippoolv1.MovingOutReason, ippoolv1.MoveInterruptedReason,
	}, reason)
}

func whyPaused(s *move.State, ns *facts.Namespace) metav1.Condition {
	var missing, ifNoMove []string
	if h := s.Hold(ns); s.Phase(ns).IsHeld() {
		missing = move.MissingInNamespace(ns, h)
		// Once clusterctl has been seen, what is missing is on the target, and an override would hand its IPs out again.
		if h.SpecOnly {
			ifNoMove = []string{"\nOnly if no move has taken place, end the hold with: " + unpauseCommand(s.Index)}
		}
		if s.TakesOver(ns) {
			missing = append(missing, move.MissingInPool(s.Index, s.NewestArrival())...)
		}
	}
	override := "If no other management cluster allocates from this range and nothing more is to come, end the hold with: " + unpauseCommand(s.Index)

	switch {
	case ns.Ledger.State == stored.LedgerUnreadable && len(missing) > 0:
		return isTrue(ippoolv1.LedgerUnreadableReason, append(missing, "Copy the annotation "+ippoolv1.LedgerAnnotation+" from the source or a backup again.", override)...)
	case ns.Ledger.IsCopy() && (len(missing) > 0 || ns.IsMoving()):
		sentences := slices.Concat([]string{"The pool is arriving."}, missing)
		if len(missing) > 0 && slices.ContainsFunc(ns.Claims, facts.Binding.LostAddress) && s.Kind.AddressesAreTheRecord {
			sentences = append(sentences, "A claim whose IPAddress does not come gets the same IP again once the hold has ended.")
		}
		// While clusterctl has the Clusters paused, what is missing may be on its way.
		if sentences = append(sentences, movingSentence(ns)...); len(missing) > 0 && !ns.PausedByClusterctl() {
			sentences = append(sentences, override)
		}
		return isTrue(ippoolv1.ArrivingReason, sentences...)
	case ns.Ledger.Restored:
		return isTrue(ippoolv1.RestoredReason, "The pool comes from a backup. Its claims keep their IPs, but its source may have handed out more since.",
			"Once the source allocates no more, look for those and end the hold with: kubectl ippool resume "+ns.IPPool.Name+" -n "+ns.Name)
	case s.Next.Standby && !s.TakesOver(ns) && (len(missing) > 0 || !hasArrived(s)):
		return isTrue(ippoolv1.StandbyReason,
			s.Ref.Title()+" is a copy or has moved away, so another management cluster may allocate from it.",
			"It serves once its IPPool and addresses are moved here, or once kubectl ippool split has given it a share.", override)
	case ns.IsMoving() && s.RunIsBlocked(ns):
		return isTrue(ippoolv1.MovingOutReason, blockedSentences(s, ns)...)
	case ns.IsMoving():
		return isTrue(ippoolv1.MovingOutReason, append([]string{"The pool is held for a move."}, movingSentence(ns)...)...)
	case ns.PausedBySpec():
		return isTrue(ippoolv1.PausedBySpecReason, "IPPool "+ns.IPPool.Name+" has spec.paused or the cluster.x-k8s.io/paused annotation. Remove it to resume.")
	case len(missing) > 0:
		return isTrue(ippoolv1.MoveInterruptedReason, slices.Concat([]string{"A move stopped halfway."}, missing, []string{"Finish it with: " + recoverCommand(ns) + " --finish"}, ifNoMove)...)
	case s.PausedByCluster(ns):
		return isTrue(ippoolv1.PausedByClusterReason, "Cluster "+ns.IPPool.Spec.ClusterName+" is paused. Unpause it to resume.")
	case slices.ContainsFunc(s.Namespaces, func(other *facts.Namespace) bool {
		return other != ns && s.Phase(other).IsHeld() && !s.IsSatisfied(other)
	}):
		return isTrue(ippoolv1.HeldByOtherNamespaceReason,
			"Another namespace has paused "+s.Ref.Title()+" or is moving it. Its IPPool says what it waits for.",
			"If that is gone, the namespace still has claims that its move left behind.", override)
	case len(s.Stopping) > 0:
		return isTrue(ippoolv1.AddressRefusedReason, refusedClaims(s.Index, ns).Message)
	case !stored.PausedByUs(s.Pool) && s.Hold(ns) == nil:
		return isTrue(ippoolv1.PausedExternallyReason, "Someone else paused "+s.Ref.Title()+". Resume it with: "+unpauseCommand(s.Index))
	case s.IsScaledDown():
		return isTrue(ippoolv1.ScaledDownReason, scaledDownMessage(s.Index))
	default:
		return isTrue(ippoolv1.ResumingReason, "Waiting to see the pause leave "+s.Ref.Title()+".")
	}
}

func scaledDownMessage(x *facts.Index) string {
	return "An IPAM provider has been scaled to zero, as for clusterctl upgrade, and without the IPPool manager " + x.Ref.Title() + " could hand out an IP that is taken. " +
		"It resumes by itself once a new manager answers its webhooks, or after two minutes if the old one still does. If the upgrade has failed, run it again."
}

// hasArrived reports whether a move has brought all of the pool, so that only another namespace's hold keeps it on standby.
func hasArrived(s *move.State) bool {
	newest := s.NewestArrival()
	return newest != nil && s.Phase(newest).IsHeld() && s.IsSatisfied(newest) && len(move.MissingInPool(s.Index, newest)) == 0
}

func movingSentence(ns *facts.Namespace) []string {
	if !ns.PausedByClusterctl() {
		return nil
	}
	return []string{fmt.Sprintf("clusterctl has paused Cluster %s. If it is no longer running, see how to go on with: %s", message.List(ns.MovingClusters()), recoverCommand(ns))}
}

func recoverCommand(ns *facts.Namespace) string {
	return "kubectl ippool recover -n " + ns.Name + " --kubeconfig SOURCE --to-kubeconfig TARGET"
}
