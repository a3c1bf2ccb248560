// Package template gives each Cluster the pools of its IPPoolTemplates, and the addresses of its IPAddressClaimTemplates.
//
// The clusterReconciler works on one Cluster at a time. It writes the concrete pool, then the IPPool, then the Cluster's list
// of stamped pools, and a crash after any of them loses nothing. The templateReconciler works on one template at a time:
// its reservations, its owners and its status. The claimTemplateReconciler writes only a status.
package template

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusterclasses;ippooltemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;clusters/status;ippooltemplates;ippooltemplates/status,verbs=patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools,verbs=create
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=create
// With OwnerReferencesPermissionEnforcement, only who may delete an object may change its owners.
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io;ipam.metal3.io,resources=*,verbs=delete
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ippools;ippooltemplates,verbs=delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// withReservations ends the advice to create a template. Without the list, it would carve slices that are live elsewhere.
const withReservations = "with the annotation " + ippoolv1.ReservedAnnotation + " that it has in any other management cluster."

type clusterReconciler struct {
	*shared
	carver    carver
	claimants claimants
}

// job is one pool of one Cluster, as far as it has been read.
type job struct {
	cluster *clusterv1.Cluster
	class   *clusterv1.ClusterClass
	// template is the template's name, and name that of the pool and the IPPool.
	template, name string

	parsed *stamp.Template
	kind   provider.Kind
	pool   *provider.Pool
	ippool *ippoolv1.IPPool
}

