package observe

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

const (
	// pageSize is the number of objects that are in memory untrimmed while a kind is listed.
	pageSize = 500
	// anyVersion is the resource version for a list that may be out of date.
	anyVersion = "0"
)

// newInformer returns an informer that lists in pages, and trims each page before it reads the next.
//
// An informer streams its first list if it can. If the API server or etcd is too old for that, it asks for any
// resource version, gets the whole kind in one answer, and trims only afterwards. That would be the peak of our memory.
func newInformer(source toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := whole.ListWithContext(ctx, paged(options))
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			_, err := Trim(item)
			return err
		})
	})
	// The pager would take the next answer for the whole list. Given the error, the informer starts again.
	pages.FullListIfExpired = false
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: whole.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, _, err := pages.ListWithAlloc(ctx, options)
			return list, err
		},
	}, obj, resync, indexers)
}

// paged asks for the same list in pages, which the API server may still serve from its own cache.
func paged(options metav1.ListOptions) metav1.ListOptions {
	options.Limit = pageSize
	switch {
	case options.Continue != "", options.ResourceVersion == "":
		options.ResourceVersion, options.ResourceVersionMatch = "", ""
	case options.ResourceVersion == anyVersion:
		// This means the same, but for that version the limit is ignored.
		options.ResourceVersion, options.ResourceVersionMatch = "1", metav1.ResourceVersionMatchNotOlderThan
	default:
		options.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	}
	return options
}
