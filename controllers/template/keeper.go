package template

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

// keeper looks after templates.
//
// A template reserves every slice that it has carved, and gives one up only when it sees the IPPool deleted along with
// its Cluster. So the reservation of a slice that leaves by a move stays, and travels with a copy of the template.
type keeper struct {
	*shared
	live client.Reader
	// surveyed is when each template's status was last worked out. The keeper has one worker.
	surveyed map[client.ObjectKey]time.Time
}

// A status takes a look at every pool. So it is renewed at most once in statusPerPool for each of the template's pools,
// up to statusLimit, unless the spec has changed.
const (
	statusPerPool = 2 * time.Millisecond
	statusLimit   = 10 * time.Second
)

// Reconcile looks after one template, or after the IPPools of one that is gone.
func (r *keeper) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var ippools ippoolv1.IPPoolList
	if err := r.client.List(ctx, &ippools, client.MatchingFields{templateIndex: req.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	template := &ippoolv1.IPPoolTemplate{}
	err := r.client.Get(ctx, req.NamespacedName, template)
	switch {
	case apierrors.IsNotFound(err):
		r.forget(req.NamespacedName)
		return r.letGo(ctx, ippools.Items)
	case err != nil:
		return ctrl.Result{}, err
	case !r.Scope.Covers(template):
		r.forget(req.NamespacedName)
		return ctrl.Result{}, nil
	}

	var classes clusterv1.ClusterClassList
	if err := r.client.List(ctx, &classes, client.InNamespace(req.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	if template, err = r.writeMetadata(ctx, template, classes.Items, ippools.Items); err != nil {
		return retried(err)
	}
	result, err := r.letGo(ctx, ippools.Items)
	wait := min(time.Duration(len(ippools.Items))*statusPerPool, statusLimit) - time.Since(r.surveyed[req.NamespacedName])
	if wait <= 0 || template.Status.ObservedGeneration != template.Generation {
		err = errors.Join(err, r.writeStatus(ctx, template, classes.Items, ippools.Items))
		r.surveyed[req.NamespacedName] = time.Now()
	} else {
		result = util.LowestNonZeroResult(result, ctrl.Result{RequeueAfter: wait})
	}
	if err != nil {
		return retried(err)
	}
	return result, nil
}

func (r *keeper) forget(template client.ObjectKey) {
	delete(r.surveyed, template)
	forgetMetrics(template)
}

func retried(err error) (ctrl.Result, error) {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	}
	return ctrl.Result{}, err
}

func (r *keeper) writeMetadata(ctx context.Context, before *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) (*ippoolv1.IPPoolTemplate, error) {
	after := before.DeepCopy()
	for i := range classes {
		follow(after, &classes[i])
	}
	if err := r.reserve(ctx, after, ippools); err != nil {
		return nil, err
	}
	if !before.DeletionTimestamp.IsZero() || equality.Semantic.DeepEqual(before.ObjectMeta, after.ObjectMeta) {
		return before, nil
	}
	if err := r.client.Patch(ctx, after, lockedPatch(before)); err != nil {
		return nil, fmt.Errorf("writing the template's owners and reservations: %w", err)
	}
	return after, nil
}

// follow makes a class an owner of the template for as long as it names it, so that the two move together.
func follow(template *ippoolv1.IPPoolTemplate, class *clusterv1.ClusterClass) {
	names, err := stamp.TemplatesOf(class)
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

// reserve brings the reserved annotation up to date.
func (r *keeper) reserve(ctx context.Context, template *ippoolv1.IPPoolTemplate, ippools []ippoolv1.IPPool) error {
	parsed, invalid := stamp.Parse(template)
	if len(invalid) > 0 || template.Spec.Carve == nil {
		return nil
	}
	var kept, freed iprange.Set
	allowed := map[string]bool{}
	for i := range ippools {
		ippool := &ippools[i]
		if _, known := allowed[ippool.Namespace]; !known {
			var err error
			if allowed[ippool.Namespace], err = r.allows(ctx, template, ippool.Namespace); err != nil {
				return err
			}
		}
		if !allowed[ippool.Namespace] {
			continue
		}
		switch ended, err := r.endsWithCluster(ctx, ippool); {
		case err != nil:
			return err
		case ended:
			freed = append(freed, sliceOf(ippool)...)
		case ippool.DeletionTimestamp.IsZero() || controllerutil.ContainsFinalizer(ippool, ippoolv1.SliceFinalizer):
			kept = append(kept, sliceOf(ippool)...)
		}
	}
	next := parsed.Reserved.Without(iprange.Of(freed...)).Union(iprange.Of(kept...).Intersect(parsed.From))
	if len(next) == 0 {
		delete(template.Annotations, ippoolv1.ReservedAnnotation)
	} else if !slices.Equal(next, parsed.Reserved) {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, ippoolv1.ReservedAnnotation, next.String())
	}
	return nil
}

// endsWithCluster reports whether an IPPool is being deleted because its Cluster is, and not by a move or by hand.
func (r *keeper) endsWithCluster(ctx context.Context, ippool *ippoolv1.IPPool) (bool, error) {
	if !awaitsUs(ippool) || metav1.HasAnnotation(ippool.ObjectMeta, clusterctlv1.DeleteForMoveAnnotation) {
		return false, nil
	}
	// What is deleted during a hold is the copy of a move that was called off, and its slice is in use on the source.
	if paused := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.PausedCondition); paused != nil && plan.IsHold(paused.Reason) || plan.IsArriving(ippool) {
		return false, nil
	}
	cluster, namespace := &clusterv1.Cluster{}, &corev1.Namespace{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: ippool.Namespace, Name: ippool.Labels[clusterv1.ClusterNameLabel]}, cluster); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	if owner := clusterOwner(ippool); owner != nil && owner.UID != cluster.UID {
		return true, nil
	}
	// A namespace's objects are deleted in no order.
	if err := r.live.Get(ctx, client.ObjectKey{Name: ippool.Namespace}, namespace); err != nil {
		return false, err
	}
	return (!cluster.DeletionTimestamp.IsZero() || !namespace.DeletionTimestamp.IsZero()) && !annotations.IsPaused(cluster, cluster), nil
}

func awaitsUs(ippool *ippoolv1.IPPool) bool {
	return !ippool.DeletionTimestamp.IsZero() && controllerutil.ContainsFinalizer(ippool, ippoolv1.SliceFinalizer)
}

// letGo takes the finalizer off the deleted IPPools, whose slices the template has accounted for.
func (r *keeper) letGo(ctx context.Context, ippools []ippoolv1.IPPool) (result ctrl.Result, err error) {
	for i := range ippools {
		ippool := &ippools[i]
		if !awaitsUs(ippool) {
			continue
		}
		if metav1.HasAnnotation(ippool.ObjectMeta, clusterctlv1.DeleteForMoveAnnotation) && time.Since(ippool.DeletionTimestamp.Time) < plan.ClusterctlGrace {
			result.RequeueAfter = plan.ClusterctlGrace
			continue
		}
		after := ippool.DeepCopy()
		controllerutil.RemoveFinalizer(after, ippoolv1.SliceFinalizer)
		if err := r.client.Patch(ctx, after, lockedPatch(ippool)); client.IgnoreNotFound(err) != nil {
			return retried(err)
		}
	}
	return result, nil
}
