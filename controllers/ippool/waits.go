package ippool

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// How long a claim waits before it gets an event. A burst of claims makes for waits that are no news.
const (
	explainedWait   = 3 * time.Second
	unexplainedWait = 2 * time.Minute
)

// announce records an event on each claim that has waited for long enough, once for each reason.
// It returns the time until the next is due, or zero.
func (r *reconciler) announce(now time.Time, waits []facts.Wait, state *poolState) (next time.Duration) {
	before, reasons := state.lastReasons, map[types.UID]string{}
	for _, w := range waits {
		// clusterctl parts every claim from its address for a while, on both sides.
		if w.Moving {
			continue
		}
		patience := explainedWait
		if w.Unexplained {
			patience = unexplainedWait
		}
		if left := w.Claim.CreationTimestamp.Add(patience).Sub(now); left > 0 {
			next = min(cmp.Or(next, left), left)
			continue
		}
		// When a cause goes away, the provider needs a moment. That is no reason for another event.
		if last, ok := before[w.Claim.UID]; ok && w.Unexplained {
			w.Why = last
		}
		if reasons[w.Claim.UID] = w.Why; before[w.Claim.UID] != w.Why {
			// The recorder folds events into one unless they differ in more than their text.
			r.recorder.Eventf(identify(w.Claim, w.Claim.Native, provider.ClaimKind), nil, corev1.EventTypeWarning,
				ippoolv1.WaitingForAddressReason, w.Cause, "%s", message.Note(w.Why))
		}
	}
	state.lastReasons = reasons
	return next
}
