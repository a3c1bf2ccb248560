package template

import (
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// claimTemplateReconciler writes the status of IPAddressClaimTemplates.
type claimTemplateReconciler struct {
	*shared
}

func (r *claimTemplateReconciler) setup(mgr ctrl.Manager) error {
	beside := enqueueDelayed(func(ctx context.Context, obj client.Object) []ctrl.Request {
		return r.templatesIn(ctx, obj.GetNamespace())
	})
	return ctrl.NewControllerManagedBy(mgr).Named("ipaddressclaimtemplate").WithOptions(controllerOptions(1)).
		For(&ippoolv1.IPAddressClaimTemplate{}).
		Watches(&clusterv1.ClusterClass{}, beside).
		Watches(&clusterv1.Cluster{}, enqueueDelayed(func(ctx context.Context, obj client.Object) []ctrl.Request {
			return append(r.templatesIn(ctx, obj.GetNamespace()), r.templatesIn(ctx, obj.(*clusterv1.Cluster).GetClassKey().Namespace)...)
		}), builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&ippoolv1.IPPool{}, beside, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, beside).
		WatchesRawSource(poolEvents(r.Pools, func(ctx context.Context, pool *provider.Pool, moved bool, q queue) {
			if moved {
				for _, request := range r.templatesIn(ctx, pool.GetNamespace()) {
					q.AddAfter(request, countDelay)
				}
			}
		})).
		Complete(r)
}

func (r *claimTemplateReconciler) templatesIn(ctx context.Context, namespace string) []ctrl.Request {
	var templates ippoolv1.IPAddressClaimTemplateList
	err := r.client.List(ctx, &templates, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return requestsFor(ctx, templates.Items, err)
}

// Reconcile reports on one template.
func (r *claimTemplateReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &ippoolv1.IPAddressClaimTemplate{}
	if err := r.client.Get(ctx, req.NamespacedName, before); err != nil || !r.Scope.Covers(before) {
		claimClustersGauge.DeletePartialMatch(prometheus.Labels{"namespace": req.Namespace, "name": req.Name})
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	classes, err := observe.ClassesNaming(ctx, r.client, before)
	if err != nil {
		return ctrl.Result{}, err
	}
	served, waiting, err := r.count(ctx, before, classes)
	if err != nil {
		return ctrl.Result{}, err
	}
	claimClustersGauge.WithLabelValues(req.Namespace, req.Name, "served").Set(float64(served))
	claimClustersGauge.WithLabelValues(req.Namespace, req.Name, "waiting").Set(float64(waiting))

	ready, err := metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.ReadyReason}, r.check(ctx, before, classes)
	if problem, ok := errors.AsType[*stamp.Problem](err); ok {
		ready = isFalse(problem.Reason, problem.Message)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	after := before.DeepCopy()
	ready.Type, ready.ObservedGeneration = ippoolv1.ReadyCondition, before.Generation
	meta.SetStatusCondition(&after.Status.Conditions, ready)
	after.Status.ObservedGeneration, after.Status.Clusters = before.Generation, ippoolv1.ClusterCounts{Served: &served, Waiting: &waiting}
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return ctrl.Result{}, nil
	}
	return retried(r.client.Status().Patch(ctx, after, lockedPatch(before)))
}

// check returns what keeps every Cluster of a class, or every Cluster at all, from being served.
func (r *claimTemplateReconciler) check(ctx context.Context, t *claimtemplate.Template, classes []clusterv1.ClusterClass) error {
	if errs := claimtemplate.Validate(t); len(errs) > 0 {
		return stamp.Problemf(ippoolv1.InvalidTemplateReason, "%.2000s.", errs.ToAggregate())
	}
	for i := range classes {
		if _, err := claimtemplate.LookUp(t, &classes[i]); err != nil {
			return err
		}
	}
	// Otherwise the pool depends on the Cluster.
	if t.Spec.AllowedNamespaces == nil && !provider.NamesTemplate(t.Spec.PoolRef) {
		_, err := r.poolFor(ctx, t, t.Namespace, "")
		return err
	}
	return nil
}

func (r *claimTemplateReconciler) count(ctx context.Context, t *claimtemplate.Template, classes []clusterv1.ClusterClass) (served, waiting int32, err error) {
	seen := sets.New[types.UID]()
	add := func(clusters []clusterv1.Cluster, class *clusterv1.ClusterClass) {
		for i := range clusters {
			cluster := &clusters[i]
			if keys, _ := claimtemplate.TemplatesOf(cluster, class); !slices.Contains(keys, client.ObjectKeyFromObject(t)) || seen.Has(cluster.UID) || stored.IsDeleting(cluster) {
				continue
			}
			if seen.Insert(cluster.UID); claimtemplate.IsServed(cluster, t.Name) {
				served++
			} else {
				waiting++
			}
		}
	}
	var beside clusterv1.ClusterList
	err = r.client.List(ctx, &beside, client.InNamespace(t.Namespace), client.UnsafeDisableDeepCopy)
	add(beside.Items, nil)
	for i := 0; i < len(classes) && err == nil; i++ {
		var clusters []clusterv1.Cluster
		clusters, err = r.clustersOf(ctx, &classes[i])
		add(clusters, &classes[i])
	}
	return served, waiting, err
}
