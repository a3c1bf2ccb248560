package ippool

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

const (
	// A reconcile visits every claim of its pool. So events that only change counts are gathered for gatherBase,
	// and for gatherPerClaim longer for each claim, up to gatherLimit. That keeps the cost of one claim constant.
	gatherBase     = 50 * time.Millisecond
	gatherPerClaim = 50 * time.Microsecond
	gatherLimit    = 500 * time.Millisecond
	// Likewise for the least time between two writes of a status that change nothing but counts.
	countsBase     = time.Second
	countsPerClaim = 50 * time.Millisecond
	countsLimit    = 10 * time.Second
	// countsPriority is below that of pauses and moves, and above that of a resync.
	countsPriority = handler.LowPriority / 2
	// specPriority puts one IPPool's pause ahead of an event that concerns a whole namespace.
	specPriority = 1
)

// pacer puts pauses and moves ahead of counting. It delays no write that a promise depends on
// by more than gatherLimit, and none at all that follows from a deletion or a pause.
type pacer struct {
	queue atomic.Pointer[queue]
	// paces has the *pace of each plan.Ref.
	paces sync.Map
}

type pace struct {
	claims atomic.Int64
	// The rest belongs to the pool's reconcile.
	countsWritten map[string]time.Time
	recall        plan.Recall
	// backfillTurn is when the pool may next write records for old claims, or zero if it has not asked.
	backfillTurn time.Time
}

func (p *pacer) of(ref plan.Ref) *pace {
	stored, ok := p.paces.Load(ref)
	if !ok {
		stored, _ = p.paces.LoadOrStore(ref, &pace{countsWritten: map[string]time.Time{}})
	}
	return stored.(*pace)
}

// later queues a pool for an event that can wait.
func (p *pacer) later(q queue, ref plan.Ref) {
	delay := gatherBase
	if stored, ok := p.paces.Load(ref); ok {
		delay = min(delay+time.Duration(stored.(*pace).claims.Load())*gatherPerClaim, gatherLimit)
	}
	enqueue(q, ref, delay, countsPriority)
}

// enqueue ignores the priority if the PriorityQueue feature gate is off.
func enqueue(q queue, ref plan.Ref, after time.Duration, priority int) {
	if prioritised, ok := q.(priorityqueue.PriorityQueue[plan.Ref]); ok {
		prioritised.AddWithOpts(priorityqueue.AddOpts{After: after, Priority: &priority}, ref)
	} else {
		q.AddAfter(ref, after)
	}
}

// handler queues the pool of an IPPool, a claim or an address: at once, or later if only counts can have changed.
func (p *pacer) handler(poolOf handler.TypedMapFunc[client.Object, plan.Ref]) handler.TypedEventHandler[client.Object, plan.Ref] {
	add := func(ctx context.Context, obj client.Object, urgent bool, q queue) {
		for _, ref := range poolOf(ctx, obj) {
			if urgent {
				q.Add(ref)
			} else {
				p.later(q, ref)
			}
		}
	}
	return handler.TypedFuncs[client.Object, plan.Ref]{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			_, isIPPool := e.Object.(*ippoolv1.IPPool)
			add(ctx, e.Object, isIPPool, q)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			_, isIPPool := e.ObjectNew.(*ippoolv1.IPPool)
			if isIPPool && e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() {
				for _, ref := range poolOf(ctx, e.ObjectNew) {
					enqueue(q, ref, 0, specPriority)
				}
				return
			}
			add(ctx, e.ObjectNew, e.ObjectNew.GetDeletionTimestamp() != nil || isIPPool && !onlyStatusDiffers(e.ObjectOld, e.ObjectNew), q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, e.Object, true, q) },
	}
}

func onlyStatusDiffers(a, b metav1.Object) bool {
	before, after := metaOf(a), metaOf(b)
	before.ResourceVersion, before.Generation, before.Finalizers = after.ResourceVersion, a.GetGeneration(), a.GetFinalizers()
	after.Generation, after.Finalizers = b.GetGeneration(), b.GetFinalizers()
	return equality.Semantic.DeepEqual(before, after)
}

// statusWait returns how long the write of a status is to be put off, or zero.
func (p *pacer) statusWait(o *observation, decided plan.Plan, step plan.IPPoolEdit) time.Duration {
	before, after := step.IPPool.Status, step.Status
	if equality.Semantic.DeepEqual(before, after) {
		return 0
	}
	// The next step follows at once, and would only replace this status.
	if !decided.Pool.IsEmpty() {
		return time.Second
	}
	// While other pools wait to be paused or let through, a hold's steps come before the reports on them.
	q, paused := p.queue.Load(), o.Pool != nil && metav1.HasAnnotation(o.Pool.ObjectMeta, clusterv1.PausedAnnotation)
	if paused && (!step.Edit.IsEmpty() || decided.After > 0) && q != nil && (*q).Len() > 0 {
		return time.Second
	}
	var interval time.Duration
	switch before.Addresses, before.Claims = after.Addresses, after.Claims; {
	case equality.Semantic.DeepEqual(before, after):
		interval = min(countsBase+time.Duration(len(o.Claims))*countsPerClaim, countsLimit)
	case paused && slices.EqualFunc(before.Conditions, after.Conditions, sameButForMessage):
		// The messages of a hold count what has arrived.
		interval = countsBase
	default:
		return 0
	}
	written := p.of(o.Ref).countsWritten
	if wait := written[step.IPPool.Namespace].Add(interval).Sub(o.Now); wait > 0 {
		return wait
	}
	written[step.IPPool.Namespace] = o.Now
	return 0
}

func sameButForMessage(a, b metav1.Condition) bool {
	return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.ObservedGeneration == b.ObservedGeneration
}
