package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

const (
	// classIndex indexes Clusters by their class. clusterIndex and templateIndex index stamped IPPools.
	classIndex    = "template.class"
	clusterIndex  = "template.cluster"
	templateIndex = "template.template"

	// retryInterval is the wait after a write that the caches were too old for. maxBackoff bounds that after an error.
	retryInterval = 200 * time.Millisecond
	maxBackoff    = 30 * time.Second
	// countDelay gathers the events about a template's Clusters and pools, since each look at it visits them all.
	countDelay = 250 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Options configure the controllers.
type Options struct {
	Catalog *provider.Catalog
	Pools   *provider.Pools
	Scope   stored.Scope
	// Concurrency is the number of Clusters that are served at once.
	Concurrency int
	// Namespace is the manager's own. The default is that of config/default.
	Namespace string
	// WithoutPoolTemplates leaves IPPoolTemplates alone, and serves only IPAddressClaimTemplates.
	WithoutPoolTemplates bool
}

// Setup adds the controllers to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	s := &shared{Options: options, client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), live: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder(ippoolv1.FieldManager)}
	s.slices = &sliceStore{key: client.ObjectKey{Namespace: cmp.Or(options.Namespace, stored.DefaultNamespace), Name: stored.SlicesConfigMap}, live: s.live, client: s.client}
	index := mgr.GetFieldIndexer().IndexField
	ifStamped := func(key func(client.Object) string) client.IndexerFunc {
		return func(obj client.Object) []string {
			if !isStamped(obj) {
				return nil
			}
			return []string{key(obj)}
		}
	}
	if err := errors.Join(
		index(ctx, &clusterv1.Cluster{}, classIndex, func(obj client.Object) []string { return []string{obj.(*clusterv1.Cluster).GetClassKey().String()} }),
		index(ctx, &ippoolv1.IPPool{}, clusterIndex, ifStamped(func(obj client.Object) string { return obj.GetLabels()[clusterv1.ClusterNameLabel] })),
		index(ctx, &ippoolv1.IPPool{}, templateIndex, ifStamped(func(obj client.Object) string { return templateOf(obj).String() })),
		registerMetrics(),
	); err != nil {
		return fmt.Errorf("setting up the template controllers: %w", err)
	}
	err := errors.Join(
		(&clusterReconciler{shared: s, carver: carver{shared: s}, claimants: claimants{waiting: map[client.ObjectKey]bool{}}}).setup(mgr),
		(&claimTemplateReconciler{shared: s}).setup(mgr),
	)
	if err != nil || options.WithoutPoolTemplates {
		return err
	}
	return (&templateReconciler{shared: s}).setup(mgr)
}

func controllerOptions(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](retryInterval, maxBackoff),
	}
}

