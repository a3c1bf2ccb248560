package observe

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
)

const (
	// listAfter is the number of old objects' owners of one kind that are read one by one within listKeptFor.
	listAfter   = 100
	listKeptFor = 20 * time.Second
)

// ownerLists answers from one list of a kind when many of its objects are asked for, as they are after a start.
type ownerLists struct {
	metadata metadata.Interface
	started  time.Time
	// kinds has the *ownerList of each schema.GroupVersionResource that has been asked for lately.
	kinds sync.Map
}

type ownerList struct {
	mu    sync.Mutex
	asked int
	items map[types.UID]listedOwner
}

type listedOwner struct {
	namespace string
	owners    []metav1.OwnerReference
}

// find returns the own owner references of a dependent's owner, which may be out of date. It finds nothing if the kind
// has not been listed, or may not be.
func (l *ownerLists) find(ctx context.Context, dependent metav1.Object, resource schema.GroupVersionResource, namespace string, uid types.UID) (*metav1.ObjectMeta, bool) {
	stored, known := l.kinds.LoadOrStore(resource, &ownerList{})
	if !known {
		time.AfterFunc(listKeptFor, func() { l.kinds.Delete(resource) })
	}
	list := stored.(*ownerList)
	list.mu.Lock()
	defer list.mu.Unlock()
	// The owners of new objects come one at a time, and each list would lack the next.
	if created := dependent.GetCreationTimestamp().Time; created.Before(l.started) || time.Since(created) > listKeptFor {
		list.asked++
	}
	if list.items == nil && list.asked == listAfter {
		list.items = map[types.UID]listedOwner{}
		// What a failure leaves out is read one by one.
		_ = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return l.metadata.Resource(resource).List(ctx, paged(options))
		}).EachListItem(ctx, metav1.ListOptions{ResourceVersion: anyVersion}, func(item runtime.Object) error {
			obj := item.(*metav1.PartialObjectMetadata)
			list.items[obj.UID] = listedOwner{namespace: shared(obj.Namespace), owners: trimOwners(obj.OwnerReferences)}
			return nil
		})
	}
	item, found := list.items[uid]
	return &metav1.ObjectMeta{Namespace: item.namespace, OwnerReferences: item.owners}, found && item.namespace == namespace
}
