package ippool

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

type queue = workqueue.TypedRateLimitingInterface[provider.Ref]

// Options configure the controller.
type Options struct {
	Catalog   *provider.Catalog
	Pools     *provider.Pools
	Inventory *observe.Inventory
	Scope     stored.Scope
	// Webhooks is as in observe.Observer.
	Webhooks func(context.Context) ([]admissionv1.MutatingWebhook, error)
	// Concurrency is the number of pools that are reconciled at once.
	Concurrency int
}

// Setup adds the controller to a manager whose cache has CacheOptions.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for owners: %w", err)
	}
	live := options.Catalog.WithNative(mgr.GetAPIReader())
	states := newPoolStates()
	r := &reconciler{
		Observer: observe.NewObserver(options.Catalog, options.Scope, options.Pools.All(), options.Pools.Cached, options.Inventory.Inventory, metadataClient),
		pools:    options.Pools,
		client:   client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager),
		caches:   observe.Caches{Pools: options.Pools, Reader: mgr.GetCache()},
		live:     live,
		recorder: mgr.GetEventRecorder(ippoolv1.FieldManager),
		states:   states,
		pacer:    &pacer{states: states},
		history:  history{log: mgr.GetLogger().WithName("history")},
	}
	r.Webhooks, r.Started = options.Webhooks, time.Now()
	if err := metrics.Registry.Register(&gauges{states: states}); err != nil {
		return fmt.Errorf("registering the metrics of pools: %w", err)
	}

	if err := mgr.GetFieldIndexer().IndexField(ctx, &ippoolv1.IPPool{}, redirectIndex, func(obj client.Object) []string {
		return []string{obj.(*ippoolv1.IPPool).Spec.RedirectTo}
	}); err != nil {
		return fmt.Errorf("indexing IPPools; is their CRD installed? %w", err)
	}

	b := builder.TypedControllerManagedBy[provider.Ref](mgr).Named("ippool").
		WithOptions(controller.TypedOptions[provider.Ref]{
			MaxConcurrentReconciles: options.Concurrency,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[provider.Ref](firstRetry, observe.RecheckInterval),
		}).
		WithLogConstructor(func(ref *provider.Ref) logr.Logger {
			log := mgr.GetLogger().WithValues("controller", "ippool")
			if ref != nil {
				log = log.WithValues(ref.Kind, klog.KRef(ref.Namespace, ref.Name))
			}
			return log
		}).
		Watches(&clusterv1.Cluster{}, watch.OnChange(r.clusterChanged)).
		Watches(&ipamv1.IPAddressClaim{}, watch.OnChange(r.claimChanged)).
		Watches(&ippoolv1.IPPool{}, handler.TypedEnqueueRequestsFromMapFunc(r.poolsRedirectingTo)).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, handler.TypedEnqueueRequestsFromMapFunc(r.poolsOfCRD)).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, watch.OnChange(r.crdChanged)).
		WatchesRawSource(source.TypedFunc[provider.Ref](func(ctx context.Context, q queue) error {
			err := options.Inventory.Subscribe(ctx, func(_ metav1.Object, ips iprange.Set) {
				for _, ref := range r.PoolsAt(ips) {
					r.pacer.later(q, ref)
				}
			})
			r.pools.Subscribe(func(before, after *provider.Pool) { r.poolChanged(ctx, before, after, q) })
			r.pools.SubscribeNative(func(before, after client.Object) { r.nativeChanged(ctx, before, after, q) })
			return err
		}))
	for _, obj := range []client.Object{&ippoolv1.IPPool{}, &ipamv1.IPAddressClaim{}, &ipamv1.IPAddress{}} {
		if err := observe.IndexByPool(ctx, mgr.GetFieldIndexer(), obj); err != nil {
			return err
		}
		b = b.Watches(obj, r.pacer.handler(r.poolOf))
	}
	return b.Complete(r)
}
