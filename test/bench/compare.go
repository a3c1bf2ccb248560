package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// timed is a pool in a namespace of its own, with a stopwatch on its addresses.
type timed struct {
	pool
	addresses *stopwatch
}

func newTimed(ctx context.Context, c *lab.Cluster, name string, wrapped bool) (t timed, err error) {
	s, err := newSpace(ctx, c, name)
	if err == nil {
		t.pool, err = s.addPool(ctx, "pool", "10.0.0.0/20", wrapped)
	}
	if err == nil {
		t.addresses, err = startWatch(ctx, c, addressKind, name, exists)
	}
	return t, err
}

// pair returns an unwrapped and a wrapped pool beside the manager. The caller stops their stopwatches.
func (b *bench) pair(ctx context.Context, name string) (pools []timed, err error) {
	for i, wrapped := range []bool{false, true} {
		t, err := newTimed(ctx, b.Source.Cluster, fmt.Sprint(name, "-", i), wrapped)
		if err != nil {
			return nil, err
		}
		pools = append(pools, t)
	}
	_, err = atRest(ctx, b.Source)
	return pools, err
}

func stop(pools ...timed) {
	for _, p := range pools {
		p.addresses.stop()
	}
}

// withoutManager calls use while a management cluster has neither the manager nor its webhooks.
func withoutManager(ctx context.Context, m *lab.ManagementCluster, use func() error) error {
	configurations := []client.Object{
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-mutating-webhook-configuration"}},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-validating-webhook-configuration"}},
	}
	errs := []error{m.KillManager()}
	for _, c := range configurations {
		errs = append(errs, m.Get(ctx, client.ObjectKeyFromObject(c), c), m.Delete(ctx, c))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	errs = []error{use()}
	for _, c := range configurations {
		c.SetResourceVersion("")
		errs = append(errs, m.Create(ctx, c))
	}
	return errors.Join(append(errs, m.StartManager(ctx))...)
}

func (b *bench) claims(ctx context.Context) error {
	return inOwnCluster(ctx, func(plain *lab.ManagementCluster) error {
		return withoutManager(ctx, plain, func() error { return b.compareClaims(ctx, plain) })
	})
}

func (b *bench) compareClaims(ctx context.Context, plain *lab.ManagementCluster) error {
	baseline, err := newTimed(ctx, plain.Cluster, "baseline", false)
	if err != nil {
		return err
	}
	defer stop(baseline)
	pools, err := b.pair(ctx, "claims")
	if err := errors.Join(err, quiet(ctx, plain)); err != nil {
		return err
	}
	defer stop(pools...)
	took, err := takeTurns(ctx, append(pools, baseline))
	if err != nil {
		return err
	}
	for i, how := range []string{"on an unwrapped pool", "through an IPPool"} {
		// The p99 of 350 samples is the fourth slowest, and varies much more than the median.
		for _, percentile := range []struct{ p, limit float64 }{{50, 1.25}, {99, 1.5}} {
			p := percentile.p
			ours, without := took[i].percentile(p), took[2].percentile(p)
			b.record(fmt.Sprintf("Claim to address %s, p%.0f", how, p), "%.2fx", ours/without, percentile.limit, 1.1, "%.1f ms against %.1f ms without the manager", ours, without)
		}
	}
	return nil
}

// takeTurns times single claims on each pool in turn, at a pace that the provider's rate limit does not slow.
func takeTurns(ctx context.Context, pools []timed) ([]samples, error) {
	// The first claims open connections, and are not counted.
	const warmUp, count = 10, 350
	// Left alone, an API server collects its garbage about every 30 rounds. Which claims that hits would decide the p99.
	// A prime number lets the pools take turns at coming straight after a collection.
	const interval, collectEvery = 140 * time.Millisecond, 19
	took := make([]samples, len(pools))
	pace := time.NewTicker(interval)
	defer pace.Stop()
	for i := range warmUp + count {
		if i%collectEvery == 0 {
			if err := errors.Join(collectGarbage(ctx, pools[0].Cluster), collectGarbage(ctx, pools[len(pools)-1].Cluster)); err != nil {
				return nil, err
			}
			pace.Reset(interval)
		}
		for turn := range pools {
			side := (i + turn) % len(pools)
			<-pace.C
			d, err := pools[side].addresses.measure(ctx, func() error { return pools[side].claim(ctx, i) }, pools[side].claimKey(i))
			if err != nil {
				return nil, err
			}
			if i >= warmUp {
				took[side].add(d)
			}
		}
	}
	return took, nil
}
