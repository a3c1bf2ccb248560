// Package ippool is the one generic controller: observe, decide, apply.
//
// Its unit of work is the concrete pool, not the IPPool. A cluster-scoped pool has an IPPool in each of several
// namespaces, and clusterctl deletes an IPPool while the pool still needs looking after.
package ippool

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io,resources=ipaddresses,verbs=delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options configure the controller.
type Options struct {
	// Catalog says which kinds are pools.
	Catalog *provider.Catalog
	// Namespace, if set, is the only one that the manager's cache covers.
	Namespace string
	// WatchFilter, if set, leaves out the pools whose IPPools all lack that value in Cluster API's watch label.
	WatchFilter string
	// Concurrency is the number of pools that are reconciled at once.
	Concurrency int
}

type reconciler struct {
	Options
	client   client.Client
	live     client.Reader
	dynamic  dynamic.Interface
	recorder events.EventRecorder
	pools    *poolWatches
	owners   *ownerWalker
	written  writeLog
	// clusterScoped has the plan.Ref of each cluster-scoped pool, since any Cluster may concern it.
	clusterScoped sync.Map
}

// Reconcile takes one concrete pool one step further.
func (r *reconciler) Reconcile(ctx context.Context, ref plan.Ref) (ctrl.Result, error) {
	o, err := r.observe(ctx, ref, fromCache)
	if err != nil {
		return ctrl.Result{}, err
	}
	if o == nil {
		r.written.forget(ref)
		return ctrl.Result{}, nil
	}
	if r.written.isAheadOf(o.Facts) {
		// The event for our own write is on its way.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}

	p := plan.Decide(o.Facts)
	if p.Irreversible {
		if o, err = r.observe(ctx, ref, fromServer); err != nil || o == nil {
			return ctrl.Result{}, err
		}
		p = plan.Decide(o.Facts)
	}

	if err := r.apply(ctx, o, p); err != nil {
		return ctrl.Result{}, err
	}
	if o.recheck && (p.After == 0 || p.After > recheckInterval) {
		p.After = recheckInterval
	}
	return ctrl.Result{RequeueAfter: p.After}, nil
}
