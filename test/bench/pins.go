package main

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// pinBatch is how many claims are made at once.
const pinBatch = 20

func (p pool) pinned(ctx context.Context, i int, ip netip.Addr) error {
	claim, err := p.newClaim(i, p.cluster)
	claim.Annotations = map[string]string{ippoolv1.AddressAnnotation: ip.String()}
	return errors.Join(err, p.Create(ctx, claim))
}

// batch times pinBatch claims, numbered from first, which create makes.
func (t timed) batch(ctx context.Context, first int, create func(i int) error) (time.Duration, error) {
	var keys []client.ObjectKey
	for i := range pinBatch {
		keys = append(keys, t.claimKey(first+i))
	}
	return t.addresses.measure(ctx, func() error { return each(ctx, first, first+pinBatch, create) }, keys...)
}

// pins compares the claims that the guard must ask the API server about with plain ones, in a pool of 3,000.
func (b *bench) pins(ctx context.Context) error {
	const size, rounds = 3000, 3
	return inOnePool(ctx, func(m *lab.ManagementCluster, p pool) (err error) {
		t := timed{pool: p}
		if err := each(ctx, 0, size, func(i int) error { return p.seed(ctx, i, nth(i+1)) }); err != nil {
			return err
		}
		if t.addresses, err = startWatch(ctx, m.Cluster, addressKind, p.name, exists); err != nil {
			return err
		}
		defer stop(t)
		plainly := func(i int) error { return p.claim(ctx, i) }
		var plain, pinned, replaced samples
		// free is the lowest IP that the provider takes for free, and next numbers the claims.
		free, next := size+1, size
		run := func(into *samples, create func(int) error) error {
			if err := quiet(ctx, m); err != nil {
				return err
			}
			took, err := t.batch(ctx, next, create)
			into.add(took)
			next += pinBatch
			return err
		}
		for range rounds {
			if err := errors.Join(run(&plain, plainly), run(&pinned, func(i int) error { return p.pinned(ctx, i, nth(20000+i)) })); err != nil {
				return err
			}
			free += pinBatch
		}
		// From here on the provider picks a Machine's IP for every claim.
		if err := p.addMachine(ctx, "legacy", nth(free)); err != nil {
			return err
		}
		for range rounds {
			if err := run(&replaced, plainly); err != nil {
				return err
			}
		}
		b.compare("20 pinned claims among 3,000, against plain ones", pinned, plain, 2, 1.2)
		b.compare("20 claims whose IP is replaced, against plain ones", replaced, plain, 2, 1.2)
		return b.besideWaitingPins(ctx, m, p, next)
	})
}

// besideWaitingPins times single claims in another pool, before and straight after pins for taken IPs are made in a large one.
func (b *bench) besideWaitingPins(ctx context.Context, m *lab.ManagementCluster, large pool, first int) error {
	other, err := newTimed(ctx, m.Cluster, "beside", true)
	if err != nil {
		return err
	}
	defer stop(other)
	var took [2]samples
	for side := range took {
		err := quiet(ctx, m)
		if side == 1 && err == nil {
			err = each(ctx, first, first+pinBatch, func(i int) error { return large.pinned(ctx, i, nth(1+i-first)) })
		}
		if err := errors.Join(err, other.inTurn(ctx, side*60, 60, &took[side])); err != nil {
			return err
		}
	}
	b.compare("A claim in another pool beside 20 waiting pins, against none", took[1], took[0], 2, 1.2)
	return nil
}

// inTurn times claims one after another, four a second.
func (t timed) inTurn(ctx context.Context, first, count int, took *samples) error {
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	for i := first; i < first+count; i++ {
		<-pace.C
		d, err := t.addresses.measure(ctx, func() error { return t.claim(ctx, i) }, t.claimKey(i))
		if took.add(d); err != nil {
			return err
		}
	}
	return nil
}

// compare records the ratio of two medians.
func (b *bench) compare(what string, ours, baseline samples, limit, aim float64) {
	b.record(what, "%.2fx", ours.percentile(50)/baseline.percentile(50), limit, aim, "%.0f ms against %.0f ms", ours.percentile(50), baseline.percentile(50))
}

// pinAmong times one pinned claim and one plain claim in a pool that has size addresses.
func (b *bench) pinAmong(ctx context.Context, m *lab.ManagementCluster, p pool, size int) (err error) {
	t := timed{pool: p}
	if t.addresses, err = startWatch(ctx, m.Cluster, addressKind, p.name, exists); err != nil {
		return err
	}
	defer stop(t)
	var took [2]samples
	for i := size; i < size+10; i++ {
		d, err := t.addresses.measure(ctx, func() error {
			if i%2 == 0 {
				return p.claim(ctx, i)
			}
			return p.pinned(ctx, i, nth(20000+i))
		}, p.claimKey(i))
		if err := errors.Join(err, quiet(ctx, m)); err != nil {
			return err
		}
		took[i%2].add(d)
	}
	b.compare("A pinned claim among 10,000, against a plain one", took[1], took[0], 2, 1.2)
	return nil
}
