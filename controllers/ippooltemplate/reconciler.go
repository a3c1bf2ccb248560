// Package ippooltemplate looks after IPPoolTemplates: their owners, their ledgers, the reservations that follow from those, and their status.
package ippooltemplate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippooltemplates,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippooltemplates/status,verbs=patch
// With OwnerReferencesPermissionEnforcement, only who may delete an object may change its owners.
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippooltemplates,verbs=delete

type reconciler struct {
	Options
	client client.Client
	live   client.Reader
}

// Reconcile looks after one template. The request without a name is for the slice store.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if req.Name == "" {
		return result(r.convertBackups(ctx))
	}
	template := &ippoolv1.IPPoolTemplate{}
	if err := r.client.Get(ctx, req.NamespacedName, template); err != nil || !r.Scope.Covers(template) {
		forgetMetrics(req.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var classes clusterv1.ClusterClassList
	var ippools ippoolv1.IPPoolList
	if err := errors.Join(
		r.client.List(ctx, &classes, client.InNamespace(req.Namespace), client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &ippools, client.MatchingFields{templateIndex: req.String()}, client.UnsafeDisableDeepCopy),
	); err != nil {
		return ctrl.Result{}, err
	}
	written, err := r.writeMetadata(ctx, template, classes.Items)
	if err == nil {
		return result(r.writeStatus(ctx, written, classes.Items, ippools.Items))
	}
	again, err := result(err)
	if err != nil {
		err = errors.Join(err, r.reportFailure(ctx, template, err))
	}
	return again, err
}

func result(err error) (ctrl.Result, error) {
	if errors.Is(err, errNotCached) {
		return ctrl.Result{RequeueAfter: watch.RetryInterval}, nil
	}
	return watch.Result(err)
}

func (r *reconciler) writeMetadata(ctx context.Context, before *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass) (*ippoolv1.IPPoolTemplate, error) {
	after := before.DeepCopy()
	for i := range classes {
		if names, err := topology.PoolTemplates(&classes[i]); err == nil {
			topology.FollowClass(&after.ObjectMeta, &classes[i], slices.Contains(names, after.Name))
		}
	}
	if parsed, invalid := stamp.Parse(after); len(invalid) == 0 && after.Spec.Carve != nil {
		if err := r.keepBooks(ctx, parsed); err != nil {
			return nil, err
		}
	}
	if stored.IsDeleting(before) || equality.Semantic.DeepEqual(before.ObjectMeta, after.ObjectMeta) {
		return before, nil
	}
	if err := r.client.Patch(ctx, after, watch.LockedPatch(before)); err != nil {
		return nil, fmt.Errorf("writing the template's owners and ledger: %w", err)
	}
	return after, nil
}
