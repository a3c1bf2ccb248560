package ippool

import (
	"context"
	"fmt"
	"sync"

	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// unscopedCache returns the function that gives a manager with --namespace a cache of all claims and addresses.
// They are watched from the first call on, so a manager whose pools all lie in its namespace never pays for them.
func (r *reconciler) unscopedCache(ctx context.Context, mgr ctrl.Manager, c controller.TypedController[facts.Ref]) (func() (client.Reader, error), error) {
	options := observe.CacheOptions(stored.Scope{})
	options.HTTPClient, options.Scheme, options.Mapper = mgr.GetHTTPClient(), mgr.GetScheme(), mgr.GetRESTMapper()
	all, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, fmt.Errorf("creating the cache of all namespaces: %w", err)
	}
	var mu sync.Mutex
	unwatched := []client.Object{&ipamv1.IPAddressClaim{}, &ipamv1.IPAddress{}}
	return func() (client.Reader, error) {
		mu.Lock()
		defer mu.Unlock()
		for ; len(unwatched) > 0; unwatched = unwatched[1:] {
			if err := observe.IndexByPool(ctx, all, unwatched[0]); err != nil {
				return nil, err
			}
			if err := c.Watch(source.TypedKind(all, unwatched[0], r.pacer.handler(r.poolOf))); err != nil {
				return nil, fmt.Errorf("watching %T in all namespaces: %w", unwatched[0], err)
			}
		}
		return all, nil
	}, mgr.Add(all)
}
