// Package ipaddressclaimtemplate writes the owners and the status of IPAddressClaimTemplates.
package ipaddressclaimtemplate

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipaddressclaimtemplates,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipaddressclaimtemplates/status,verbs=patch
// With OwnerReferencesPermissionEnforcement, only who may delete an object may change its owners.
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipaddressclaimtemplates,verbs=delete

var clustersGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "ippool_claim_template_clusters", Help: "The Clusters that name an IPAddressClaimTemplate: served or waiting.",
}, []string{"namespace", "name", "state"})

type reconciler struct {
	lookup.Reader
	scope  stored.Scope
	client client.Client
}

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager, reader lookup.Reader, scope stored.Scope) error {
	r := &reconciler{Reader: reader, scope: scope, client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager)}
	if err := metrics.Registry.Register(clustersGauge); err != nil {
		return err
	}
	beside := watch.Delayed(func(ctx context.Context, obj client.Object) []ctrl.Request {
		return r.templatesIn(ctx, obj.GetNamespace())
	})
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return ctrl.NewControllerManagedBy(mgr).Named("ipaddressclaimtemplate").WithOptions(watch.Options(1)).
		For(&ippoolv1.IPAddressClaimTemplate{}).
		Watches(&clusterv1.ClusterClass{}, beside).
		Watches(&clusterv1.Cluster{}, watch.Delayed(func(ctx context.Context, obj client.Object) []ctrl.Request {
			return append(r.templatesIn(ctx, obj.GetNamespace()), r.templatesIn(ctx, obj.(*clusterv1.Cluster).GetClassKey().Namespace)...)
		}), builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		// A template may get in the way of another, and a tenant's pool is in another namespace.
		Watches(&ippoolv1.IPAddressClaimTemplate{}, beside, specChanged).
		Watches(&ippoolv1.IPPoolTemplate{}, beside, specChanged).
		Watches(&ippoolv1.IPPool{}, watch.Delayed(func(ctx context.Context, _ client.Object) []ctrl.Request { return r.templatesIn(ctx, "") }), specChanged).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, beside).
		WatchesRawSource(watch.Pools(r.Pools, func(ctx context.Context, pool *provider.Pool, moved bool, q watch.Queue) {
			if moved {
				for _, request := range r.templatesIn(ctx, pool.GetNamespace()) {
					q.AddAfter(request, watch.CountDelay)
				}
			}
		})).
		Complete(r)
}

func (r *reconciler) templatesIn(ctx context.Context, namespace string) []ctrl.Request {
	return watch.All(ctx, r.Cache, &ippoolv1.IPAddressClaimTemplateList{}, client.InNamespace(namespace))
}

// Reconcile looks after one template.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &ippoolv1.IPAddressClaimTemplate{}
	if err := r.client.Get(ctx, req.NamespacedName, before); err != nil || !r.scope.Covers(before) {
		clustersGauge.DeletePartialMatch(prometheus.Labels{"namespace": req.Namespace, "name": req.Name})
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before, err := r.writeOwners(ctx, before)
	if err != nil {
		return watch.Result(err)
	}
	classes, err := lookup.ClassesNaming(ctx, r.client, before)
	if err != nil {
		return ctrl.Result{}, err
	}
	served, waiting, err := r.count(ctx, before, classes)
	if err != nil {
		return ctrl.Result{}, err
	}
	clustersGauge.WithLabelValues(req.Namespace, req.Name, "served").Set(float64(served))
	clustersGauge.WithLabelValues(req.Namespace, req.Name, "waiting").Set(float64(len(waiting)))

	problem := r.check(ctx, before, classes, waiting)
	if err := message.UnlessProblem(problem); err != nil {
		return ctrl.Result{}, err
	}
	ready := message.ReadyUnless(problem)
	if problem == nil {
		ready.Message = r.PoolScopeWarning(ctx, before)
	}
	after := before.DeepCopy()
	ready.Type, ready.ObservedGeneration = ippoolv1.ReadyCondition, before.Generation
	meta.SetStatusCondition(&after.Status.Conditions, ready)
	after.Status.ObservedGeneration, after.Status.Clusters = before.Generation, ippoolv1.ClusterCounts{Served: &served, Waiting: new(int32(len(waiting)))} //nolint:gosec // No API server holds 2^31 Clusters.
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return ctrl.Result{}, nil
	}
	return watch.Result(r.client.Status().Patch(ctx, after, watch.LockedPatch(before)))
}

