package main

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/plugin/release"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// exclude writes what reservations keep from a pool into its spec, so that an uninstall frees nothing.
func (r *releaser) exclude(ctx context.Context, pool observe.Sighting) error {
	ips, inUse := release.Exclusions(pool.Facts)
	if r.IsShared(pool.Facts) {
		return nil
	}
	if len(inUse) > 0 {
		r.say("%s cannot exclude %s, which is reserved and has claims. Exclude each once its claim is gone.", pool.Ref.Title(), message.List(inUse.Strings()))
	}
	if len(ips) == 0 || pool.Concrete.ExclusionsField == "" {
		return nil
	}
	if !r.dryRun {
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			before := pool.Concrete.DeepCopy()
			if err := r.Get(ctx, client.ObjectKeyFromObject(before), before); err != nil {
				return err
			}
			after := before.DeepCopy()
			if err := provider.Exclude(after, ips); err != nil {
				return err
			}
			return r.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		}); err != nil {
			return fmt.Errorf("excluding the reserved IPs from %s; run release again for the rest: %w", pool.Ref.Title(), err)
		}
	}
	r.report("%s %s excludes %s, which is reserved. If the pool is in Git, exclude that there too", pool.Ref.Kind, strings.TrimPrefix(client.ObjectKeyFromObject(pool.Concrete).String(), "/"), ips)
	return nil
}
