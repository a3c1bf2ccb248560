// Package cluster gives each Cluster the pools and ranges of its IPPoolTemplates, and the addresses of its IPAddressClaimTemplates: read, decide, apply.
package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusterclasses;ippooltemplates;ipaddressclaimtemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;clusters/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools,verbs=create
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipslices,verbs=create;patch;delete
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=create
// With OwnerReferencesPermissionEnforcement, only who may delete an object may change its owners.
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=delete
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools,verbs=delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// pollInterval is for a Cluster that waits for an object of a kind that is not watched.
const pollInterval = time.Second

type reconciler struct {
	Options
	client    client.Client
	live      client.Reader
	recorder  events.EventRecorder
	claimants claimants
	// withoutRoom has the ctrl.Request of each Cluster that found no room for a slice.
	withoutRoom sync.Map
}

// Reconcile takes one Cluster's pools and addresses one step further.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	r.withoutRoom.Delete(req)
	cluster := &clusterv1.Cluster{}
	if err := r.Cache.Get(ctx, req.NamespacedName, cluster); err != nil || !r.Scope.Covers(cluster) {
		r.claimants.forget(req.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	f, err := r.read(ctx, cluster)
	if err != nil {
		return ctrl.Result{}, err
	}

	p := plan.Decide(f)

	failures := r.apply(ctx, cluster, p.Steps)
	if slices.ContainsFunc(failures, watch.IsOutdated) {
		return ctrl.Result{RequeueAfter: watch.RetryInterval}, nil
	}
	if !p.Unread {
		failures = append(failures, r.recordStamped(ctx, cluster, p.Stamped), r.writeCondition(ctx, cluster, p.Condition()))
	}
	if ready := p.Condition(); p.Fills {
		r.claimants.note(req.NamespacedName, ready != nil && ready.Status != metav1.ConditionTrue)
	} else {
		r.claimants.forget(req.NamespacedName)
	}
	if err := errors.Join(failures...); err != nil || !p.Poll {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: pollInterval}, nil
}
