package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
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
	pools, addresses, err := b.pair(ctx, "claims")
	if err != nil {
		return err
	}
	defer addresses.stop()
	var took [2]samples
	pace := time.NewTicker(140 * time.Millisecond)
	defer pace.Stop()
	for i := range warmUp + count {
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

func (b *bench) move(ctx context.Context) error {
	pools, addresses, err := b.pair(ctx, "move")
	if err != nil {
		return err
	}
	defer addresses.stop()
	for _, p := range pools {
		if _, err := flood(ctx, p, addresses, 0, 100); err != nil {
			return err
		}
	}
	// Each pool goes there and back, in an order that cancels a drift in the machine's speed.
	var took [2]float64
	var writes float64
	for i, side := range []int{0, 1, 1, 0} {
		from, to := b.Source, b.Target
		if i >= 2 {
			from, to = to, from
		}
		seconds, written, err := timeMove(ctx, pools[side].name, from, to)
		if err != nil {
			return err
		}
		fmt.Printf("    %s: %.1f s\n", [2]string{"unwrapped", "wrapped"}[side], seconds)
		took[side], writes = took[side]+seconds/2, writes+written/2
	}
	b.record("Move of 100 addresses", "%+.1f s", took[1]-took[0], 6, 1, "%.1f s against %.1f s, with %.0f writes of ours", took[1], took[0], writes)
	return nil
}

// timeMove runs clusterctl once both sides are calm. It counts the managers' writes meanwhile, and checks every IP.
func timeMove(ctx context.Context, namespace string, from, to *lab.ManagementCluster) (seconds, writes float64, err error) {
	if err := wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(ctx context.Context) (bool, error) {
		return from.CheckProvisioned(ctx, namespace, 0) == nil, nil
	}); err != nil {
		return 0, 0, err
	}
	written := func() (float64, error) {
		here, hereErr := from.Manager.Metrics(ctx)
		there, thereErr := to.Manager.Metrics(ctx)
		return reading(here).writes() + reading(there).writes(), errors.Join(hereErr, thereErr)
	}
	before, err := from.Allocations(ctx, namespace)
	if err := errors.Join(err, quiet(ctx, from, to)); err != nil {
		return 0, 0, err
	}
	writtenBefore, err := written()
	if err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if output, err := (lab.Move{Namespace: namespace, From: from.Cluster, To: to.Cluster}).Run(ctx); err != nil {
		return 0, 0, fmt.Errorf("%w\n%s", err, output)
	}
	seconds = time.Since(start).Seconds()
	writtenAfter, writesErr := written()
	after, err := to.Allocations(ctx, namespace)
	if err == nil && !maps.Equal(before, after) {
		err = errors.New("a move changed an IP")
	}
	return seconds, writtenAfter - writtenBefore, errors.Join(err, writesErr)
}

// departure pauses a Cluster as clusterctl does, in a namespace with 200 pools.
func (b *bench) departure(ctx context.Context) error {
	const count = 200
	s, err := newSpace(ctx, b.Source.Cluster, "departure")
	if err != nil {
		return err
	}
	keys := make([]client.ObjectKey, count)
	err = each(ctx, 0, count, func(i int) error {
		keys[i] = s.key(fmt.Sprint("pool-", i))
		p, err := s.addPool(ctx, keys[i].Name, nth(i<<8).String()+"/24", true)
		return errors.Join(err, p.seed(ctx, 0, nth(i<<8+1)))
	})
	if err := errors.Join(err, quiet(ctx, b.Source, b.Target)); err != nil {
		return err
	}
	dropped, err := startWatch(ctx, s.Cluster, ippoolKind, s.name, func(obj metav1.Object) bool {
		_, blocks := obj.GetAnnotations()[clusterctlv1.BlockMoveAnnotation]
		return !blocks
	})
	if err != nil {
		return err
	}
	defer dropped.stop()
	took, err := dropped.measure(ctx, func() error {
		return s.Patch(ctx, s.cluster, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true}}`)), client.FieldOwner("clusterctl"))
	}, keys...)
	b.record("200 pools let through", "%.1f s", took.Seconds(), 5, 2, "from the Cluster's pause to the last block-move")
	return err
}
