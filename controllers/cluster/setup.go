package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/slicestore"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// clusterIndex indexes stamped IPPools and IPSlices by their Cluster.
const clusterIndex = "cluster.stamped"

// Options configure the controller.
type Options struct {
	lookup.Reader
	Slices *slicestore.Store
	Scope  stored.Scope
	// StampsPools is false to leave IPPoolTemplates alone, and serve only IPAddressClaimTemplates.
	StampsPools bool
	// Concurrency is the number of Clusters that are served at once.
	Concurrency int
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	r := &reconciler{
		Options: options, client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), live: mgr.GetAPIReader(),
		recorder: mgr.GetEventRecorder(ippoolv1.FieldManager), claimants: claimants{waiting: map[client.ObjectKey]bool{}},
	}
	byCluster := func(obj client.Object) []string {
		if !stored.IsStamped(obj) {
			return nil
		}
		return []string{obj.GetLabels()[clusterv1.ClusterNameLabel]}
	}
	indexer := mgr.GetFieldIndexer()
	err := cmp.Or(indexer.IndexField(ctx, &ippoolv1.IPPool{}, clusterIndex, byCluster), indexer.IndexField(ctx, &ippoolv1.IPSlice{}, clusterIndex, byCluster))
	if err := cmp.Or(err, index.ByClusterClassRef(ctx, mgr)); err != nil {
		return fmt.Errorf("setting up the controller of Clusters: %w", err)
	}
	each := handler.EnqueueRequestsFromMapFunc
	ofTemplate := each(func(ctx context.Context, template client.Object) []ctrl.Request {
		return append(r.waitingForSlices(), r.clustersUsing(ctx, template)...)
	})
	ofStamped := each(func(_ context.Context, obj client.Object) []ctrl.Request { return possibleClusters(obj) })
	return r.watchForClaims(ctrl.NewControllerManagedBy(mgr)).Named("cluster").WithOptions(watch.Options(r.Concurrency)).
		For(&clusterv1.Cluster{}, builder.WithPredicates(watch.ClusterChanged)).
		Watches(&clusterv1.Cluster{}, each(func(context.Context, client.Object) []ctrl.Request { return r.waitingForSlices() }), builder.WithPredicates(watch.OnlyDeletions)).
		Watches(&clusterv1.ClusterClass{}, each(r.requestsOfClass)).
		Watches(&ipamv1.IPAddressClaim{}, each(r.clustersInConflict)).
		Watches(&ippoolv1.IPPoolTemplate{}, ofTemplate, builder.WithPredicates(predicate.Or(
			predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.Funcs{UpdateFunc: readabilityChanged}))).
		Watches(&ippoolv1.IPPoolTemplate{}, each(func(context.Context, client.Object) []ctrl.Request { return r.waitingForSlices() }),
			builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, each(r.clustersStamping)).
		Watches(&ippoolv1.IPPool{}, ofStamped).
		Watches(&ippoolv1.IPSlice{}, ofStamped).
		WatchesRawSource(source.Func(r.watchSlices)).
		Watches(&corev1.Namespace{}, each(r.clustersIn), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(watch.Pools(r.Pools, func(_ context.Context, pool *provider.Pool, moved bool, q watch.Queue) {
			for _, request := range possibleClusters(pool) {
				q.Add(request)
			}
			if moved {
				for _, request := range r.waitingForSlices() {
					q.AddAfter(request, watch.CountDelay)
				}
			}
		})).
		WatchesRawSource(watch.Unclaimed(r.Inventory, func(context.Context) []ctrl.Request { return r.waitingForSlices() })).
		Complete(r)
}

// watchSlices queues the Cluster of each IPSlice in which a reservation or another slice has come or gone.
func (r *reconciler) watchSlices(ctx context.Context, q watch.Queue) error {
	return r.Inventory.Subscribe(ctx, func(cause metav1.Object, changed iprange.Set) {
		switch cause.(type) {
		case *ippoolv1.IPReservation, *ippoolv1.IPSlice:
			for h := range r.Inventory.All().In(changed) {
				if h.Use == network.Slice {
					q.Add(ctrl.Request{NamespacedName: client.ObjectKey{Namespace: h.Namespace, Name: h.Cluster}})
				}
			}
		}
	})
}

// readabilityChanged reports whether a template's annotations have become readable, or have ceased to be.
func readabilityChanged(e event.UpdateEvent) bool {
	faults := func(obj client.Object) int {
		_, errs := stamp.Parse(obj.(*ippoolv1.IPPoolTemplate))
		return len(errs)
	}
	return !maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations()) && faults(e.ObjectOld) != faults(e.ObjectNew)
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

func (r *reconciler) waitingForSlices() (requests []ctrl.Request) {
	r.withoutRoom.Range(func(request, _ any) bool {
		requests = append(requests, request.(ctrl.Request))
		return true
	})
	return requests
}

func (r *reconciler) clustersUsing(ctx context.Context, template client.Object) (requests []ctrl.Request) {
	var classes clusterv1.ClusterClassList
	if err := r.client.List(ctx, &classes, client.InNamespace(template.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list ClusterClasses")
	}
	for i := range classes.Items {
		if names, _ := topology.PoolTemplates(&classes.Items[i]); slices.Contains(names, template.GetName()) {
			requests = append(requests, r.requestsOfClass(ctx, &classes.Items[i])...)
		}
	}
	return requests
}

// clustersStamping returns the Clusters whose templates name a CRD's kind, in whatever letter case.
func (r *reconciler) clustersStamping(ctx context.Context, crd client.Object) (requests []ctrl.Request) {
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

// clustersInConflict returns the Cluster that a claim's pool has the stamped name of, if that waits for the name.
func (r *reconciler) clustersInConflict(ctx context.Context, obj client.Object) []ctrl.Request {
	named := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.(*ipamv1.IPAddressClaim).Spec.PoolRef.Name}}
	return slices.DeleteFunc(possibleClusters(named), func(request ctrl.Request) bool {
		cluster := &clusterv1.Cluster{}
		if r.client.Get(ctx, request.NamespacedName, cluster, client.UnsafeDisableDeepCopy) != nil {
			return true
		}
		ready := meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition)
		return ready == nil || ready.Reason != ippoolv1.NameConflictReason
	})
}

func (r *reconciler) requestsOfClass(ctx context.Context, class client.Object) []ctrl.Request {
	return watch.All(ctx, r.Cache, &clusterv1.ClusterList{}, client.MatchingFields{index.ClusterClassRefPath: client.ObjectKeyFromObject(class).String()})
}

func (r *reconciler) clustersIn(ctx context.Context, namespace client.Object) []ctrl.Request {
	return watch.All(ctx, r.Cache, &clusterv1.ClusterList{}, client.InNamespace(namespace.GetName()))
}
