package recovery

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

// StillPaused returns the Paused conditions that are true in a namespace, by IPPool. settled is false while
// the manager has yet to see the facts, or is about to change them.
func StillPaused(pools []facts.Facts, namespace string) (paused map[string]metav1.Condition, settled bool) {
	passing := []string{ippoolv1.PausingReason, ippoolv1.ResumingReason, ippoolv1.MovingOutReason}
	paused = map[string]metav1.Condition{}
	for _, f := range pools {
		for _, e := range plan.Decide(f).IPPools {
			shown, right := meta.FindStatusCondition(e.IPPool.Status.Conditions, ippoolv1.PausedCondition), meta.FindStatusCondition(e.Status.Conditions, ippoolv1.PausedCondition)
			switch {
			case e.IPPool.Namespace != namespace:
			case shown == nil || shown.Reason != right.Reason || slices.Contains(passing, right.Reason):
				return nil, false
			case right.Status == metav1.ConditionTrue:
				paused[e.IPPool.Name] = *right
			}
		}
	}
	return paused, true
}
