package ippool

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// pageSize is the number of objects that are in memory untrimmed while a kind is listed.
const pageSize = 500

// newInformer returns an informer that lists in pages, and trims each page before it reads the next.
//
// An informer streams its first list if it can. If the API server or etcd is too old for that, it asks for any
// resource version, gets the whole kind in one answer, and trims only afterwards. That would be the peak of our memory.
func newInformer(source toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: whole.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The latest version is at least as new as any that the informer may ask for.
			options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", pageSize
			page, err := whole.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return page, meta.EachListItem(page, func(item runtime.Object) error {
				_, err := Trim(item)
				return err
			})
		},
	}, obj, resync, indexers)
}