// writeOwners has a template owned by each class that names it, while a Cluster in another namespace uses that class.
// No other class stays behind in a move, and to delete one must not take the template from a Cluster that names it itself.
func (r *reconciler) writeOwners(ctx context.Context, before *claims.Template) (*claims.Template, error) {
	var classes clusterv1.ClusterClassList
	if err := r.client.List(ctx, &classes, client.InNamespace(before.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	after := before.DeepCopy()
	for i := range classes.Items {
		class := &classes.Items[i]
		clusters, err := r.ClustersOf(ctx, class)
		if err != nil {
			return nil, err
		}
		if names, invalid := topology.ClaimTemplates(class); invalid == nil {
			shared := slices.ContainsFunc(clusters, func(c clusterv1.Cluster) bool { return c.Namespace != class.Namespace })
			topology.FollowClass(&after.ObjectMeta, class, shared && slices.Contains(names, before.Name))
		}
	}
	if stored.IsDeleting(before) || equality.Semantic.DeepEqual(before.OwnerReferences, after.OwnerReferences) {
		return before, nil
	}
	return after, r.client.Patch(ctx, after, watch.LockedPatch(before))
}

// check returns what keeps every Cluster of a class, or every Cluster at all, from being served.
func (r *reconciler) check(ctx context.Context, t *claims.Template, classes []clusterv1.ClusterClass, waiting []*clusterv1.Cluster) error {
	if errs := claims.Validate(t); len(errs) > 0 {
		return message.Problemf(ippoolv1.InvalidTemplateReason, "%.2000s.", errs.ToAggregate())
	}
	source, noSource := r.PoolFor(ctx, t, t.Namespace, "")
	var sample []string
	if noSource == nil && len(source.Pool.Allocatable()) > 0 {
		for ip := source.Pool.Allocatable()[0].From(); len(sample) < int(ptr.Deref(t.Spec.Count, 1)); ip = ip.Next() {
			sample = append(sample, ip.String())
		}
	}
	switch err := lookup.Misfit(ctx, r.Cache, classes, fill.OfClaims(t), nil, fill.OfIPs(sample)); {
	case err != nil, provider.NamesTemplate(t.Spec.PoolRef):
		// Each Cluster has a pool of its own.
		return err
	case t.Spec.AllowedNamespaces == nil:
		return noSource
	}
	lacking := sets.New[string]()
	for _, cluster := range waiting {
		if _, err := r.PoolFor(ctx, t, cluster.Namespace, cluster.Name); message.ReasonOf(err) == ippoolv1.PoolNotFoundReason {
			lacking.Insert(cluster.Namespace)
		}
	}
	if lacking.Len() > 0 {
		return message.Problemf(ippoolv1.PoolNotFoundReason, "Clusters wait in %d namespaces that lack the pool. %s", lacking.Len(), r.PoolScopeWarning(ctx, t))
	}
	return nil
}

func (r *reconciler) count(ctx context.Context, t *claims.Template, classes []clusterv1.ClusterClass) (served int32, waiting []*clusterv1.Cluster, err error) {
	seen := sets.New[types.UID]()
	add := func(clusters []clusterv1.Cluster, class *clusterv1.ClusterClass) {
		for i := range clusters {
			cluster := &clusters[i]
			if keys, _ := claims.TemplatesOf(cluster, class); !slices.Contains(keys, client.ObjectKeyFromObject(t)) || seen.Has(cluster.UID) || stored.IsDeleting(cluster) {
				continue
			}
			if seen.Insert(cluster.UID); stored.IsServed(cluster, t.Name) {
				served++
			} else if !fill.OfClaims(t).IsRuledOut(cluster, class) {
				waiting = append(waiting, cluster)
			}
		}
	}
	var beside clusterv1.ClusterList
	err = r.client.List(ctx, &beside, client.InNamespace(t.Namespace), client.UnsafeDisableDeepCopy)
	add(beside.Items, nil)
	for i := 0; i < len(classes) && err == nil; i++ {
		var clusters []clusterv1.Cluster
		clusters, err = r.ClustersOf(ctx, &classes[i])
		add(clusters, &classes[i])
	}
	return served, waiting, err
}
