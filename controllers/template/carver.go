package template

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"go4.org/netipx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

const (
	// cacheTimeout is how long the cache is given to show a slice.
	cacheTimeout = 5 * time.Second
	// distrustFor is how long pools are read from the API server after a slice that the cache may lack.
	distrustFor = time.Minute
)

// carver hands out slices, one at a time. The pools themselves are the record of what is taken,
// so it lets the next one go ahead only once the cache shows the last.
type carver struct {
	*shared
	mu            sync.Mutex
	distrustUntil time.Time
	// starved has the ctrl.Request of each Cluster that found no room.
	starved sync.Map
}

// write appends a slice of count addresses to the pool's spec, if count is not zero, and calls store.
func (c *carver) write(ctx context.Context, j *job, pool *unstructured.Unstructured, count int64, store func() error) error {
	stored := func() error {
		if err := store(); err != nil {
			return fmt.Errorf("writing %s %s: %w", j.kind.Kind, j.name, err)
		}
		return nil
	}
	if count == 0 {
		return stored()
	}
	// Noted before the search, so that an address which comes free during it is not missed.
	request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(j.cluster)}
	_, alsoStarved := c.starved.Swap(request, struct{}{})

	c.mu.Lock()
	defer c.mu.Unlock()
	slice, err := c.carve(ctx, j, provider.Read(pool), count)
	if err != nil {
		return err
	}
	if !alsoStarved {
		c.starved.Delete(request)
	}
	spec, _ := pool.Object["spec"].(map[string]any)
	pool.Object["spec"] = map[string]any(stamp.Spec(spec).WithAddresses(slice))
	if len(slice.Without(provider.Read(pool).Addresses)) > 0 {
		return stamp.Problemf(ippoolv1.InvalidTemplateReason, "%s does not take its ranges from spec.addresses. Use a template without carve.", j.kind.Kind)
	}

	if err = stored(); isRefusal(err) {
		return err
	} else if err != nil || !c.cacheShows(ctx, j, slice) {
		c.distrustUntil = time.Now().Add(distrustFor)
	}
	return err
}

func (c *carver) carve(ctx context.Context, j *job, pool *provider.Pool, count int64) (iprange.Set, error) {
	pools := c.Pools.All()
	if !c.Pools.Synced() {
		// The first list may be older than this slice.
		c.distrustUntil = time.Now().Add(distrustFor)
	}
	if time.Now().Before(c.distrustUntil) {
		all, err := c.Pools.FetchAll(ctx)
		if err != nil {
			return nil, fmt.Errorf("looking for the addresses that are taken: %w", err)
		}
		pools = slices.Values(all)
	}
	taken, err := c.taken(ctx, pools, pool.Network)
	if err != nil {
		return nil, err
	}
	if pool.Network != j.parsed.Network() {
		taken = taken.Union(j.parsed.Reserved)
	}
	// A live pool may not have the template's latest gateway and exclusions, and must not grow into them.
	want, err := j.parsed.Render(j.class, j.cluster)
	if err != nil {
		return nil, err
	}
	asked := j.parsed.Layout(want.Spec)
	free := stamp.Usable(j.parsed.From, pool.Layout).Without(taken).Without(asked.Excluded).Without(iprange.Single(asked.Gateway))
	if slice := stamp.Carve(free, pool.Layout, count); len(slice) > 0 {
		return slice, nil
	}
	return nil, stamp.Problemf(ippoolv1.ExhaustedReason, "The pool needs %d more addresses in one /%d subnet, and spec.carve.from has no room for them. "+
		"Append a range to it, delete a Cluster, or ask for fewer.", count, pool.Prefix)
}

// taken returns the addresses on a network that a pool has or a template reserves, and the gateways of both.
func (s *shared) taken(ctx context.Context, pools iter.Seq[*provider.Pool], network string) (iprange.Set, error) {
	var ranges []netipx.IPRange
	for pool := range pools {
		if pool.Network == network {
			ranges = append(ranges, pool.Addresses...)
			if pool.Gateway.IsValid() {
				ranges = append(ranges, netipx.IPRangeFrom(pool.Gateway, pool.Gateway))
			}
		}
	}
	var templates ippoolv1.IPPoolTemplateList
	if err := s.client.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range templates.Items {
		if t := &templates.Items[i]; t.Spec.Metadata.Labels[ippoolv1.NetworkLabel] == network {
			parsed, _ := stamp.Parse(t)
			gateway := parsed.Layout(parsed.Base().Spec).Gateway
			ranges = append(append(ranges, parsed.Reserved...), netipx.IPRangeFrom(gateway, gateway))
		}
	}
	return iprange.Of(ranges...), nil
}

func (c *carver) cacheShows(ctx context.Context, j *job, slice iprange.Set) bool {
	return wait.PollUntilContextTimeout(ctx, time.Millisecond, cacheTimeout, true, func(ctx context.Context) (bool, error) {
		pool, err := c.Pools.Get(ctx, j.kind, j.cluster.Namespace, j.name)
		return err == nil && len(slice.Without(pool.Addresses)) == 0, nil
	}) == nil
}

// isRefusal reports whether a write is known not to have happened.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.Status().Code >= http.StatusBadRequest && status.Status().Code < http.StatusInternalServerError
}
