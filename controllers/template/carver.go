package template

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"go4.org/netipx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// cacheTimeout is how long the cache is given to show a slice.
const cacheTimeout = 5 * time.Second

// carver hands out slices. It enters each in the slice store before any pool has it, and takes it out again only once
// its template has reserved it. So a slice is always in one of the two, and both are read from the API server.
type carver struct {
	*shared
	// waiting has the ctrl.Request of each Cluster that found no room.
	waiting sync.Map
}

// poolWriter creates or patches a pool.
type poolWriter func(c client.Client, pool *unstructured.Unstructured) error

// search picks a slice among free addresses, or returns a *stamp.Problem. It may fit a new pool to the slice's subnet.
type search func(free iprange.Set, pool *unstructured.Unstructured) (iprange.Set, error)

// write appends the slice that find picks to the pool's spec, unless find is nil, and stores the pool.
func (c *carver) write(ctx context.Context, j *job, pool *unstructured.Unstructured, find search, writer poolWriter) error {
	store := func(with client.Client, pool *unstructured.Unstructured) error {
		if err := writer(with, pool); err != nil {
			return fmt.Errorf("writing %s %s: %w", j.kind.Kind, j.name, err)
		}
		return nil
	}
	if find == nil {
		return store(c.client, pool)
	}
	// Noted before the search, so that an address which comes free during it is not missed.
	request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(j.cluster)}
	_, alsoStarved := c.waiting.Swap(request, struct{}{})

	if err := c.checkRoomInCache(ctx, j, pool, find); err != nil {
		return err
	}

	var slice iprange.Set
	err := c.slices.update(ctx, func(all *stored.Slices) (err error) {
		if slice, err = c.carve(ctx, j, pool, find, all); err != nil {
			return err
		}
		if !alsoStarved {
			c.waiting.Delete(request)
		}
		spec, _ := pool.Object["spec"].(map[string]any)
		pool.Object["spec"] = map[string]any(stamp.Spec(spec).WithAddresses(slice))
		if len(slice.Without(provider.Read(pool).Addresses)) > 0 {
			return stamp.Problemf(ippoolv1.InvalidTemplateReason, "%s does not take its ranges from spec.addresses. Use a template without carve.", j.kind.Kind)
		}
		// A pool that would be refused, or that another manager has written already, takes no slice.
		return store(client.NewDryRunClient(c.client), pool.DeepCopy())
	})
	if err == nil {
		err = store(c.client, pool)
	}
	if err == nil {
		c.awaitCache(ctx, j, slice)
	}
	return err
}

// checkRoomInCache answers a Cluster that had found no room from the caches, since every change of any pool brings it back.
// If they are behind, the event that they lack does so once more.
func (c *carver) checkRoomInCache(ctx context.Context, j *job, pool *unstructured.Unstructured, find search) error {
	if was := meta.FindStatusCondition(j.cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition); was == nil || was.Reason != ippoolv1.ExhaustedReason {
		return nil
	}
	var templates ippoolv1.IPPoolTemplateList
	if err := c.client.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	_, err := find(j.parsed.From.Without(takenOn(provider.Read(pool).Network, c.Pools.All(), templates.Items)), pool.DeepCopy())
	return err
}

