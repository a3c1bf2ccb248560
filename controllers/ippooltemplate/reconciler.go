// Package ippooltemplate looks after IPPoolTemplates: their owners, their reservations and their status.
package ippooltemplate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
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

// Reconcile looks after one template, or after the IPPools of one that is gone.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var ippools ippoolv1.IPPoolList
	if err := r.client.List(ctx, &ippools, client.MatchingFields{templateIndex: req.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	template := &ippoolv1.IPPoolTemplate{}
	err := r.client.Get(ctx, req.NamespacedName, template)
	switch {
	case apierrors.IsNotFound(err):
		forgetMetrics(req.NamespacedName)
		if err := r.freeInBackup(ctx, req.NamespacedName, ippools.Items); err != nil {
			return watch.Result(err)
		}
		return r.removeFinalizers(ctx, ippools.Items)
	case err != nil:
		return ctrl.Result{}, err
	case !r.Scope.Covers(template):
		forgetMetrics(req.NamespacedName)
		// The template may have left the scope after it stamped them, and no other manager may have taken it on.
		if !slices.ContainsFunc(ippools.Items, func(ippool ippoolv1.IPPool) bool { return awaitsUs(&ippool) && r.Scope.Covers(&ippool) }) {
			return ctrl.Result{}, nil
		}
	}

	var classes clusterv1.ClusterClassList
	if err := r.client.List(ctx, &classes, client.InNamespace(req.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	written, err := r.writeMetadata(ctx, template, classes.Items, ippools.Items)
	if err != nil {
		result, err := watch.Result(err)
		if err != nil {
			err = errors.Join(err, r.reportFailure(ctx, template, err))
		}
		return result, err
	}
	template = written
	result, err := r.removeFinalizers(ctx, ippools.Items)
	if !r.Scope.Covers(template) {
		return result, err
	}
	err = errors.Join(err, r.writeStatus(ctx, template, classes.Items, ippools.Items))
	if err != nil {
		return watch.Result(err)
	}
	return result, nil
}

func (r *reconciler) writeMetadata(ctx context.Context, before *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) (*ippoolv1.IPPoolTemplate, error) {
	after := before.DeepCopy()
	for i := range classes {
		follow(after, &classes[i])
	}
	write := func() error {
		if !before.DeletionTimestamp.IsZero() || equality.Semantic.DeepEqual(before.ObjectMeta, after.ObjectMeta) {
			after = before
			return nil
		}
		if err := r.client.Patch(ctx, after, watch.LockedPatch(before)); err != nil {
			return fmt.Errorf("writing the template's owners and reservations: %w", err)
		}
		return nil
	}
	parsed, invalid := stamp.Parse(after)
	if len(invalid) > 0 || after.Spec.Carve == nil {
		err := write()
		return after, err
	}
	err := r.reserve(ctx, parsed, ippools, write)
	return after, err
}

// follow makes a class an owner of the template for as long as it names it, so that the two move together.
func follow(template *ippoolv1.IPPoolTemplate, class *clusterv1.ClusterClass) {
	names, err := topology.PoolTemplates(class)
	if err != nil || annotations.HasPaused(class) || !class.DeletionTimestamp.IsZero() {
		return
	}
	isClass := func(o metav1.OwnerReference) bool {
		return o.Kind == clusterv1.ClusterClassKind && o.Name == class.Name
	}
	named := slices.Contains(names, template.Name)
	template.OwnerReferences = slices.DeleteFunc(template.OwnerReferences, func(o metav1.OwnerReference) bool {
		return isClass(o) && (!named || o.UID != class.UID)
	})
	if named && !slices.ContainsFunc(template.OwnerReferences, isClass) {
		template.OwnerReferences = append(template.OwnerReferences, metav1.OwnerReference{
			APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterClassKind, Name: class.Name, UID: class.UID,
		})
	}
}

func awaitsUs(ippool *ippoolv1.IPPool) bool {
	return !ippool.DeletionTimestamp.IsZero() && controllerutil.ContainsFinalizer(ippool, ippoolv1.SliceFinalizer)
}

// removeFinalizers takes the finalizer off the deleted IPPools, whose slices the template has accounted for.
func (r *reconciler) removeFinalizers(ctx context.Context, ippools []ippoolv1.IPPool) (result ctrl.Result, err error) {
	for i := range ippools {
		ippool := &ippools[i]
		if !awaitsUs(ippool) {
			continue
		}
		if stored.AnnotatedForMove(ippool) && time.Since(ippool.DeletionTimestamp.Time) < move.ClusterctlGrace {
			result.RequeueAfter = move.ClusterctlGrace
			continue
		}
		after := ippool.DeepCopy()
		controllerutil.RemoveFinalizer(after, ippoolv1.SliceFinalizer)
		if err := r.client.Patch(ctx, after, watch.LockedPatch(ippool)); client.IgnoreNotFound(err) != nil {
			return watch.Result(err)
		}
	}
	return result, nil
}