// Reconcile gives one Cluster its pools and its addresses.
func (r *clusterReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	r.carver.waiting.Delete(req)
	cluster := &clusterv1.Cluster{}
	if err := r.client.Get(ctx, req.NamespacedName, cluster); err != nil || !r.Scope.Covers(cluster) {
		r.claimants.forget(req.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if stored.IsDeleting(cluster) {
		return retried(r.unpauseDeleted(ctx, cluster))
	}
	class, err := observe.ClassOf(ctx, r.client, cluster)
	if err != nil {
		return ctrl.Result{}, err
	}

	var out outcomes
	var stamped []string
	if class != nil {
		out.add(stamp.CheckSpelling(class))
	}
	if class != nil && !r.WithoutPoolTemplates {
		stamped = r.servePools(ctx, cluster, class, &out)
	}
	out.add(r.serveClaims(ctx, cluster, class, &out))
	if slices.ContainsFunc(out.failures, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }) {
		// The caches are behind, and the event that they lack will bring the Cluster back.
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	}
	// Of a Cluster whose pools were not looked at, the condition may still be right.
	if !out.wanted && cluster.Spec.Topology.IsDefined() && (class == nil || r.WithoutPoolTemplates) {
		return ctrl.Result{}, nil
	}
	if err := errors.Join(append(out.failures, r.recordStamped(ctx, cluster, stamped), r.writeCondition(ctx, cluster, out.condition()))...); err != nil {
		return ctrl.Result{}, err
	}
	if _, polls := errors.AsType[pinsFirst](errors.Join(out.waits...)); polls {
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	return ctrl.Result{}, nil
}

// servePools returns the names of the pools that the Cluster has been given.
func (r *clusterReconciler) servePools(ctx context.Context, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, out *outcomes) (present []string) {
	templates, err := stamp.TemplatesOf(class)
	if err != nil {
		out.add(err)
		return nil
	}
	for _, template := range templates {
		j := &job{cluster: cluster, class: class, template: template, name: ippoolv1.StampedName(cluster.Name, template)}
		outcome := r.serve(ctx, j)
		if _, live := errors.AsType[*updateError](outcome); live {
			out.fail(outcome)
			outcome = readiness(j.ippool)
		}
		out.addFor(ippoolv1.IPPoolTemplateKind, template, outcome)
		if j.ippool != nil && (j.pool != nil || !isStamped(j.ippool)) {
			present = append(present, j.name)
		}
	}
	out.fail(r.reportDropped(ctx, cluster, templates))
	return present
}

// serve takes one pool a step further. It returns nil once the IPPool is Ready, and a *stamp.Problem while it waits.
func (r *clusterReconciler) serve(ctx context.Context, j *job) error {
	ippool := &ippoolv1.IPPool{}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: j.cluster.Namespace, Name: j.name}, ippool); err == nil {
		if err := j.checkRight(ippool, ippoolv1.IPPoolKind); err != nil {
			return err
		}
		j.ippool = ippool
	} else if !apierrors.IsNotFound(err) {
		return err
	}

	switch paused := claimtemplate.IsPausedByOthers(j.cluster); {
	case j.ippool != nil && !isStamped(j.ippool):
		return readiness(j.ippool)
	case j.ippool != nil && paused:
		return cmp.Or(r.recordGrowth(ctx, *j), readiness(j.ippool))
	case paused && r.readTemplate(ctx, j) == nil && j.parsed.WantsNoPool(j.class, j.cluster):
		return nil
	case paused:
		return stamp.Problemf(ippoolv1.PausedByClusterReason, "The Cluster is paused. It gets its pool once it is unpaused.")
	}

	err := r.readTemplateAndPool(ctx, j)
	if _, explained := errors.AsType[*stamp.Problem](err); explained && j.ippool != nil {
		// A live pool does not depend on its template.
		return cmp.Or(r.writeUpToDate(ctx, j.ippool, unknown(err)), readiness(j.ippool))
	} else if explained && reasonOf(err) == ippoolv1.TemplateNotFoundReason && j.wasStamped() {
		return stamp.Problemf(ippoolv1.PoolMissingReason, "IPPool %s was stamped before, and neither it nor its template is here. "+
			"If a move or a restore is under way, finish it. Otherwise create the template again, "+withReservations, j.name)
	} else if err != nil {
		return err
	}

	if j.pool == nil {
		none := j.parsed.WantsNoPool(j.class, j.cluster)
		if j.wasStamped() && (!none || j.ippool != nil) {
			return stamp.Problemf(ippoolv1.PoolMissingReason, "%s %s was stamped before and is not here. If a move or a restore is under way, finish it. "+
				"To get a new pool with other addresses, take the name out of the Cluster's annotation %s.", j.kind.Kind, j.name, ippoolv1.StampedAnnotation)
		}
		if none {
			return nil
		}
		if err := r.createPool(ctx, j); err != nil {
			return err
		}
	}
	if j.ippool == nil {
		if err := r.createIPPool(ctx, j); err != nil {
			return err
		}
	}
	if err := r.update(ctx, j); err != nil {
		return err
	}
	return readiness(j.ippool)
}

func (r *clusterReconciler) readTemplate(ctx context.Context, j *job) error {
	template := &ippoolv1.IPPoolTemplate{}
	switch err := r.client.Get(ctx, client.ObjectKey{Namespace: j.class.Namespace, Name: j.template}, template); {
	case apierrors.IsNotFound(err):
		return stamp.Problemf(ippoolv1.TemplateNotFoundReason, "It does not exist. If ClusterClass %s came by a move, move its namespace here too. "+
			"Create it in that namespace otherwise, "+withReservations, j.class.Name)
	case err != nil:
		return err
	case !r.Scope.Covers(template):
		return stamp.Problemf(ippoolv1.TemplateNotFoundReason, "It is outside the manager's --namespace or --watch-filter. Bring it into the Cluster's scope.")
	}
	if allowed, err := r.allows(ctx, template, j.cluster.Namespace); err != nil {
		return err
	} else if !allowed {
		return stamp.Problemf(ippoolv1.NamespaceNotAllowedReason, "Its spec.allowedNamespaces does not select namespace %s. Ask its owner to allow that.", j.cluster.Namespace)
	}
	var err error
	if j.parsed, j.kind, err = r.parse(ctx, template); err != nil {
		return err
	}
	if j.ippool != nil && j.ippool.Spec.ProviderRef.GroupKind() != j.kind.GroupKind {
		return stamp.Problemf(ippoolv1.InvalidTemplateReason, "It now stamps %s, and a pool's kind cannot change. Give the new kind a template of another name.", j.kind.Kind)
	}
	return nil
}