// carve finds a slice and enters it. One that an interrupted attempt has entered for this pool is used first.
func (c *carver) carve(ctx context.Context, j *job, obj *unstructured.Unstructured, find search, all *stored.Slices) (iprange.Set, error) {
	pool := provider.Read(obj)
	var templates ippoolv1.IPPoolTemplateList
	if err := c.live.List(ctx, &templates); err != nil {
		return nil, fmt.Errorf("looking for the addresses that are reserved: %w", err)
	}
	all.Carved = slices.DeleteFunc(all.Carved, func(carved stored.Carved) bool { return c.isSettled(ctx, carved, templates.Items) })
	pools := c.Pools.All()
	if !c.Pools.Synced() {
		fetched, err := c.Pools.FetchAll(ctx)
		if err != nil {
			return nil, fmt.Errorf("looking for the addresses that are taken: %w", err)
		}
		pools = slices.Values(fetched)
	}

	entry := stored.Carved{Template: nameOf(j.parsed), Cluster: nameOf(j.cluster), ClusterUID: j.cluster.UID, Network: pool.Network}
	taken := takenOn(pool.Network, pools, templates.Items)
	var entered, others iprange.Set
	for _, carved := range all.Carved {
		if carved.Template == entry.Template && carved.ClusterUID == entry.ClusterUID {
			entered = entered.Union(carved.Ranges.Set)
		} else if carved.Network == pool.Network {
			others = append(others, carved.Ranges.Set...)
		}
	}
	for _, backup := range all.Backups {
		exists := slices.ContainsFunc(templates.Items, func(t ippoolv1.IPPoolTemplate) bool { return t.UID == backup.UID })
		if !exists && backup.Network == pool.Network {
			others = append(others, backup.Ranges.Set...)
		}
	}
	if taken = taken.Union(others); pool.Network != j.parsed.Network() {
		taken = taken.Union(j.parsed.Reserved)
	}

	free := j.parsed.From.Without(taken)
	if len(entered) > 0 {
		if slice, err := find(free.Intersect(entered), obj); err == nil {
			return slice, nil
		}
	}
	var err error
	if entry.Ranges.Set, err = find(free, obj); err == nil {
		all.Carved = append(all.Carved, entry)
	}
	return entry.Ranges.Set, err
}

// isSettled reports whether a slice has been reserved by its template, or its Cluster is gone.
func (c *carver) isSettled(ctx context.Context, carved stored.Carved, templates []ippoolv1.IPPoolTemplate) bool {
	for i := range templates {
		if nameOf(&templates[i]) == carved.Template && len(carved.Ranges.Without(reservedBy(&templates[i]))) == 0 {
			return true
		}
	}
	isGone := func(from client.Reader) bool {
		cluster := &clusterv1.Cluster{}
		err := from.Get(ctx, client.ObjectKey(carved.Cluster), cluster, client.UnsafeDisableDeepCopy)
		return apierrors.IsNotFound(err) || err == nil && cluster.UID != carved.ClusterUID
	}
	return isGone(c.client) && isGone(c.live)
}

func reservedBy(template *ippoolv1.IPPoolTemplate) iprange.Set {
	reserved, _ := iprange.ParseList(template.Annotations[ippoolv1.ReservedAnnotation])
	return reserved
}

// takenOn returns the addresses on a network that a pool has or a template reserves, and the gateways of both.
func takenOn(network string, pools iter.Seq[*provider.Pool], templates []ippoolv1.IPPoolTemplate) iprange.Set {
	var ranges []netipx.IPRange
	for pool := range pools {
		if pool.Network == network {
			ranges = append(ranges, pool.Addresses...)
			if pool.Gateway.IsValid() {
				ranges = append(ranges, netipx.IPRangeFrom(pool.Gateway, pool.Gateway))
			}
		}
	}
	for i := range templates {
		if t := &templates[i]; t.Spec.Metadata.Labels[ippoolv1.NetworkLabel] == network {
			parsed, _ := stamp.Parse(t)
			ranges = append(append(ranges, parsed.Reserved...), parsed.Gateways()...)
		}
	}
	return iprange.Of(ranges...)
}

// awaitCache keeps the Cluster's next reconcile from taking its new pool for a missing one.
func (c *carver) awaitCache(ctx context.Context, j *job, slice iprange.Set) {
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, cacheTimeout, true, func(ctx context.Context) (bool, error) {
		pool, err := c.Pools.Get(ctx, j.kind, j.cluster.Namespace, j.name)
		return err == nil && len(slice.Without(pool.Addresses)) == 0, nil
	})
}
