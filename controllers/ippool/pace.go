package ippool

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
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
	add := func(ctx context.Context, obj client.Object, when func(queue, provider.Ref), q queue) {
		for _, ref := range poolOf(ctx, obj) {
			when(q, ref)
		}
	}
	return handler.TypedFuncs[client.Object, provider.Ref]{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			when := p.later
			if _, isIPPool := e.Object.(*ippoolv1.IPPool); isIPPool {
				when = p.soon
			}
			add(ctx, e.Object, when, q)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld, e.ObjectNew
			switch _, isIPPool := after.(*ippoolv1.IPPool); {
			case before.GetUID() != after.GetUID():
				// The watch has missed a deletion, and the new object may be for another pool.
				add(ctx, before, p.soon, q)
				add(ctx, after, p.soon, q)
			case isIPPool && (before.GetGeneration() != after.GetGeneration() || stored.IsPaused(before) != stored.IsPaused(after)):
				add(ctx, after, p.first, q)
			case stored.IsDeleting(after), isIPPool && !onlyStatusDiffers(before, after):
				add(ctx, after, p.soon, q)
			default:
				add(ctx, after, p.later, q)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, e.Object, p.soon, q) },
	}
}

func onlyStatusDiffers(a, b metav1.Object) bool {
	before, after := observe.MetaOf(a), observe.MetaOf(b)
	before.ResourceVersion, before.Generation, before.Finalizers = after.ResourceVersion, a.GetGeneration(), a.GetFinalizers()
	after.Generation, after.Finalizers = b.GetGeneration(), b.GetFinalizers()
	return equality.Semantic.DeepEqual(before, after)
}
