package main

import (
	"context"
	"time"

	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// churn has claims come and go in a large pool, three a second, and measures the manager's share of a core.
func (b *bench) churn(ctx context.Context) error {
	const size, changes = 3000, 120
	return inOnePool(ctx, func(m *lab.ManagementCluster, p pool) error {
		if err := each(ctx, 0, size, func(i int) error { return p.seed(ctx, i, nth(i+1)) }); err != nil {
			return err
		}
		before, err := atRest(ctx, m)
		start, pace := time.Now(), time.NewTicker(time.Second/3)
		defer pace.Stop()
		for i := 0; i < changes && err == nil; i++ {
			if <-pace.C; i%2 == 0 {
				err = p.seed(ctx, size+i, nth(size+i+1))
			} else {
				// The provider releases a deleted claim although its Cluster does not exist.
				err = p.Delete(ctx, &ipamv1.IPAddressClaim{ObjectMeta: p.named(p.claimKey(i).Name)})
			}
		}
		if err != nil {
			return err
		}
		after, err := m.Manager.Metrics(ctx)
		grown := func(name string, values ...string) float64 {
			return (reading(after).sum(name, values...) - before.sum(name, values...)) / time.Since(start).Seconds()
		}
		b.record("Cores for 3 changes a second among 3,000 claims", "%.2f", grown("process_cpu_seconds_total"), 0.1, 0.05,
			"%.1f reconciles a second", grown("controller_runtime_reconcile_total", "ippool"))
		return err
	})
}
