package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pair returns an unwrapped and a wrapped pool, each in a namespace of its own, and a stopwatch on addresses.
func (b *bench) pair(ctx context.Context, name string) (pools [2]pool, addresses *stopwatch, err error) {
	for i := range pools {
		s, err := newSpace(ctx, b.Source.Cluster, fmt.Sprint(name, "-", i))
		if err == nil {
			pools[i], err = s.addPool(ctx, "pool", "10.0.0.0/20", i == 1)
		}
		if err != nil {
			return pools, nil, err
		}
	}
	if _, err := atRest(ctx, b.Source); err != nil {
		return pools, nil, err
	}
	addresses, err = startWatch(ctx, b.Source.Cluster, addressKind, "", exists)
	return pools, addresses, err
}

// claims times single claims, at a pace that the provider's rate limit does not slow.
func (b *bench) claims(ctx context.Context) error {
	// The first claims open connections, and are not counted.
	const warmUp, count = 10, 350
	// Left alone, the API server collects its garbage about every 30 pairs. Which claims that hits would decide the p99.
	// An odd number lets the two sides take turns at coming straight after a collection.
	const interval, collectEvery = 140 * time.Millisecond, 21
	pools, addresses, err := b.pair(ctx, "claims")
	if err != nil {
		return err
	}
	defer addresses.stop()
	var took [2]samples
	pace := time.NewTicker(interval)
	defer pace.Stop()
	for i := range warmUp + count {
		if i%collectEvery == 0 {
			if err := collectGarbage(ctx, b.Source.Cluster); err != nil {
				return err
			}
			pace.Reset(interval)
		}
		for _, side := range []int{i % 2, 1 - i%2} {
			<-pace.C
			d, err := addresses.measure(ctx, func() error { return pools[side].claim(ctx, i) }, pools[side].claimKey(i))
			if err != nil {
				return err
			}
			if i >= warmUp {
				took[side].add(d)
			}
		}
	}
	for _, p := range []float64{50, 99} {
		plain, wrapped := took[0].percentile(p), took[1].percentile(p)
		b.record(fmt.Sprintf("Claim to address, p%.0f", p), "%.2fx", wrapped/plain, 1.25, 1.05, "%.1f ms against %.1f ms", wrapped, plain)
	}
	return nil
}

// flood creates claims at once, and returns the time until all have addresses.
func flood(ctx context.Context, p pool, addresses *stopwatch, from, to int) (time.Duration, error) {
	var keys []client.ObjectKey
	for i := from; i < to; i++ {
		keys = append(keys, p.claimKey(i))
	}
	return addresses.measure(ctx, func() error { return each(ctx, from, to, func(i int) error { return p.claim(ctx, i) }) }, keys...)
}

func (b *bench) burst(ctx context.Context) error {
	pools, addresses, err := b.pair(ctx, "burst")
	if err != nil {
		return err
	}
	defer addresses.stop()
	run := func(p pool, from, to int) (seconds, writesPerClaim float64, err error) {
		before, err := atRest(ctx, b.Source)
		if err != nil {
			return 0, 0, err
		}
		took, floodErr := flood(ctx, p, addresses, from, to)
		after, err := atRest(ctx, b.Source)
		return took.Seconds(), (after.writes() - before.writes()) / float64(to-from), errors.Join(floodErr, err)
	}
	plain, _, plainErr := run(pools[0], 0, 500)
	wrapped, redirectedWrites, wrappedErr := run(pools[1], 0, 500)
	pools[1].ref = pools[1].direct()
	_, directWrites, err := run(pools[1], 500, 600)
	if err := errors.Join(plainErr, wrappedErr, err); err != nil {
		return err
	}
	b.record("Burst of 500 claims", "%.2fx", wrapped/plain, 1.10, 1.02, "%.1f s against %.1f s", wrapped, plain)
	b.record("Writes per redirected claim", "%.2f", redirectedWrites, 1.2, 0.1, "in that burst")
	b.record("Writes per direct claim", "%.2f", directWrites, 1.2, 1.2, "in a burst of 100 on the wrapped pool")
	return nil
}