func (r *clusterReconciler) readTemplateAndPool(ctx context.Context, j *job) error {
	if err := r.readTemplate(ctx, j); err != nil {
		return err
	}
	pool, err := r.Pools.Get(ctx, j.kind, j.cluster.Namespace, j.name)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if pool, err = r.takeOver(ctx, j, pool); err != nil {
		return err
	}
	if err := j.checkRight(pool, j.kind.Kind); err != nil {
		return err
	}
	j.pool = pool
	return nil
}

// checkRight refuses an object with the stamped name that was stamped for another Cluster.
func (j *job) checkRight(obj metav1.Object, kind string) error {
	if !isStamped(obj) {
		return nil
	}
	if other := obj.GetLabels()[clusterv1.ClusterNameLabel]; other != j.cluster.Name {
		return stamp.Problemf(ippoolv1.NameConflictReason, "%s %s belongs to Cluster %s. Give this Cluster or the template another name.", kind, j.name, other)
	}
	if owner := clusterOwner(obj); owner != nil && owner.UID != j.cluster.UID {
		return stamp.Problemf(ippoolv1.NameConflictReason,
			"%s %s belongs to a deleted Cluster of this name, and goes once it has no claims. Delete those whose IPs nothing uses.", kind, j.name)
	}
	return nil
}

// wasStamped reports whether the Cluster has had this pool before. To stamp it again in the middle of a move or
// a restore would put an empty pool with other addresses in the way of the real one.
func (j *job) wasStamped() bool {
	list, recorded := j.cluster.Annotations[ippoolv1.StampedAnnotation]
	// clusterctl replaces the annotations just before it deletes the Cluster.
	return slices.Contains(stamp.Names(list), j.name) || !recorded && stored.AnnotatedForMove(j.cluster)
}

func (r *clusterReconciler) recordStamped(ctx context.Context, cluster *clusterv1.Cluster, present []string) error {
	recorded := stamp.Names(cluster.Annotations[ippoolv1.StampedAnnotation])
	all := stamp.Names(strings.Join(slices.Concat(recorded, present), ","))
	if len(all) == len(recorded) {
		return nil
	}
	patch := metapatch.Edit{Annotations: metapatch.Changes{ippoolv1.StampedAnnotation: new(strings.Join(all, ", "))}}.Patch(cluster.UID, "")
	return client.IgnoreNotFound(r.client.Patch(ctx, cluster.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

// reportDropped tells the Cluster's stamped IPPools whose template its class no longer names.
func (r *clusterReconciler) reportDropped(ctx context.Context, cluster *clusterv1.Cluster, templates []string) error {
	var ippools ippoolv1.IPPoolList
	if err := r.client.List(ctx, &ippools, client.InNamespace(cluster.Namespace), client.MatchingFields{clusterIndex: cluster.Name}); err != nil {
		return err
	}
	var errs []error
	for i := range ippools.Items {
		if template := ippools.Items[i].Labels[ippoolv1.TemplateLabel]; !slices.Contains(templates, template) {
			errs = append(errs, r.writeUpToDate(ctx, &ippools.Items[i], unknown(stamp.Problemf(ippoolv1.TemplateNotFoundReason,
				"The Cluster's class no longer names IPPoolTemplate %s. The pool stays until the Cluster is deleted.", template))))
		}
	}
	return errors.Join(errs...)
}

func readiness(ippool *ippoolv1.IPPool) error {
	switch ready := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition); {
	case !ippool.DeletionTimestamp.IsZero():
		return stamp.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s is being deleted.", ippool.Name)
	case ready == nil:
		return stamp.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s has no status yet.", ippool.Name)
	case ready.Status != metav1.ConditionTrue:
		return stamp.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s is not Ready. %.900s", ippool.Name, ready.Message)
	}
	return nil
}