func (r *clusterReconciler) setup(mgr ctrl.Manager) error {
	each := handler.EnqueueRequestsFromMapFunc
	ofTemplate := each(func(ctx context.Context, template client.Object) []ctrl.Request {
		return append(r.waitingForSlices(), r.clustersUsing(ctx, template)...)
	})
	// The name is a label of released metrics.
	return r.watchForClaims(ctrl.NewControllerManagedBy(mgr)).Named("stamper").WithOptions(controllerOptions(r.Concurrency)).
		For(&clusterv1.Cluster{}, builder.WithPredicates(clusterChanged)).
		Watches(&clusterv1.Cluster{}, each(func(context.Context, client.Object) []ctrl.Request { return r.waitingForSlices() }), builder.WithPredicates(onlyDeletions)).
		Watches(&clusterv1.ClusterClass{}, each(r.requestsOfClass)).
		Watches(&ipamv1.IPAddressClaim{}, each(r.clustersInConflict)).
		Watches(&ippoolv1.IPPoolTemplate{}, ofTemplate, builder.WithPredicates(predicate.Or(
			predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.Funcs{UpdateFunc: readabilityChanged}))).
		Watches(&ippoolv1.IPPoolTemplate{}, each(func(context.Context, client.Object) []ctrl.Request { return r.waitingForSlices() }),
			builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, each(r.clustersStamping)).
		Watches(&ippoolv1.IPPool{}, each(func(_ context.Context, ippool client.Object) []ctrl.Request { return possibleClusters(ippool) })).
		Watches(&corev1.Namespace{}, each(r.clustersIn), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(poolEvents(r.Pools, func(_ context.Context, pool *provider.Pool, moved bool, q queue) {
			for _, request := range possibleClusters(pool) {
				q.Add(request)
			}
			if moved {
				for _, request := range r.waitingForSlices() {
					q.AddAfter(request, countDelay)
				}
			}
		})).
		Complete(r)
}

func (r *templateReconciler) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("ippooltemplate").WithOptions(controllerOptions(1)).
		For(&ippoolv1.IPPoolTemplate{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		// Most other changes are the templateReconciler's own, and would keep it running without a break while Clusters come in.
		Watches(&ippoolv1.IPPoolTemplate{}, enqueueDelayed(func(_ context.Context, template client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(template)}}
		})).
		// Another template may inherit the reservations of one that is deleted.
		Watches(&ippoolv1.IPPoolTemplate{}, enqueueDelayed(func(ctx context.Context, _ client.Object) []ctrl.Request { return r.templatesIn(ctx, "") }), builder.WithPredicates(onlyDeletions)).
		Watches(&clusterv1.ClusterClass{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, class client.Object) []ctrl.Request {
			return r.templatesIn(ctx, class.GetNamespace())
		})).
		Watches(&clusterv1.Cluster{}, enqueueDelayed(func(ctx context.Context, obj client.Object) []ctrl.Request {
			if cluster := obj.(*clusterv1.Cluster); cluster.Spec.Topology.IsDefined() {
				return r.templatesIn(ctx, cluster.GetClassKey().Namespace)
			}
			return nil
		}), builder.WithPredicates(clusterChanged)).
		Watches(&ippoolv1.IPPool{}, enqueueDelayed(func(_ context.Context, ippool client.Object) []ctrl.Request {
			if !isStamped(ippool) {
				return nil
			}
			return []ctrl.Request{{NamespacedName: templateOf(ippool)}}
		}), builder.WithPredicates(predicate.Funcs{UpdateFunc: sliceChanged})).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, enqueueDelayed(func(ctx context.Context, _ client.Object) []ctrl.Request { return r.templatesIn(ctx, "") })).
		WatchesRawSource(poolEvents(r.Pools, func(ctx context.Context, pool *provider.Pool, moved bool, q queue) {
			if moved {
				for _, request := range r.templatesOn(ctx, pool.Network) {
					q.AddAfter(request, countDelay)
				}
			}
		})).
		Complete(r)
}

// clusterChanged leaves out the writes to a Cluster's status that are not about its pools.
var clusterChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*clusterv1.Cluster), e.ObjectNew.(*clusterv1.Cluster)
	return before.ResourceVersion == after.ResourceVersion || before.Generation != after.Generation ||
		!maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) || !equality.Semantic.DeepEqual(before.Status, after.Status)
}}

var onlyDeletions = predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }, UpdateFunc: func(event.UpdateEvent) bool { return false }}

// readabilityChanged reports whether a template's list of reservations has become readable, or has ceased to be.
func readabilityChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.GetAnnotations()[ippoolv1.ReservedAnnotation], e.ObjectNew.GetAnnotations()[ippoolv1.ReservedAnnotation]
	readable := func(list string) bool {
		_, err := iprange.ParseList(list)
		return err == nil
	}
	return before != after && readable(before) != readable(after)
}

func sliceChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld, e.ObjectNew
	return after.GetDeletionTimestamp() != nil || !maps.Equal(before.GetLabels(), after.GetLabels()) ||
		before.GetAnnotations()[ippoolv1.SliceAnnotation] != after.GetAnnotations()[ippoolv1.SliceAnnotation]
}

