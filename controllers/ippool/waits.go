package ippool

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// How long a claim waits before it gets an event. A burst of claims makes for waits that are no news.
const (
	explainedWait   = 3 * time.Second
	unexplainedWait = 2 * time.Minute
)

// waitLog has, for each plan.Ref, the told of its claims that wait.
type waitLog struct{ sync.Map }

// told is the last reason that each claim was given.
type told map[types.UID]string

// waitsOf returns the waiting claims of a pool that has an IPPool.
func waitsOf(o *observation, p plan.Plan) []plan.Wait {
	someWait := slices.ContainsFunc(p.IPPools, func(e plan.IPPoolEdit) bool { return *e.Status.Claims.Pending > 0 })
	if !someWait && (!o.Kind.ClusterScoped || len(o.IPPools) == 0) {
		return nil
	}
	return plan.Waits(o.Facts)
}

// announce records an event on each claim that has waited for long enough, once for each reason.
// It returns the time until the next is due, or zero.
func (r *reconciler) announce(o *observation, waits []plan.Wait) (next time.Duration) {
	stored, _ := r.waits.LoadAndDelete(o.Ref)
	before, _ := stored.(told)
	now := told{}
	for _, w := range waits {
		// clusterctl parts every claim from its address for a while, on both sides.
		if w.Moving {
			continue
		}
		patience := explainedWait
		if w.Unexplained {
			patience = unexplainedWait
		}
		if left := w.Claim.CreationTimestamp.Add(patience).Sub(o.Now); left > 0 {
			next = sooner(next, left)
			continue
		}
		// When a cause goes away, the provider needs a moment. That is no reason for another event.
		if last, ok := before[w.Claim.UID]; ok && w.Unexplained {
			w.Why = last
		}
		if now[w.Claim.UID] = w.Why; before[w.Claim.UID] != w.Why {
			// The recorder folds events into one unless they differ in more than their text.
			r.recorder.Eventf(identify(w.Claim, w.Claim.Native, observe.ClaimKind), nil, corev1.EventTypeWarning,
				ippoolv1.WaitingForAddressReason, w.Cause, "%s", prose.Note(w.Why))
		}
	}
	if len(now) > 0 {
		r.waits.Store(o.Ref, now)
	}
	return next
}
