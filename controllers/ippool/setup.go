package ippool

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

type queue = workqueue.TypedRateLimitingInterface[plan.Ref]

// Options configure the controller.
type Options struct {
	Catalog *provider.Catalog
	Pools   *provider.Pools
	Scope   plan.Scope
	// Templates is true if the template controllers run.
	Templates bool
	// Concurrency is the number of pools that are reconciled at once.
	Concurrency int
}

// Setup adds the controller to a manager whose cache has CacheOptions.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for owners: %w", err)
	}
	r := &reconciler{
		observer:    newObserver(options.Catalog, options.Scope, options.Pools.All(), metadataClient),
		pools:       options.Pools,
		client:      client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager),
		caches:      caches{pools: options.Pools, reader: mgr.GetCache()},
		live:        mgr.GetAPIReader(),
		recorder:    mgr.GetEventRecorder(ippoolv1.FieldManager),
		gauges:      &gauges{},
		keepsSlices: options.Templates,
	}
	if err := metrics.Registry.Register(r.gauges); err != nil {
		return fmt.Errorf("registering the metrics of pools: %w", err)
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
		Watches(&apiextensionsv1.CustomResourceDefinition{}, handler.TypedEnqueueRequestsFromMapFunc(r.poolsOfCRD)).
		WatchesRawSource(source.TypedFunc[plan.Ref](func(_ context.Context, q queue) error {
			r.pacer.queue.Store(&q)
			r.pools.Subscribe(func(before, after *provider.Pool) { r.poolChanged(before, after, q) })
			return nil
		}))
	for _, obj := range []client.Object{&ippoolv1.IPPool{}, &ipamv1.IPAddressClaim{}, &ipamv1.IPAddress{}} {
		if err := mgr.GetFieldIndexer().IndexField(ctx, obj, poolIndex, func(obj client.Object) []string { return []string{poolKey(obj)} }); err != nil {
			return fmt.Errorf("indexing %T; are Cluster API and the IPPool CRD installed? %w", obj, err)
		}
		b = b.Watches(obj, r.pacer.handler(r.poolOf))
	}
	return b.Complete(r)
}

// poolOf returns the concrete pool that an IPPool, a claim or an address concerns.
func (r *reconciler) poolOf(ctx context.Context, obj client.Object) []plan.Ref {
	named := namedPool(obj)
	if name, stranded := strandedOn(obj); stranded {
		ippool := &ippoolv1.IPPool{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, ippool); err != nil {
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
	if err := r.caches.list(ctx, &ippools, namespace, ""); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list IPPools")
	}
	var refs []plan.Ref
	for i := range ippools.Items {
		refs = append(refs, r.poolOf(ctx, &ippools.Items[i])...)
	}
	return refs
}

// poolsOfCRD returns all wrapped pools if the CRD can concern them.
func (r *reconciler) poolsOfCRD(ctx context.Context, crd client.Object) []plan.Ref {
	kind, _ := provider.KindOf(crd.(*apiextensionsv1.CustomResourceDefinition))
	if !r.Catalog.Accepts(kind.GroupKind) && kind.Group != ipamv1.GroupVersion.Group && kind.Kind != ippoolv1.IPPoolKind {
		return nil
	}
	// A pool's key goes by its kind's scope. One that the CRD has outdated is queued so that it is forgotten.
	refs := r.wrappedPools(ctx, "")
	r.gauges.byPool.Range(func(ref, _ any) bool {
		refs = append(refs, ref.(plan.Ref))
		return true
	})
	return refs
}

// poolChanged queues a pool, and the pools whose overlap with it may have changed.
func (r *reconciler) poolChanged(before, after *provider.Pool, q queue) {
	if before != nil && after != nil && onlyStatusDiffers(before, after) {
		r.pacer.later(q, RefOf(after))
		return
	}
	q.Add(RefOf(cmp.Or(after, before)))
	if before != nil && after != nil && before.GetGeneration() == after.GetGeneration() && before.Network == after.Network && before.Wrapped == after.Wrapped {
		return
	}
	for _, pool := range []*provider.Pool{before, after} {
		if pool != nil && pool.Wrapped {
			for _, overlap := range Overlaps(pool, r.allPools) {
				q.Add(overlap.With)
			}
		}
	}
}
