package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipslices,verbs=get;list;watch

// Inventory is a network.Inventory that follows the manager's caches, in every replica.
type Inventory struct {
	*network.Inventory
	synced []toolscache.InformerSynced
	// whole stays true, so that a kind of pool that is installed later does not take the manager out of service.
	whole atomic.Bool

	mu          sync.RWMutex
	subscribers []*workqueue.Typed[*notice]
}

// notice is a change that a subscriber has yet to hear of.
type notice struct {
	cause   metav1.Object
	changed iprange.Set
}

// WatchInventory must be called before the pools are started.
func WatchInventory(ctx context.Context, informers cache.Informers, pools *provider.Pools) (*Inventory, error) {
	x := &Inventory{Inventory: network.NewInventory(pools.Find), synced: []toolscache.InformerSynced{pools.Settled}}
	for _, obj := range []client.Object{
		&ipamv1.IPAddress{}, &ipamv1.IPAddressClaim{}, &clusterv1.Cluster{}, &clusterv1.Machine{}, &ippoolv1.IPAddressClaimTemplate{}, &ippoolv1.IPReservation{},
		&ippoolv1.IPPool{}, &ippoolv1.IPSlice{},
	} {
		informer, err := informers.GetInformer(ctx, obj, cache.BlockUntilSynced(false))
		if err != nil {
			return nil, fmt.Errorf("watching %T: %w", obj, err)
		}
		handler, err := informer.AddEventHandler(provider.OnChange(x.change))
		if err != nil {
			return nil, fmt.Errorf("watching %T: %w", obj, err)
		}
		x.synced = append(x.synced, handler.HasSynced)
	}
	pools.SubscribeNative(x.change)
	pools.Subscribe(func(before, after *provider.Pool) {
		var sides [2]client.Object
		for i, pool := range []*provider.Pool{before, after} {
			if pool != nil {
				sides[i] = pool
			}
		}
		x.change(sides[0], sides[1])
	})
	return x, nil
}

func (x *Inventory) change(before, after client.Object) {
	changed := x.Change(before, after)
	x.mu.RLock()
	subscribers := x.subscribers
	x.mu.RUnlock()
	for i := 0; i < len(subscribers) && len(changed) > 0; i++ {
		subscribers[i].Add(&notice{cause: cmp.Or(after, before), changed: changed})
	}
}

// Synced reports whether the inventory has all of Cluster API's objects, and the pools, which give each address its network.
func (x *Inventory) Synced() bool {
	if !x.whole.Load() && !slices.ContainsFunc(x.synced, func(synced toolscache.InformerSynced) bool { return !synced() }) {
		x.whole.Store(true)
	}
	return x.whole.Load()
}

// Subscribe waits until the inventory is whole, and then calls changed with the addresses that an object may have taken or freed.
// It calls from a goroutine of its own until ctx ends, since a slow subscriber would otherwise keep the guard and the ledgers out of date.
func (x *Inventory) Subscribe(ctx context.Context, changed func(cause metav1.Object, ips iprange.Set)) error {
	if !toolscache.WaitForCacheSync(ctx.Done(), x.Synced) {
		return ctx.Err()
	}
	notices := workqueue.NewTyped[*notice]()
	context.AfterFunc(ctx, notices.ShutDown)
	go func() {
		for n, ended := notices.Get(); !ended; n, ended = notices.Get() {
			changed(n.cause, n.changed)
			notices.Done(n)
		}
	}()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.subscribers = append(x.subscribers, notices)
	return nil
}
