// Package ippool is the one generic controller: observe, decide, apply.
//
// Its unit of work is the concrete pool, not the IPPool. A cluster-scoped pool has an IPPool in each of several
// namespaces, and clusterctl deletes an IPPool while the pool still needs looking after.
package ippool

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// cacheLag is the wait for the caches to show a write.
const cacheLag = 50 * time.Millisecond

type reconciler struct {
	*observe.Observer
	pools    *provider.Pools
	client   client.Client
	caches   observe.Caches
	live     client.Reader
	lists    observe.SharedLists
	recorder events.EventRecorder
	history  history
	states   *poolStates
	pacer    *pacer
}

// Reconcile takes one concrete pool one step further.
func (r *reconciler) Reconcile(ctx context.Context, ref provider.Ref) (ctrl.Result, error) {
	state := r.states.of(ref)
	state.attention.Store(&plan.Attention{})
	o, err := r.observe(ctx, ref, false)
	if err != nil || o == nil {
		return ctrl.Result{}, err
	}
	if state.isAheadOf(o.Facts) {
		// The event for our own write is on its way.
		return ctrl.Result{RequeueAfter: cacheLag}, nil
	}

	p := plan.Decide(o.Facts)
	if p.Irreversible {
		if o, err = r.observe(ctx, ref, true); err != nil || o == nil {
			return ctrl.Result{}, err
		}
		p = plan.Decide(o.Facts)
	}

	state.claims.Store(int64(len(o.Claims)))
	readings := readingsOf(p)
	defer state.readings.Store(&readings)
	if err := r.apply(ctx, o, p, state, readings); err != nil {
		return ctrl.Result{}, err
	}
	if state.attention.Store(new(p.Attention)); o.IsUnwrapped() {
		state.attention.Store(nil)
	}
	result := util.LowestNonZeroResult(ctrl.Result{RequeueAfter: p.After}, ctrl.Result{RequeueAfter: r.announce(o.Now, p.Waits, state)})
	if o.Recheck {
		result = util.LowestNonZeroResult(result, ctrl.Result{RequeueAfter: observe.RecheckInterval})
	}
	// A pool keeps the priority that it was queued with, unless it is given another.
	result.Priority = new(0)
	return result, nil
}

// observe gathers the facts about a pool, from the API server if they must be fresh.
// It returns nil if the pool is none of this manager's business.
func (r *reconciler) observe(ctx context.Context, ref provider.Ref, fresh bool) (*observe.Observation, error) {
	var from observe.Store = r.caches
	if fresh {
		from = observe.Server{Pools: r.pools, Reader: r.live, Lists: &r.lists, Stranded: r.caches}
	}
	o, err := r.ReadPool(ctx, from, ref)
	if err != nil {
		return nil, err
	}
	if !o.IsOurs() {
		// A pool whose IPPools are outside every scope is still paused for a scale-down, as one without any is.
		o.IPPools = nil
	}
	if !o.IsOurs() {
		r.states.forget(ref)
		r.Forget(ref)
		return nil, nil
	}
	if o.Pool != nil && metav1.HasLabel(o.Pool.ObjectMeta, ippoolv1.ScaledDownLabel) && !o.ExpectsStop() {
		o.GuardIsAway = !r.reachesWebhooks(ctx)
		o.Recheck = o.Recheck || o.GuardIsAway
	}
	if err := cmp.Or(o.FindFirst(ctx, r.caches), r.FindAtRisk(ctx, r.caches, o)); err != nil {
		return nil, err
	}
	return o, r.ReadUsers(ctx, from, o)
}

// reachesWebhooks reports whether the API server calls the webhook configuration that has the guard. A new manager leads
// before its pod is ready, and clusterctl creates the configuration last. The proof is a dry run that a webhook annotates.
func (r *reconciler) reachesWebhooks(ctx context.Context) bool {
	probe := &ippoolv1.IPReservation{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}, Spec: ippoolv1.IPReservationSpec{Addresses: []string{"192.0.2.1"}}}
	if err := r.client.Create(ctx, probe, client.DryRunAll, client.FieldOwner("ippool-probe")); err != nil {
		ctrl.LoggerFrom(ctx).Info("Keeping the pool paused until the API server reaches the webhooks", "cause", err.Error())
	}
	return metav1.HasAnnotation(probe.ObjectMeta, ippoolv1.CIDRsAnnotation)
}
