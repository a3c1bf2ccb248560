package ippooltemplate

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/slicestore"
)

// templateIndex indexes stamped IPPools by their template.
const templateIndex = "ippooltemplate.template"

// Options configure the controller.
type Options struct {
	lookup.Reader
	Slices *slicestore.Store
	Scope  stored.Scope
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	r := &reconciler{Options: options, client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), live: mgr.GetAPIReader()}
	err := mgr.GetFieldIndexer().IndexField(ctx, &ippoolv1.IPPool{}, templateIndex, func(obj client.Object) []string { return []string{stored.TemplateOf(obj).String()} })
	if err := cmp.Or(err, registerMetrics()); err != nil {
		return fmt.Errorf("setting up the controller of IPPoolTemplates: %w", err)
	}
	everyTemplate := watch.Delayed(func(ctx context.Context, _ client.Object) []ctrl.Request { return r.templatesIn(ctx, "") })
	return ctrl.NewControllerManagedBy(mgr).Named("ippooltemplate").WithOptions(watch.Options(1)).
		For(&ippoolv1.IPPoolTemplate{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		// Most other changes are the reconciler's own, and would keep it running without a break while Clusters come in.
		Watches(&ippoolv1.IPPoolTemplate{}, watch.Delayed(func(_ context.Context, template client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(template)}}
		})).
		WatchesRawSource(source.Func(func(_ context.Context, q watch.Queue) error {
			q.Add(ctrl.Request{})
			return nil
		})).
		Watches(&clusterv1.ClusterClass{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, class client.Object) []ctrl.Request {
			return r.templatesIn(ctx, class.GetNamespace())
		})).
		Watches(&clusterv1.Cluster{}, watch.Delayed(func(ctx context.Context, obj client.Object) []ctrl.Request {
			if cluster := obj.(*clusterv1.Cluster); cluster.Spec.Topology.IsDefined() {
				return r.templatesIn(ctx, cluster.GetClassKey().Namespace)
			}
			return nil
		}), builder.WithPredicates(watch.ClusterChanged)).
		Watches(&ippoolv1.IPPool{}, watch.Delayed(func(_ context.Context, ippool client.Object) []ctrl.Request {
			if !stored.IsStamped(ippool) {
				return nil
			}
			return []ctrl.Request{{NamespacedName: stored.TemplateOf(ippool)}}
		}), builder.WithPredicates(predicate.Funcs{UpdateFunc: sliceChanged})).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, everyTemplate).
		WatchesRawSource(watch.Pools(r.Pools, func(ctx context.Context, _ *provider.Pool, moved bool, q watch.Queue) {
			if moved {
				for _, request := range r.templatesIn(ctx, "") {
					q.AddAfter(request, watch.CountDelay)
				}
			}
		})).
		WatchesRawSource(watch.Unclaimed(r.Inventory, func(ctx context.Context) []ctrl.Request { return r.templatesIn(ctx, "") })).
		Complete(r)
}

func sliceChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld, e.ObjectNew
	return after.GetDeletionTimestamp() != nil || !maps.Equal(before.GetLabels(), after.GetLabels()) ||
		before.GetAnnotations()[ippoolv1.SliceAnnotation] != after.GetAnnotations()[ippoolv1.SliceAnnotation]
}

func (r *reconciler) templatesIn(ctx context.Context, namespace string) []ctrl.Request {
	return watch.All(ctx, r.Cache, &ippoolv1.IPPoolTemplateList{}, client.InNamespace(namespace))
}
