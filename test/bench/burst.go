package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

const (
	burstSize = 500
	// burstRounds is even, so that each side goes first as often as the other.
	burstRounds = 6
)

// burst compares two management clusters that differ only in the manager, and that have served the same number of claims.
func (b *bench) burst(ctx context.Context) error {
	return withoutManager(ctx, func(plain *lab.ManagementCluster) error {
		return inOwnCluster(ctx, func(ours *lab.ManagementCluster) error { return b.compareBursts(ctx, plain, ours) })
	})
}

func (b *bench) compareBursts(ctx context.Context, plain, ours *lab.ManagementCluster) error {
	var took [2]samples
	var redirectedWrites float64
	for round := range burstRounds {
		for turn := range took {
			side := (round + turn) % len(took)
			m := []*lab.ManagementCluster{plain, ours}[side]
			p, err := newTimed(ctx, m.Cluster, fmt.Sprint("burst-", round), m == ours)
			if err != nil {
				return err
			}
			d, writes, err := floodAtRest(ctx, p, burstSize, plain, ours)
			if err != nil {
				return err
			}
			took[side].add(d)
			redirectedWrites += writes / burstRounds
		}
	}
	p, err := newTimed(ctx, ours.Cluster, "direct", true)
	if err != nil {
		return err
	}
	p.ref = p.direct()
	_, directWrites, err := floodAtRest(ctx, p, 100, plain, ours)
	if err != nil {
		return err
	}
	// A busy host only ever slows a burst, at times by more than the manager does.
	without, with := slices.Min(took[0]), slices.Min(took[1])
	b.record("Burst of 500 claims", "%.2fx", with/without, 1.35, 1.05, "%.1f s against %.1f s without the manager; the slowest took %.1f s and %.1f s",
		with/1000, without/1000, slices.Max(took[1])/1000, slices.Max(took[0])/1000)
	// Each claim gets its record, and a direct one its labels before that.
	b.record("Writes per redirected claim", "%.2f", redirectedWrites, 1.2, 1.1, "in those bursts")
	b.record("Writes per direct claim", "%.2f", directWrites, 2.2, 2.1, "in a burst of 100 on a wrapped pool")
	return nil
}

// floodAtRest floods a pool while both clusters are at rest. It also returns the manager's writes for each claim until it is at rest again.
func floodAtRest(ctx context.Context, p timed, count int, plain, ours *lab.ManagementCluster) (took time.Duration, writes float64, err error) {
	defer stop(p)
	before, err := atRest(ctx, ours)
	if err := errors.Join(err, quiet(ctx, plain, ours)); err != nil {
		return 0, 0, err
	}
	took, floodErr := flood(ctx, p, count)
	after, err := atRest(ctx, ours)
	return took, (after.writes() - before.writes()) / float64(count), errors.Join(floodErr, err)
}

// flood creates claims at once, and returns the time until all have addresses.
func flood(ctx context.Context, p timed, count int) (time.Duration, error) {
	var keys []client.ObjectKey
	for i := range count {
		keys = append(keys, p.claimKey(i))
	}
	return p.addresses.measure(ctx, func() error { return each(ctx, 0, count, func(i int) error { return p.claim(ctx, i) }) }, keys...)
}
