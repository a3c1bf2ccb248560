package provider

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Pool is a concrete pool and what its provider says about it. It may be shared, and so must not be modified.
type Pool struct {
	*unstructured.Unstructured
	Observation
	GroupKind schema.GroupKind
	// Network is the value of the network label, and Wrapped is true if the pool has the manager's label.
	Network string
	Wrapped bool
	// allocatable saves a search of all pools from working it out for each.
	allocatable iprange.Set
}

// Read asks a pool's provider about it.
func Read(obj *unstructured.Unstructured) *Pool {
	kind, labels := obj.GroupVersionKind().GroupKind(), obj.GetLabels()
	p := &Pool{Unstructured: obj, Observation: For(kind).Observe(obj), GroupKind: kind, Network: labels[ippoolv1.NetworkLabel]}
	_, p.Wrapped = labels[ippoolv1.PoolLabel]
	p.allocatable = p.Layout.Allocatable()
	return p
}

// Ref returns the reference to the pool.
func (p *Pool) Ref() Ref {
	return Ref{Group: p.GroupKind.Group, Kind: p.GroupKind.Kind, Namespace: p.GetNamespace(), Name: p.GetName()}
}

// Allocatable is the layout's, worked out once.
func (p *Pool) Allocatable() iprange.Set {
	return p.allocatable
}

// Shares returns the addresses that both pools may hand out on one network.
func (p *Pool) Shares(other *Pool) iprange.Set {
	if p.Network != other.Network || !p.allocatable.Overlaps(other.allocatable) || p.GetUID() == other.GetUID() {
		return nil
	}
	return p.allocatable.Intersect(other.allocatable)
}

// Pools watches every kind of pool, and of native claim and address, in all namespaces, for as long as its CRD exists.
type Pools struct {
	dynamic dynamic.Interface
	live    client.Reader
	catalog *Catalog
	cache   cache.Informers

	mu                sync.RWMutex
	crdsSynced        func() bool
	watches           map[schema.GroupKind]*watch
	subscribers       []func(before, after *Pool)
	nativeSubscribers []func(before, after client.Object)
}

type watch struct {
	kind     Kind
	informer toolscache.SharedIndexInformer
	stop     context.CancelFunc
	// published is true once the subscribers have had the first list.
	published func() bool
	// unreadable is set once a list is forbidden, or the first has had its time.
	unreadable atomic.Bool
}

// listPatience keeps a kind whose list never comes from stopping the manager, as when the API server cannot convert it.
const listPatience = time.Minute

// NewPools returns the pools of a management cluster. Until they are started, as a manager's runnable, they are read from the API server.
func NewPools(pools dynamic.Interface, live client.Reader, crds cache.Informers, catalog *Catalog) *Pools {
	return &Pools{dynamic: pools, live: live, catalog: catalog, cache: crds, watches: map[schema.GroupKind]*watch{}}
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Pools) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (p *Pools) Start(ctx context.Context) error {
	crds, err := p.cache.GetInformer(ctx, &apiextensionsv1.CustomResourceDefinition{})
	if err != nil {
		return err
	}
	handler, err := crds.AddEventHandler(OnChange(func(before, after *apiextensionsv1.CustomResourceDefinition) {
		if err := p.follow(ctx, before, after); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Failed to watch pools")
		}
	}))
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.crdsSynced = handler.HasSynced
	p.mu.Unlock()
	<-ctx.Done()
	return nil
}

// OnChange calls changed with nil for the side on which an object does not exist.
func OnChange[T client.Object](changed func(before, after T)) toolscache.ResourceEventHandler {
	var none T
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			changed(obj.(T), none)
		},
	}
}

// follow starts, restarts or stops the watch on a CRD's kind.
func (p *Pools) follow(ctx context.Context, before, crd *apiextensionsv1.CustomResourceDefinition) error {
	exists := crd != nil
	if !exists {
		crd = before
	}
	kind, served := KindOf(crd)
	w := &watch{kind: kind}
	wanted := exists && served && (w.isNative() || p.catalog.Accepts(kind.GroupKind))

	p.mu.Lock()
	defer p.mu.Unlock()
	if running, ok := p.watches[kind.GroupKind]; ok {
		if wanted && running.kind.Resource == kind.Resource {
			return nil
		}
		running.stop()
		delete(p.watches, kind.GroupKind)
	}
	if !wanted {
		return nil
	}

	indexers, handler := toolscache.Indexers{}, OnChange(p.publish)
	if w.isNative() {
		indexers[nativePoolIndex], handler = indexByPool, OnChange(p.publishNative)
	}
	w.informer = dynamicinformer.NewFilteredDynamicInformer(p.dynamic, kind.Resource, metav1.NamespaceAll, 0, indexers, nil).Informer()
	err := w.informer.SetTransform(func(in any) (any, error) {
		obj, ok := in.(*unstructured.Unstructured)
		if !ok {
			return in, nil
		}
		if obj.SetManagedFields(nil); w.isNative() {
			return ReadNative(obj), nil
		}
		return Read(obj), nil
	})
	registration, notAdded := w.informer.AddEventHandler(handler)
	if err := errors.Join(err, notAdded, w.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if apierrors.IsForbidden(err) {
			w.unreadable.Store(true)
		}
		toolscache.DefaultWatchErrorHandler(ctx, r, err)
	})); err != nil {
		return fmt.Errorf("watching %s: %w", kind.CRDName(), err)
	}
	w.published = registration.HasSynced
	time.AfterFunc(listPatience, func() { w.unreadable.Store(true) })
	ctx, w.stop = context.WithCancel(ctx)
	p.watches[kind.GroupKind] = w
	go w.informer.RunWithContext(ctx)
	return nil
}

