package provider

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// nativePoolIndex indexes native claims and addresses by the namespace and name of their pool.
const nativePoolIndex = "provider.pool"

func indexByPool(obj any) ([]string, error) {
	var pool toolscache.ObjectName
	switch obj := obj.(type) {
	case *ipamv1.IPAddressClaim:
		pool = toolscache.NewObjectName(obj.Namespace, obj.Spec.PoolRef.Name)
	case *ipamv1.IPAddress:
		pool = toolscache.NewObjectName(obj.Namespace, obj.Spec.PoolRef.Name)
	default:
		return nil, nil
	}
	return []string{pool.String()}, nil
}

// AppendNative adds a pool's native claims or addresses to a list of Cluster API's. The items must not be modified.
// Until the cache has synced it asks the API server, and adds those of the whole namespace.
func (p *Pools) AppendNative(ctx context.Context, list client.ObjectList, pool schema.GroupKind, key client.ObjectKey) error {
	name := natives[pool].kindFor(list)
	if name.Empty() {
		return nil
	}
	w := p.watchOf(name)
	if w == nil || !w.informer.HasSynced() {
		return nativeReader{Reader: p.live, catalog: p.catalog}.appendNative(ctx, list, name, client.InNamespace(key.Namespace))
	}
	objects, err := w.informer.GetIndexer().ByIndex(nativePoolIndex, key.String())
	if err != nil {
		return fmt.Errorf("reading the cache of %s: %w", w.kind.CRDName(), err)
	}
	for _, obj := range objects {
		appendTo(list, obj.(client.Object))
	}
	return nil
}

// SubscribeNative is Subscribe for native claims and addresses. It may report one as new twice.
func (p *Pools) SubscribeNative(changed func(before, after client.Object)) {
	p.mu.Lock()
	p.nativeSubscribers = append(p.nativeSubscribers, changed)
	p.mu.Unlock()
	for _, w := range p.running() {
		if w.isNative() {
			for _, obj := range w.informer.GetStore().List() {
				changed(nil, obj.(client.Object))
			}
		}
	}
}

func (p *Pools) publishNative(before, after client.Object) {
	p.mu.RLock()
	subscribers := p.nativeSubscribers
	p.mu.RUnlock()
	for _, changed := range subscribers {
		changed(before, after)
	}
}

func (w *watch) isNative() bool {
	return nativeReaders[w.kind.GroupKind] != nil
}
