// Package ippool is the one generic controller: observe, decide, apply.
//
// Its unit of work is the concrete pool, not the IPPool. A cluster-scoped pool has an IPPool in each of several
// namespaces, and clusterctl deletes an IPPool while the pool still needs looking after.
package ippool

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io,resources=ipaddresses,verbs=create;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// cacheLag is the wait for the caches to show a write.
const cacheLag = 50 * time.Millisecond

type reconciler struct {
	observer
	pools  *provider.Pools
	client client.Client
	caches caches
	// unscoped is nil without --namespace.
	unscoped func() (client.Reader, error)
	live     client.Reader
	recorder events.EventRecorder
	written  writeLog
	waits    waitLog
	gauges   *gauges
	pacer    pacer
	roster   roster
	backfill *backfill
	listings *listings
	// namespace is the manager's own.
	namespace   string
	keepsSlices bool
}

// Reconcile takes one concrete pool one step further.
func (r *reconciler) Reconcile(ctx context.Context, ref plan.Ref) (ctrl.Result, error) {
	r.roster.put(ref, plan.Attention{})
	o, err := r.observe(ctx, ref, false)
	if err != nil || o == nil {
		return ctrl.Result{}, err
	}
	if r.written.isAheadOf(o.Facts) {
		// The event for our own write is on its way.
		return ctrl.Result{RequeueAfter: cacheLag}, nil
	}

	p := plan.Decide(o.Facts)
	if wait := r.listings.wait(ref, p.FreezesAsOf); wait > 0 {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	if p.Irreversible || !p.FreezesAsOf.IsZero() && !r.listings.confirm(ctx, o, p.FreezesAsOf) {
		if o, err = r.observe(ctx, ref, true); err != nil || o == nil {
			return ctrl.Result{}, err
		}
		p = plan.Decide(o.Facts)
	}

	pace := r.pacer.of(ref)
	pace.claims.Store(int64(len(o.Claims)))
	pace.recall = p.Recall
	r.backfill.pace(o, &p, pace)
	waits := waitsOf(o, p)
	r.gauges.set(ref, p, waits)
	if err := r.apply(ctx, o, p); err != nil {
		return ctrl.Result{}, err
	}
	if o.isBare() {
		r.roster.forget(ref)
	} else {
		r.roster.put(ref, p.Attention)
	}
	after := sooner(sooner(p.After, o.statusDue), r.announce(o, waits))
	if o.recheck {
		after = sooner(after, recheckInterval)
	}
	// A pool keeps the priority that it was queued with, unless it is given another.
	return ctrl.Result{RequeueAfter: after, Priority: new(0)}, nil
}

// observe gathers the facts about a pool, from the API server if they must be fresh.
// It returns nil if the pool is none of this manager's business.
func (r *reconciler) observe(ctx context.Context, ref plan.Ref, fresh bool) (*observation, error) {
	// With --namespace, the caches have the claims and addresses of that namespace only.
	cached := r.Scope.Namespace == "" || r.Scope.Namespace == ref.Namespace
	live := server{pools: r.pools, reader: r.live}
	if cached {
		live.stranded = r.caches
	}
	var from store = r.caches
	if fresh {
		from = live
	}

	o, err := r.glance(ctx, from, ref)
	if err != nil {
		return nil, err
	}
	if o.KeepsSlices = r.keepsSlices; !o.IsOurs() {
		r.forget(ref)
		return nil, nil
	}
	o.Recall = new(r.pacer.of(ref).recall)
	switch {
	case cached, fresh:
	case o.Kind.ClusterScoped, o.Pool != nil && metav1.HasAnnotation(o.Pool.ObjectMeta, clusterv1.PausedAnnotation):
		// Other namespaces use this pool, or a hold waits for what comes and goes there.
		all := r.caches
		if all.users, err = r.unscoped(); err != nil {
			return nil, err
		}
		from = all
	default:
		from = live
	}
	return o, r.complete(ctx, from, o)
}

func (r *reconciler) forget(ref plan.Ref) {
	r.roster.forget(ref)
	r.written.forget(ref)
	r.waits.Delete(ref)
	r.pacer.paces.Delete(ref)
	r.gauges.forget(ref)
	r.derived.dropNeighbours(ref)
}

// sooner returns the shorter of two waits, of which zero stands for never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
