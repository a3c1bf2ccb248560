package ippool

import (
	"context"
	"iter"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// These names were released, and so stay. This module's own code uses the ones that they stand for.

// Snapshot is the pools of a namespace.
type Snapshot = observe.Snapshot

// Sighting is one of those pools.
type Sighting = observe.Sighting

// TakeSnapshot forwards to observe.TakeSnapshot.
func TakeSnapshot(ctx context.Context, config *rest.Config, reader client.Client, namespace string, extraGroups []string) (*Snapshot, error) {
	return observe.TakeSnapshot(ctx, config, reader, namespace, extraGroups)
}

// CacheOptions returns the options of the cache that Setup expects.
func CacheOptions(scope stored.Scope) cache.Options { return observe.CacheOptions(scope) }

// Trim forwards to observe.Trim.
func Trim(in any) (any, error) { return observe.Trim(in) }

// Overlaps forwards to observe.Overlaps.
func Overlaps(pool *provider.Pool, others iter.Seq[*provider.Pool]) []facts.Overlap {
	return observe.Overlaps(pool, others)
}

// RefOf forwards to observe.RefOf.
func RefOf(pool *provider.Pool) facts.Ref { return observe.RefOf(pool) }
