// Package watch has what the controllers share: sources, predicates and retries.
package watch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

const (
	// RetryInterval is the wait after a write that the caches were too old for. maxBackoff bounds that after an error.
	RetryInterval = 200 * time.Millisecond
	maxBackoff    = 30 * time.Second
	// CountDelay gathers the events about a template's Clusters and pools, since each look at it visits them all.
	CountDelay = 250 * time.Millisecond
)

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Options returns those of a controller with that many workers.
func Options(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](RetryInterval, maxBackoff),
	}
}

// IsOutdated reports whether a write has failed because the caches are behind. The event that they lack brings the object back.
func IsOutdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// Result ends a reconcile. An object that has changed or gone meanwhile is no error.
func Result(err error) (ctrl.Result, error) {
	if IsOutdated(err) || apierrors.IsNotFound(err) {
		return ctrl.Result{RequeueAfter: RetryInterval}, nil
	}
	return ctrl.Result{}, err
}

// LockedPatch returns a merge patch that applies only to that version of the object.
func LockedPatch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// ClusterChanged leaves out the writes to a Cluster's status that are not about its pools.
var ClusterChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*clusterv1.Cluster), e.ObjectNew.(*clusterv1.Cluster)
	return before.ResourceVersion == after.ResourceVersion || before.Generation != after.Generation ||
		!maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) || !equality.Semantic.DeepEqual(before.Status, after.Status)
}}

// Pools calls changed for each change to a pool. moved is true if it may have taken or freed addresses, or has arrived.
func Pools(pools *provider.Pools, changed func(ctx context.Context, pool *provider.Pool, moved bool, q Queue)) source.Source {
	return source.Func(func(ctx context.Context, q Queue) error {
		pools.WaitForSync(ctx)
		pools.Subscribe(func(before, after *provider.Pool) {
			moved := before == nil || after == nil || before.Network != after.Network || !slices.Equal(before.Addresses, after.Addresses) ||
				before.Wrapped != after.Wrapped && !stored.IsStamped(after) || stored.IsPaused(before) && !stored.IsPaused(after)
			changed(ctx, cmp.Or(after, before), moved, q)
		})
		return nil
	})
}

// Delayed queues requests after CountDelay.
func Delayed(requests handler.MapFunc) handler.EventHandler {
	return OnChange(func(ctx context.Context, before, after client.Object, q Queue) {
		for _, request := range slices.Concat(requests(ctx, cmp.Or(before, after)), requests(ctx, cmp.Or(after, before))) {
			q.AddAfter(request, CountDelay)
		}
	})
}

// OnlyDeletions leaves out all other events.
var OnlyDeletions = predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }, UpdateFunc: func(event.UpdateEvent) bool { return false }}

// All returns a request for each cached object of the list's kind that the options select.
func All(ctx context.Context, cache client.Reader, list client.ObjectList, options ...client.ListOption) (requests []ctrl.Request) {
	if err := cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Failed to list the objects that an event concerns")
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
		return nil
	})
	return requests
}

// OnChange calls changed for every event, with nil for the side on which the object does not exist.
func OnChange[R comparable](changed func(ctx context.Context, before, after client.Object, q workqueue.TypedRateLimitingInterface[R])) handler.TypedEventHandler[client.Object, R] {
	type queue = workqueue.TypedRateLimitingInterface[R]
	return handler.TypedFuncs[client.Object, R]{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { changed(ctx, nil, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { changed(ctx, e.ObjectOld, e.ObjectNew, q) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { changed(ctx, e.Object, nil, q) },
	}
}

// Unclaimed queues requests after CountDelay whenever a Cluster, a Machine, a slice or a reservation may have taken or freed an IP.
func Unclaimed(inventory *observe.Inventory, requests func(context.Context) []ctrl.Request) source.Source {
	return source.Func(func(ctx context.Context, q Queue) error {
		return inventory.Subscribe(ctx, func(cause metav1.Object, _ iprange.Set) {
			switch cause.(type) {
			case *clusterv1.Cluster, *clusterv1.Machine, *ippoolv1.IPAddressClaimTemplate, *ippoolv1.IPReservation, *ippoolv1.IPSlice:
				for _, request := range requests(ctx) {
					q.AddAfter(request, CountDelay)
				}
			}
		})
	})
}
