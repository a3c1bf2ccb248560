package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

const (
	burstSize = 500
	// burstPairs is how often two clusters are compared before they change roles. It is odd, so that there is a middle ratio.
	burstPairs = 3
)

// bursts is what has been measured with the manager in one of the two clusters.
type bursts struct {
	// ratios has one for each pair of bursts, with the manager against without, in ascending order.
	ratios samples
	// writes is the manager's for each claim.
	writes float64
}

// burst compares two management clusters that differ only in the manager, and that have served the same number of claims.
// Each has the manager for half of the time, so that it does not count if one of them is the slower by itself.
func (b *bench) burst(ctx context.Context) error {
	return inOwnCluster(ctx, func(first *lab.ManagementCluster) error {
		return inOwnCluster(ctx, func(second *lab.ManagementCluster) error { return b.compareBursts(ctx, first, second) })
	})
}

func (b *bench) compareBursts(ctx context.Context, clusters ...*lab.ManagementCluster) error {
	var halves [2]bursts
	for half := range halves {
		plain, ours := clusters[half], clusters[1-half]
		err := withoutManager(ctx, plain, func() (err error) {
			halves[half], err = floodInPairs(ctx, half*burstPairs, plain, ours)
			return err
		})
		if err != nil {
			return err
		}
	}
	p, err := newTimed(ctx, clusters[0].Cluster, "direct", true)
	if err != nil {
		return err
	}
	p.ref = p.direct()
	_, directWrites, err := floodAtRest(ctx, p, 100, clusters[1], clusters[0])
	if err != nil {
		return err
	}
	// A median leaves out a pair during which the host changed its speed.
	b.record("Burst of 500 claims", "%.2fx", math.Sqrt(halves[0].ratios.percentile(50)*halves[1].ratios.percentile(50)), 1.5, 1.25,
		"pairs of %.2f, and of %.2f with the manager in the other cluster", halves[0].ratios, halves[1].ratios)
	// Each claim gets its record, and a direct one its labels before that. The rest is the ledger and the status.
	b.record("Writes per redirected claim", "%.2f", (halves[0].writes+halves[1].writes)/2, 1.6, 1.2, "in those bursts")
	b.record("Writes per direct claim", "%.2f", directWrites, 3, 2.2, "in a burst of 100 on a wrapped pool")
	return nil
}

// floodInPairs gives each cluster burstPairs bursts, numbered from first. They take turns at going first.
func floodInPairs(ctx context.Context, first int, plain, ours *lab.ManagementCluster) (measured bursts, err error) {
	for pair := first; pair < first+burstPairs; pair++ {
		var took [2]time.Duration
		for turn := range took {
			side := (pair + turn) % len(took)
			m := []*lab.ManagementCluster{plain, ours}[side]
			p, err := newTimed(ctx, m.Cluster, fmt.Sprint("burst-", pair), m == ours)
			if err != nil {
				return measured, err
			}
			var writes float64
			if took[side], writes, err = floodAtRest(ctx, p, burstSize, plain, ours); err != nil {
				return measured, err
			}
			measured.writes += writes / burstPairs
		}
		measured.ratios = append(measured.ratios, took[1].Seconds()/took[0].Seconds())
	}
	slices.Sort(measured.ratios)
	return measured, nil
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
