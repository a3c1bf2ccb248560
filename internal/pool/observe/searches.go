package observe

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// searches remembers what takes a search of a whole cache, so that reconciling every pool is not quadratic.
//
// An event drops what it outdates before it queues anything. A cache changes before its event is sent, and a search
// holds the lock, so nothing that was found in an older cache outlives the event.
type searches struct {
	mu sync.Mutex
	// clusters is by namespace. The empty one has all.
	clusters   map[string][]facts.Cluster
	neighbours map[provider.Ref]knownNeighbours
}

type knownNeighbours struct {
	of layoutVersion
	neighbours
}

// layoutVersion is the same for two states of a pool only if they overlap the same others.
type layoutVersion struct {
	uid        types.UID
	generation int64
	network    string
}

func layoutVersionOf(pool *provider.Pool) layoutVersion {
	return layoutVersion{uid: pool.GetUID(), generation: pool.GetGeneration(), network: pool.Network}
}

func newSearches() *searches {
	return &searches{clusters: map[string][]facts.Cluster{}, neighbours: map[provider.Ref]knownNeighbours{}}
}

func (d *searches) clustersIn(ctx context.Context, from Store, namespace string) ([]facts.Cluster, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if clusters, ok := d.clusters[namespace]; ok {
		return clusters, nil
	}
	clusters, err := listClusters(ctx, from, namespace)
	// Nothing would drop the entry of a namespace without Clusters.
	if len(clusters) > 0 {
		d.clusters[namespace] = clusters
	}
	return clusters, err
}

func (d *searches) dropClusters(namespace string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.clusters, namespace)
	delete(d.clusters, "")
}

// listClusters returns them in order, which saves each plan from sorting them.
func listClusters(ctx context.Context, from Store, namespace string) ([]facts.Cluster, error) {
	var list clusterv1.ClusterList
	if err := from.List(ctx, &list, namespace, ""); err != nil {
		return nil, err
	}
	clusters := make([]facts.Cluster, len(list.Items))
	for i := range list.Items {
		clusters[i] = ClusterOf(&list.Items[i])
	}
	slices.SortFunc(clusters, func(a, b facts.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	return clusters, nil
}

func (d *searches) neighboursOf(pool *provider.Pool, search func(*provider.Pool) neighbours) neighbours {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, version := d.neighbours[pool.Ref()], layoutVersionOf(pool)
	if known.of != version {
		known = knownNeighbours{of: version, neighbours: search(pool)}
		d.neighbours[pool.Ref()] = known
	}
	return known.neighbours
}

func (d *searches) dropNeighbours(ref provider.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.neighbours, ref)
}
