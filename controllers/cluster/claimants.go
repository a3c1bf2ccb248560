package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// claimants has the Clusters that get addresses from a template, so that events about claims and pools queue no others.
type claimants struct {
	mu sync.RWMutex
	// waiting is true for a Cluster that lacks an address, and from before it is read until it is known to lack none.
	waiting map[client.ObjectKey]bool
}

func (c *claimants) note(cluster client.ObjectKey, waiting bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting[cluster] = waiting
}

func (c *claimants) forget(cluster client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, cluster)
}

// near returns those that could use a pool in the namespace, or a cluster-scoped one: all of them, or those that wait.
func (c *claimants) near(namespace string, all bool) (requests []ctrl.Request) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for cluster, waiting := range c.waiting {
		if (all || waiting) && (namespace == "" || namespace == cluster.Namespace) {
			requests = append(requests, ctrl.Request{NamespacedName: cluster})
		}
	}
	return requests
}

// of returns those for which a claim, or the claim of an address, could have one of the ClaimNames.
func (c *claimants) of(_ context.Context, obj client.Object) []ctrl.Request {
	if address, ok := obj.(*ipamv1.IPAddress); ok {
		obj = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: address.Namespace, Name: address.Spec.ClaimRef.Name}}
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.DeleteFunc(possibleClusters(obj), func(request ctrl.Request) bool {
		_, known := c.waiting[request.NamespacedName]
		return !known
	})
}

// watchForClaims adds the watches that a Cluster's addresses need beyond those of its pools.
func (r *reconciler) watchForClaims(b *builder.Builder) *builder.Builder {
	each := handler.EnqueueRequestsFromMapFunc
	inNamespace := func(all bool) handler.EventHandler {
		return each(func(_ context.Context, obj client.Object) []ctrl.Request {
			return r.claimants.near(obj.GetNamespace(), all)
		})
	}
	anywhere := each(func(context.Context, client.Object) []ctrl.Request { return r.claimants.near("", true) })
	return b.
		Watches(&ipamv1.IPAddressClaim{}, each(r.claimants.of)).
		Watches(&ipamv1.IPAddress{}, each(r.claimants.of)).
		// A Cluster that was ahead in a pool's queue may have gone.
		Watches(&ipamv1.IPAddressClaim{}, each(func(_ context.Context, claim client.Object) []ctrl.Request {
			if claim.GetLabels()[ippoolv1.ClaimTemplateLabel] == "" {
				return nil
			}
			return r.claimants.near("", false)
		}), builder.WithPredicates(watch.OnlyDeletions)).
		Watches(&ippoolv1.IPPool{}, inNamespace(false)).
		// A new IPPool or a redirect may lead to a pool that has an IP which a Cluster came with.
		Watches(&ippoolv1.IPPool{}, inNamespace(true), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&ippoolv1.IPAddressClaimTemplate{}, anywhere, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, inNamespace(false)).
		WatchesRawSource(source.Func(func(ctx context.Context, q watch.Queue) error {
			r.Pools.WaitForSync(ctx)
			r.Pools.Subscribe(func(before, after *provider.Pool) {
				// A pool that has grown may now have an IP that a Cluster came with, and one in a slice may have arrived.
				grown := after != nil && (before == nil || before.GetGeneration() != after.GetGeneration() || stored.IsInSlice(after) && stored.IsPaused(before) != stored.IsPaused(after))
				for _, request := range r.claimants.near(cmp.Or(after, before).GetNamespace(), grown) {
					q.Add(request)
				}
			})
			return nil
		}))
}
