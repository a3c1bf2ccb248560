package ippool

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

type queue = workqueue.TypedRateLimitingInterface[plan.Ref]

// Setup adds the controller to a manager whose cache uses Trim. The watches on pools end with ctx.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	dynamicClient, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for pools: %w", err)
	}
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for owners: %w", err)
	}
	r := &reconciler{
		Options:  options,
		client:   client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager),
		live:     mgr.GetAPIReader(),
		dynamic:  dynamicClient,
		recorder: mgr.GetEventRecorder(ippoolv1.FieldManager),
		pools:    &poolWatches{dynamic: dynamicClient, namespace: options.Namespace, watches: map[schema.GroupKind]*poolWatch{}},
		owners:   &ownerWalker{catalog: options.Catalog, metadata: metadataClient, fates: cache.NewExpiring()},
	}

	b := builder.TypedControllerManagedBy[plan.Ref](mgr).Named("ippool").
		WithOptions(controller.TypedOptions[plan.Ref]{
			MaxConcurrentReconciles: options.Concurrency,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[plan.Ref](firstRetry, recheckInterval),
		}).
		WithLogConstructor(func(ref *plan.Ref) logr.Logger {
			log := mgr.GetLogger().WithValues("controller", "ippool")
			if ref != nil {
				log = log.WithValues(ref.Kind, klog.KRef(ref.Namespace, ref.Name))
			}
			return log
		}).
		Watches(&clusterv1.Cluster{}, handler.TypedEnqueueRequestsFromMapFunc(r.poolsOfCluster), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(e event.UpdateEvent) bool {
				return clusterFacts(e.ObjectOld.(*clusterv1.Cluster)) != clusterFacts(e.ObjectNew.(*clusterv1.Cluster))
			},
		})).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, handler.TypedFuncs[client.Object, plan.Ref]{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { r.crdChanged(ctx, e.Object, true, q) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { r.crdChanged(ctx, e.ObjectNew, true, q) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { r.crdChanged(ctx, e.Object, false, q) },
		})
	for _, obj := range []client.Object{&ippoolv1.IPPool{}, &ipamv1.IPAddressClaim{}, &ipamv1.IPAddress{}} {
		if err := mgr.GetFieldIndexer().IndexField(ctx, obj, poolIndex, func(obj client.Object) []string { return []string{poolKey(obj)} }); err != nil {
			return fmt.Errorf("indexing %T; are Cluster API and the IPPool CRD installed? %w", obj, err)
		}
		b = b.Watches(obj, handler.TypedEnqueueRequestsFromMapFunc(r.poolOf))
	}
	return b.Complete(r)
}

// poolOf returns the concrete pool that an IPPool, a claim or an address concerns.
func (r *reconciler) poolOf(ctx context.Context, obj client.Object) []plan.Ref {
	named := namedPool(obj)
	if _, isClaim := obj.(*ipamv1.IPAddressClaim); isClaim && provider.NamesIPPool(named) {
		ippool := &ippoolv1.IPPool{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: named.Name}, ippool); err != nil {
			return nil
		}
		named = namedPool(ippool)
	}
	ref, err := r.refTo(ctx, schema.GroupKind{Group: named.APIGroup, Kind: named.Kind}, obj.GetNamespace(), named.Name)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to find the pool of an object", "object", klog.KObj(obj))
		return nil
	}
	return []plan.Ref{ref}
}

func (r *reconciler) poolsOfCluster(ctx context.Context, cluster client.Object) []plan.Ref {
	refs := r.wrappedPools(ctx, cluster.GetNamespace())
	r.clusterScoped.Range(func(ref, _ any) bool {
		refs = append(refs, ref.(plan.Ref))
		return true
	})
	return refs
}

// wrappedPools returns the pools that the IPPools in a namespace, or in all, name.
func (r *reconciler) wrappedPools(ctx context.Context, namespace string) []plan.Ref {
	var ippools ippoolv1.IPPoolList
	if err := r.list(ctx, fromCache, &ippools, namespace); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list IPPools")
	}
	var refs []plan.Ref
	for i := range ippools.Items {
		refs = append(refs, r.poolOf(ctx, &ippools.Items[i])...)
	}
	return refs
}

// crdChanged starts or stops the watch on a kind of pool, and revisits the IPPools that the CRD can concern.
func (r *reconciler) crdChanged(ctx context.Context, crd client.Object, exists bool, q queue) {
	kind, served := provider.KindOf(crd.(*apiextensionsv1.CustomResourceDefinition))
	isPool := r.Catalog.Accepts(kind.GroupKind)
	switch {
	case isPool && exists && served && (!kind.ClusterScoped || r.Namespace == ""):
		if err := r.pools.start(ctx, kind, q.Add); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Failed to watch pools")
		}
	case isPool:
		r.pools.stop(kind.GroupKind)
	case kind.Group != ipamv1.GroupVersion.Group && kind.Kind != ippoolv1.IPPoolKind:
		return
	}
	for _, ref := range r.wrappedPools(ctx, "") {
		q.Add(ref)
	}
}
