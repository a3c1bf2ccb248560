package plan

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
)

// paused returns the Paused condition: true only for a pause that has been read from the concrete pool.
func (d *decision) paused(s *space) metav1.Condition {
	switch {
	case d.Pool == nil:
		return isFalse(ippoolv1.NotPausedReason)
	case !isPaused(d.Pool) && d.pause:
		return isFalse(ippoolv1.PausingReason, "Waiting to see the pause on "+d.poolName()+".")
	case !isPaused(d.Pool):
		return isFalse(ippoolv1.NotPausedReason)
	}
	c := d.whyPaused(s)
	if d.Pool.IgnoresPause != "" {
		c.Message += " The pause has no effect: " + d.Pool.IgnoresPause + "."
	}
	return c
}

// IsHold reports whether a reason of the Paused condition means that a move holds the pool.
func IsHold(reason string) bool {
	return slices.Contains([]string{
		ippoolv1.LedgerUnreadableReason, ippoolv1.ArrivingReason, ippoolv1.StandbyReason, ippoolv1.MovingOutReason, ippoolv1.MoveInterruptedReason,
	}, reason)
}

func (d *decision) whyPaused(s *space) metav1.Condition {
	var missing, ifNoMove []string
	if h := d.next.holdOf(s.name); h != nil && !h.Ending {
		missing = d.missingOfNamespace(h)
		// Once clusterctl has been seen, what is missing is on the target, and the way out would hand its IPs out again.
		if h.SpecOnly {
			ifNoMove = []string{"Only if no move has taken place, end the hold with: " + d.unpauseCommand()}
		}
		if d.takesOver(s) {
			missing = append(missing, d.missingOfPool(d.newestArrival())...)
		}
	}
	wayOut := "If no other management cluster allocates from this range and nothing more is to come, end the hold with: " + d.unpauseCommand()

	switch {
	case s.record.state == unreadable && len(missing) > 0:
		return isTrue(ippoolv1.LedgerUnreadableReason, append(missing, "Copy the annotation "+ippoolv1.LedgerAnnotation+" from the source or a backup again.", wayOut)...)
	case s.record.state == copied && (len(missing) > 0 || s.moving()):
		sentences := slices.Concat([]string{"The pool is arriving."}, missing, s.movingSentence())
		if len(s.movingClusters()) > 0 {
			sentences = append(sentences, "If the source no longer has these Clusters, unset spec.paused on them here.")
		}
		if len(missing) > 0 && len(s.lostAddresses()) > 0 && d.Kind.AddressesAreTheRecord {
			sentences = append(sentences, "A claim whose IPAddress does not come gets the same IP again once the hold has ended.")
		}
		if len(missing) > 0 {
			sentences = append(sentences, wayOut)
		}
		return isTrue(ippoolv1.ArrivingReason, sentences...)
	case d.next.Standby && !d.takesOver(s):
		return isTrue(ippoolv1.StandbyReason,
			d.poolName()+" is a copy or has moved away, so another management cluster may allocate from it.",
			"It serves once its IPPool and addresses are moved here.", wayOut)
	case s.moving() && d.isBlocked(s):
		return isTrue(ippoolv1.MovingOutReason, d.blockedSentences(s)...)
	case s.moving():
		return isTrue(ippoolv1.MovingOutReason, append([]string{"The pool is held for a move."}, s.movingSentence()...)...)
	case s.pausedBySpec():
		return isTrue(ippoolv1.PausedBySpecReason, "IPPool "+s.ippool.Name+" has spec.paused or the cluster.x-k8s.io/paused annotation. Remove it to resume.")
	case len(missing) > 0:
		return isTrue(ippoolv1.MoveInterruptedReason, slices.Concat([]string{"A move stopped halfway."}, missing, []string{"Run clusterctl move again to finish it."}, ifNoMove)...)
	case d.pausedByCluster(s):
		return isTrue(ippoolv1.PausedByClusterReason, "Cluster "+s.ippool.Spec.ClusterName+" is paused. Unpause it to resume.")
	case slices.ContainsFunc(d.next.Holds, func(h hold) bool { return h.Namespace != s.name && !h.Ending && !d.satisfied(&h) }):
		return isTrue(ippoolv1.HeldByOtherNamespaceReason,
			"Another namespace has paused "+d.poolName()+" or is moving it. Its IPPool says what it waits for.",
			"If that is gone, the namespace still has claims that its move left behind.", wayOut)
	case !pausedByUs(d.Pool) && d.next.holdOf(s.name) == nil:
		return isTrue(ippoolv1.PausedExternallyReason, "Someone else paused "+d.poolName()+". Resume it with: "+d.unpauseCommand())
	default:
		return isTrue(ippoolv1.ResumingReason, "Waiting to see the pause leave "+d.poolName()+".")
	}
}

func (s *space) movingSentence() []string {
	if !s.announced() {
		return nil
	}
	return []string{fmt.Sprintf("clusterctl has paused Cluster %s. If it is no longer running, unset spec.paused on the source's Clusters, unpause their ClusterClasses, and move again.", prose.List(s.movingClusters()))}
}
