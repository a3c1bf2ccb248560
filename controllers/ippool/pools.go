package ippool

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// poolWatches keeps an informer on each kind of pool for as long as its CRD exists.
type poolWatches struct {
	dynamic   dynamic.Interface
	namespace string

	mu      sync.RWMutex
	watches map[schema.GroupKind]*poolWatch
}

type poolWatch struct {
	resource schema.GroupVersionResource
	informer toolscache.SharedIndexInformer
	stop     context.CancelFunc
}

// start watches a kind at its storage version until ctx ends or stop is called, and reports each pool that changes.
func (w *poolWatches) start(ctx context.Context, kind provider.Kind, changed func(plan.Ref)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if running, ok := w.watches[kind.GroupKind]; ok {
		if running.resource == kind.Resource {
			return nil
		}
		running.stop()
	}

	informer := dynamicinformer.NewFilteredDynamicInformer(w.dynamic, kind.Resource, w.namespace, 0, nil, nil).Informer()
	if err := informer.SetTransform(Trim); err != nil {
		return fmt.Errorf("watching %s: %w", kind.CRDName(), err)
	}
	report := func(obj any) {
		if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
			changed(plan.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: name.Namespace, Name: name.Name})
		}
	}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: report, DeleteFunc: report, UpdateFunc: func(_, obj any) { report(obj) },
	}); err != nil {
		return fmt.Errorf("watching %s: %w", kind.CRDName(), err)
	}
	ctx, stop := context.WithCancel(ctx)
	w.watches[kind.GroupKind] = &poolWatch{resource: kind.Resource, informer: informer, stop: stop}
	go informer.RunWithContext(ctx)
	return nil
}

func (w *poolWatches) stop(kind schema.GroupKind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if running, ok := w.watches[kind]; ok {
		running.stop()
		delete(w.watches, kind)
	}
}

// get returns a pool, which the caller must not modify. Until the informer has synced it asks the API server,
// so that a kind which may not be listed gives an error and not a wait.
func (w *poolWatches) get(ctx context.Context, kind provider.Kind, ref plan.Ref, from freshness) (*unstructured.Unstructured, error) {
	watch := w.of(kind.GroupKind)
	if from == fromServer || watch == nil || watch.resource != kind.Resource || !watch.informer.HasSynced() {
		return w.dynamic.Resource(kind.Resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	}
	obj, _, err := watch.informer.GetStore().GetByKey(toolscache.NewObjectName(ref.Namespace, ref.Name).String())
	if err != nil {
		return nil, err
	}
	pool, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return nil, apierrors.NewNotFound(kind.Resource.GroupResource(), ref.Name)
	}
	return pool, nil
}

func (w *poolWatches) of(kind schema.GroupKind) *poolWatch {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.watches[kind]
}
