package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/discovery"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// churn has claims come and go in a large pool, three a second, and compares the manager's CPU with the API server's.
func (b *bench) churn(ctx context.Context) error {
	const size, changes = 3000, 120
	return inOnePool(ctx, func(m *lab.ManagementCluster, p pool) error {
		if err := each(ctx, 0, size, func(i int) error { return p.seed(ctx, i, nth(i+1)) }); err != nil {
			return err
		}
		before, err := atRest(ctx, m)
		serverBefore, serverErr := serverCPU(ctx, m.Cluster)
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
		serverAfter, laterErr := serverCPU(ctx, m.Cluster)
		if err := errors.Join(err, serverErr, laterErr); err != nil {
			return err
		}
		after, err := m.Manager.Metrics(ctx)
		grown := func(name string, values ...string) float64 {
			return (reading(after).sum(name, values...) - before.sum(name, values...)) / time.Since(start).Seconds()
		}
		ours, theirs := grown("process_cpu_seconds_total"), (serverAfter-serverBefore)/time.Since(start).Seconds()
		b.record("CPU for 3 changes a second among 3,000 claims, against the API server's", "%.2fx", ours/theirs, 2, 0.5,
			"%.2f cores against %.2f, for %.1f reconciles a second", ours, theirs, grown("controller_runtime_reconcile_total", "ippool"))
		return err
	})
}

// serverCPU returns the seconds that the API server has used.
func serverCPU(ctx context.Context, c *lab.Cluster) (seconds float64, err error) {
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return 0, err
	}
	metrics, err := server.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err == nil {
		_, line, _ := strings.Cut(string(metrics), "\nprocess_cpu_seconds_total ")
		_, err = fmt.Sscan(line, &seconds)
	}
	return seconds, err
}
