package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// cacheTimeout is how long the cache is given to show a slice.
const cacheTimeout = 5 * time.Second

// writeWithSlice appends a slice to a pool's spec, and writes the pool. It enters the slice in the store before any pool has it,
// and takes it out again only once its template's ledger has it. So a slice is always in one of the two, and both are read from the API server.
func (a applier) writeWithSlice(ctx context.Context, w plan.Write) (slice iprange.Set, err error) {
	pool := w.Object.(*unstructured.Unstructured)
	// Noted before the search, so that an address which comes free during it is not missed.
	request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(a.cluster)}
	_, alsoStarved := a.withoutRoom.Swap(request, struct{}{})
	if err := a.checkRoomInCache(ctx, pool, w.Slice); err != nil {
		return nil, err
	}

	err = a.Slices.Update(ctx, func(all *stored.Slices) (err error) {
		if slice, err = a.carve(ctx, pool, w.Slice, all); err != nil {
			return err
		}
		if !alsoStarved {
			a.withoutRoom.Delete(request)
		}
		stamp.LiveOf(provider.Read(pool)).Spec.WithAddresses(slice).PutInto(pool)
		if len(slice.Without(provider.Read(pool).Addresses)) > 0 {
			return message.Problemf(ippoolv1.InvalidTemplateReason, "%s does not take its ranges from spec.addresses. Use a template without carve.", w.Kind)
		}
		// A pool that would be refused, or that another manager has written already, takes no slice.
		trial := w
		trial.Object = pool.DeepCopy()
		return a.send(ctx, client.NewDryRunClient(a.client), trial)
	})
	if err == nil {
		err = a.send(ctx, a.client, w)
	}
	if err != nil {
		return nil, err
	}
	// The Cluster's next reconcile must not take its new pool for a missing one.
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, cacheTimeout, true, func(context.Context) (bool, error) {
		return a.isCached(provider.Read(pool), slice), nil
	})
	return slice, nil
}

func (a applier) isCached(pool *provider.Pool, slice iprange.Set) bool {
	if pool.GroupKind != provider.SliceKind.GroupKind {
		cached := a.Pools.Cached(pool.Ref())
		return !a.Pools.Synced() || cached != nil && cached.Addresses.Covers(slice)
	}
	for h := range a.Inventory.All().In(slice) {
		if h.Pool == pool.Ref() {
			return true
		}
	}
	return false
}

// checkRoomInCache answers a Cluster that had found no room from the caches, since every change of any pool brings it back.
// If they are behind, the event that they lack does so once more.
func (a applier) checkRoomInCache(ctx context.Context, pool *unstructured.Unstructured, search *plan.Slice) error {
	if len(search.Given) > 0 {
		return a.checkGiven(ctx, pool, search, a.Spans())
	}
	if was := meta.FindStatusCondition(a.cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition); was == nil || was.Reason != ippoolv1.ExhaustedReason {
		return nil
	}
	var templates ippoolv1.IPPoolTemplateList
	if err := a.Cache.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	network := provider.Read(pool).Network
	_, err := a.find(ctx, search, a.Uncarved(network, search.Template.From, stamp.TakenOn(network, slices.Values(a.Spans()), templates.Items)), pool.DeepCopy())
	return err
}

// find searches the free addresses, of which there are none while another management cluster is seen to carve them too.
func (a applier) find(ctx context.Context, search *plan.Slice, free iprange.Set, pool *unstructured.Unstructured) (iprange.Set, error) {
	site, err := a.Site(ctx)
	if err != nil {
		return nil, err
	}
	reservations := a.Inventory.ReservationsOn(search.Template.Network())
	if len(search.Template.Contesting(slices.Values(a.Spans()), site, reservations)) > 0 {
		free = nil
	}
	unsettled, err := a.unsettledRanges(ctx, search.Template)
	if err != nil {
		return nil, err
	}
	for _, other := range unsettled {
		free = free.Without(other.ranges)
	}
	slice, err := search.Find(free, pool)
	if message.ReasonOf(err) == ippoolv1.ExhaustedReason {
		err = message.Problemf(ippoolv1.ExhaustedReason, "%s", strings.TrimSpace(err.Error()+" "+plan.ExplainReservations(search.Template, reservations)))
	}
	return slice, err
}

// carve finds a slice and enters it. One that an interrupted attempt has entered for this pool is used first.
func (a applier) carve(ctx context.Context, obj *unstructured.Unstructured, search *plan.Slice, all *stored.Slices) (iprange.Set, error) {
	pool := provider.Read(obj)
	var templates ippoolv1.IPPoolTemplateList
	if err := a.live.List(ctx, &templates); err != nil {
		return nil, fmt.Errorf("looking for the addresses that templates list: %w", err)
	}
	all.Carved = slices.DeleteFunc(all.Carved, func(carved stored.Carved) bool { return a.isSettled(ctx, carved, templates.Items) })
	pools := a.Spans()
	// A ledger cannot tell whose a range is that a Cluster has come with.
	if !a.Pools.Synced() || len(search.Given) > 0 {
		var err error
		if pools, err = a.FetchSpans(ctx, a.live); err != nil {
			return nil, err
		}
	}

	entry := stored.Carved{Template: stored.NameOf(search.Template), Cluster: stored.NameOf(a.cluster), ClusterUID: a.cluster.UID, Network: pool.Network}
	taken := stamp.TakenOn(pool.Network, slices.Values(pools), templates.Items)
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
	if entry.Ranges.Set = search.Given; len(search.Given) > 0 {
		err := a.checkGiven(ctx, obj, search, pools)
		if promised := iprange.Of(others...).Intersect(search.Given); err == nil && len(promised) > 0 {
			err = rangeTaken(search, message.List(promised.Strings())+" has just been promised to another Cluster")
		}
		if err == nil && !entered.Covers(search.Given) {
			all.Carved = append(all.Carved, entry)
		}
		return search.Given, err
	}
	if taken = taken.Union(others); pool.Network != search.Template.Network() {
		taken = taken.Union(search.Template.Listed())
	}

	free := a.Uncarved(pool.Network, search.Template.From, taken)
	if len(entered) > 0 {
		if slice, err := a.find(ctx, search, free.Intersect(entered), obj); err == nil {
			return slice, nil
		}
	}
	var err error
	if entry.Ranges.Set, err = a.find(ctx, search, free, obj); err == nil {
		all.Carved = append(all.Carved, entry)
	}
	return entry.Ranges.Set, err
}

// isSettled reports whether a slice is in its template's ledger, or its Cluster is gone. One that lies outside the template's ranges stays until then.
func (a applier) isSettled(ctx context.Context, carved stored.Carved, templates []ippoolv1.IPPoolTemplate) bool {
	for i := range templates {
		if stored.NameOf(&templates[i]) != carved.Template {
			continue
		}
		if ledger, _, _ := stored.ReadTemplateLedger(&templates[i]); ledger.Slices.Covers(carved.Ranges.Set) {
			return true
		}
	}
	isGone := func(from client.Reader) bool {
		cluster := &clusterv1.Cluster{}
		err := from.Get(ctx, client.ObjectKey(carved.Cluster), cluster, client.UnsafeDisableDeepCopy)
		return apierrors.IsNotFound(err) || err == nil && cluster.UID != carved.ClusterUID
	}
	return isGone(a.client) && isGone(a.live)
}