// Subscribe calls changed for each pool that exists, and then for each change. A pool is nil where it does not exist.
func (p *Pools) Subscribe(changed func(before, after *Pool)) {
	p.mu.Lock()
	p.subscribers = append(p.subscribers, changed)
	p.mu.Unlock()
	for pool := range p.All() {
		changed(nil, pool)
	}
}

func (p *Pools) publish(before, after *Pool) {
	p.mu.RLock()
	subscribers := p.subscribers
	p.mu.RUnlock()
	for _, changed := range subscribers {
		changed(before, after)
	}
}

func (p *Pools) watchOf(kind schema.GroupKind) *watch {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.watches[kind]
}

func (p *Pools) running() []*watch {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.Collect(maps.Values(p.watches))
}

// All returns the cached pools, in no order.
func (p *Pools) All() iter.Seq[*Pool] {
	return func(yield func(*Pool) bool) {
		for _, w := range slices.DeleteFunc(p.running(), (*watch).isNative) {
			for _, obj := range w.informer.GetStore().List() {
				if !yield(obj.(*Pool)) {
					return
				}
			}
		}
	}
}

// Synced reports whether All covers every kind of pool.
func (p *Pools) Synced() bool {
	return p.everyWatch(func(w *watch) bool { return w.informer.HasSynced() })
}

// Settled reports whether All and the subscribers have every kind of pool that can be read.
func (p *Pools) Settled() bool {
	return p.everyWatch(func(w *watch) bool { return w.published() || w.unreadable.Load() })
}

func (p *Pools) everyWatch(is func(*watch) bool) bool {
	p.mu.RLock()
	crdsSynced := p.crdsSynced
	p.mu.RUnlock()
	return crdsSynced != nil && crdsSynced() && !slices.ContainsFunc(p.running(), func(w *watch) bool { return !is(w) })
}

// WaitForSync waits until the pools have settled, which saves a controller that starts from reading them one by one.
func (p *Pools) WaitForSync(ctx context.Context) {
	toolscache.WaitForCacheSync(ctx.Done(), p.Settled)
}

// Get returns a pool from the cache. Until that has synced it asks the API server,
// so that a kind which may not be listed gives an error and not a wait.
func (p *Pools) Get(ctx context.Context, kind Kind, namespace, name string) (*Pool, error) {
	w := p.watchOf(kind.GroupKind)
	if w == nil || w.kind.Resource != kind.Resource || !w.informer.HasSynced() {
		return p.Fetch(ctx, kind, namespace, name)
	}
	pool := p.Cached(Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name})
	if pool == nil {
		return nil, apierrors.NewNotFound(kind.Resource.GroupResource(), name)
	}
	return pool, nil
}

// Cached returns a pool from the cache alone, or nil.
func (p *Pools) Cached(ref Ref) *Pool {
	w := p.watchOf(ref.GroupKind())
	if w == nil {
		return nil
	}
	obj, _, _ := w.informer.GetStore().GetByKey(toolscache.NewObjectName(ref.Namespace, ref.Name).String())
	pool, _ := obj.(*Pool)
	return pool
}

// Find returns the cached pool that a poolRef means in a namespace, or nil.
func (p *Pools) Find(poolRef ipamv1.IPPoolReference, namespace string) *Pool {
	ref := RefTo(poolRef)
	if w := p.watchOf(ref.GroupKind()); w != nil {
		ref.Namespace = w.kind.Scoped(namespace)
	}
	return p.Cached(ref)
}

// Fetch returns a pool from the API server.
func (p *Pools) Fetch(ctx context.Context, kind Kind, namespace, name string) (*Pool, error) {
	obj, err := p.Client(kind, namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return Read(obj), nil
}

// FetchAll returns every pool from the API server.
func (p *Pools) FetchAll(ctx context.Context) ([]*Pool, error) {
	kinds, err := p.catalog.PoolKinds(ctx)
	if err != nil {
		return nil, err
	}
	return List(ctx, p.dynamic, kinds, metav1.NamespaceAll)
}

// Client returns the client for a kind's pools in a namespace, at the storage version.
func (p *Pools) Client(kind Kind, namespace string) dynamic.ResourceInterface {
	return p.dynamic.Resource(kind.Resource).Namespace(namespace)
}

// List reads the pools of some kinds from the API server. The namespace does not apply to cluster-scoped kinds.
func List(ctx context.Context, from dynamic.Interface, kinds []Kind, namespace string) ([]*Pool, error) {
	var pools []*Pool
	for _, kind := range kinds {
		list, err := from.Resource(kind.Resource).Namespace(kind.Scoped(namespace)).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", kind.CRDName(), err)
		}
		for i := range list.Items {
			pools = append(pools, Read(&list.Items[i]))
		}
	}
	return pools, nil
}
