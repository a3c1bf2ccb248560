package ippool

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

const (
	// A reconcile visits every claim of its pool. So the events of claims and addresses are gathered for gatherPerClaim
	// for each claim, up to gatherLimit. That keeps the cost of one claim constant. Those that are no step of a move,
	// such as a new claim, wait gatherBase longer.
	gatherBase     = 50 * time.Millisecond
	gatherPerClaim = 200 * time.Microsecond
	gatherLimit    = time.Second
	// countsPriority is below that of pauses and moves, and above that of a resync.
	countsPriority = handler.LowPriority / 2
	// specPriority puts one IPPool's pause ahead of an event that concerns a whole namespace.
	specPriority = 1
)

// pacer puts pauses and moves ahead of counting. It delays no write that a promise depends on
// by more than about gatherLimit, and none at all that follows from a pause.
type pacer struct {
	states *poolStates
}

// soon queues a pool for an event that can be a step of a move. Only a large pool waits noticeably.
func (p *pacer) soon(q queue, ref provider.Ref) {
	enqueue(q, ref, p.gatherTime(ref), 0)
}

// later queues a pool for an event that can wait.
func (p *pacer) later(q queue, ref provider.Ref) {
	enqueue(q, ref, gatherBase+p.gatherTime(ref), countsPriority)
}

// first queues a pool for a change to an IPPool's spec or pause.
func (*pacer) first(q queue, ref provider.Ref) {
	enqueue(q, ref, 0, specPriority)
}

func (p *pacer) gatherTime(ref provider.Ref) time.Duration {
	return min(time.Duration(p.states.claimsOf(ref))*gatherPerClaim, gatherLimit)
}

// enqueue ignores the priority if the PriorityQueue feature gate is off.
func enqueue(q queue, ref provider.Ref, after time.Duration, priority int) {
	if prioritised, ok := q.(priorityqueue.PriorityQueue[provider.Ref]); ok {
		prioritised.AddWithOpts(priorityqueue.AddOpts{After: after, Priority: &priority}, ref)
	} else {
		q.AddAfter(ref, after)
	}
}

// handler queues the pool of an IPPool, a claim or an address.
func (p *pacer) handler(poolOf handler.TypedMapFunc[client.Object, provider.Ref]) handler.TypedEventHandler[client.Object, provider.Ref] {
	return watch.OnChange(func(ctx context.Context, before, after client.Object, q queue) {
		when, objects := p.later, []client.Object{cmp.Or(after, before)}
		switch _, isIPPool := after.(*ippoolv1.IPPool); {
		case after == nil, before == nil && isIPPool:
			when = p.soon
		case before == nil:
		case before.GetUID() != after.GetUID():
			// The watch has missed a deletion, and the new object may be for another pool.
			when, objects = p.soon, append(objects, before)
		case isIPPool && (before.GetGeneration() != after.GetGeneration() || stored.IsPaused(before) != stored.IsPaused(after)):
			when = p.first
		case stored.IsDeleting(after), isIPPool && !onlyStatusDiffers(before, after):
			when = p.soon
		}
		for _, obj := range objects {
			for _, ref := range poolOf(ctx, obj) {
				when(q, ref)
			}
		}
	})
}

func onlyStatusDiffers(a, b metav1.Object) bool {
	before, after := observe.MetaOf(a), observe.MetaOf(b)
	before.ResourceVersion, before.Generation, before.Finalizers = after.ResourceVersion, a.GetGeneration(), a.GetFinalizers()
	after.Generation, after.Finalizers = b.GetGeneration(), b.GetFinalizers()
	return equality.Semantic.DeepEqual(before, after)
}