// poolEvents calls changed for each change to a pool. moved is true if it may have taken or freed addresses.
func poolEvents(pools *provider.Pools, changed func(ctx context.Context, pool *provider.Pool, moved bool, q queue)) source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		pools.WaitForSync(ctx)
		pools.Subscribe(func(before, after *provider.Pool) {
			moved := before == nil || after == nil || before.Network != after.Network || !slices.Equal(before.Addresses, after.Addresses)
			if changed(ctx, cmp.Or(after, before), moved, q); before != nil && after != nil && before.Network != after.Network {
				changed(ctx, before, moved, q)
			}
		})
		return nil
	})
}

// enqueueDelayed queues requests after countDelay.
func enqueueDelayed(requests handler.MapFunc) handler.EventHandler {
	add := func(ctx context.Context, obj client.Object, q queue) {
		for _, request := range requests(ctx, obj) {
			q.AddAfter(request, countDelay)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			add(ctx, e.ObjectOld, q)
			add(ctx, e.ObjectNew, q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, e.Object, q) },
	}
}

// possibleClusters returns every Cluster for which the object could have the stamped name.
func possibleClusters(obj client.Object) []ctrl.Request {
	var requests []ctrl.Request
	for i, letter := range obj.GetName() {
		if letter == '-' {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetName()[:i]}})
		}
	}
	return requests
}

func (r *clusterReconciler) waitingForSlices() (requests []ctrl.Request) {
	r.carver.waiting.Range(func(request, _ any) bool {
		requests = append(requests, request.(ctrl.Request))
		return true
	})
	return requests
}

func (r *clusterReconciler) requestsOfClass(ctx context.Context, class client.Object) []ctrl.Request {
	clusters, err := r.clustersOf(ctx, class)
	return requestsFor(ctx, clusters, err)
}

func (r *clusterReconciler) clustersIn(ctx context.Context, namespace client.Object) []ctrl.Request {
	var clusters clusterv1.ClusterList
	err := r.client.List(ctx, &clusters, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy)
	return requestsFor(ctx, clusters.Items, err)
}

func (r *clusterReconciler) clustersUsing(ctx context.Context, template client.Object) (requests []ctrl.Request) {
	var classes clusterv1.ClusterClassList
	if err := r.client.List(ctx, &classes, client.InNamespace(template.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list ClusterClasses")
	}
	for i := range classes.Items {
		if names, _ := stamp.TemplatesOf(&classes.Items[i]); slices.Contains(names, template.GetName()) {
			requests = append(requests, r.requestsOfClass(ctx, &classes.Items[i])...)
		}
	}
	return requests
}

// clustersStamping returns the Clusters whose templates name a CRD's kind, in whatever letter case.
func (r *clusterReconciler) clustersStamping(ctx context.Context, crd client.Object) (requests []ctrl.Request) {
	kind, _ := provider.KindOf(crd.(*apiextensionsv1.CustomResourceDefinition))
	var templates ippoolv1.IPPoolTemplateList
	if err := r.client.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list IPPoolTemplates")
	}
	for i := range templates.Items {
		if template := &templates.Items[i]; strings.EqualFold(template.Spec.Provider.GroupKind().String(), kind.String()) {
			requests = append(requests, r.clustersUsing(ctx, template)...)
		}
	}
	return requests
}

func (r *templateReconciler) templatesIn(ctx context.Context, namespace string) []ctrl.Request {
	var templates ippoolv1.IPPoolTemplateList
	err := r.client.List(ctx, &templates, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return requestsFor(ctx, templates.Items, err)
}

func (r *templateReconciler) templatesOn(ctx context.Context, network string) []ctrl.Request {
	var templates ippoolv1.IPPoolTemplateList
	err := r.client.List(ctx, &templates, client.UnsafeDisableDeepCopy)
	return requestsFor(ctx, slices.DeleteFunc(templates.Items, func(t ippoolv1.IPPoolTemplate) bool { return t.Spec.Metadata.Labels[ippoolv1.NetworkLabel] != network }), err)
}

func requestsFor[T any, P interface {
	*T
	client.Object
}](ctx context.Context, items []T, err error) []ctrl.Request {
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list the objects that an event concerns")
	}
	requests := make([]ctrl.Request, len(items))
	for i := range items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(P(&items[i]))
	}
	return requests
}
