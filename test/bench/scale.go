package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// cost is what a manager needs for some number of claims.
type cost struct {
	// usage has the CPU for taking the claims in and for one start, and the peak of memory.
	usage
	start  time.Duration
	writes float64
}

// grow has the manager take in 1,000 claims and then 9,000 more, and restarts it at each size.
func grow(ctx context.Context, m *lab.ManagementCluster, seed func(from, to int) error) (costs [2]cost, err error) {
	var intake float64
	for i, size := range [][2]int{{0, 1000}, {1000, 10000}} {
		before, err := atRest(ctx, m)
		if err := errors.Join(err, seed(size[0], size[1])); err != nil {
			return costs, err
		}
		after, err := atRest(ctx, m)
		if err != nil {
			return costs, err
		}
		running, err := usageOf(m, after)
		if err := errors.Join(err, m.KillManager()); err != nil {
			return costs, err
		}
		intake += running.cpu - before.sum("process_cpu_seconds_total")

		begin := time.Now()
		if err := m.StartManager(ctx); err != nil {
			return costs, err
		}
		if _, err := until(ctx, m, time.Second, func(r reading) bool { return r.sum("ippool_claims", "bound") == float64(size[1]) }); err != nil {
			return costs, err
		}
		costs[i].start = time.Since(begin)
		if after, err = atRest(ctx, m); err != nil {
			return costs, err
		}
		restarted, err := usageOf(m, after)
		if err != nil {
			return costs, err
		}
		costs[i].usage, costs[i].writes = usage{cpu: intake + restarted.cpu, peak: max(running.peak, restarted.peak)}, after.writes()
	}
	return costs, nil
}

func (b *bench) recordGrowth(how string, c [2]cost) {
	b.record("CPU at ten times the claims, "+how, "%.1fx", c[1].cpu/c[0].cpu, 12, 10, "%.1f s against %.1f s", c[1].cpu, c[0].cpu)
	b.record("Start at ten times the claims, "+how, "%.1fx", c[1].start.Seconds()/c[0].start.Seconds(), 12, 10, "%.1f s against %.1f s", c[1].start.Seconds(), c[0].start.Seconds())
	b.record("Memory at ten times the claims, "+how, "%.1fx", c[1].peak/c[0].peak, 12, 10, "%.0f MiB against %.0f MiB", c[1].peak, c[0].peak)
}

// inOnePool runs a stage beside a large wrapped pool.
func inOnePool(ctx context.Context, stage func(*lab.ManagementCluster, pool) error) error {
	return alone(ctx, func(m *lab.ManagementCluster) error {
		s, err := newSpace(ctx, m.Cluster, "one-pool")
		if err := errors.Join(err, dropVersion(ctx, m, "v1beta1", "ipaddressclaims.ipam", "ipaddresses.ipam")); err != nil {
			return err
		}
		p, err := s.addPool(ctx, "pool", "10.0.0.0/16", true)
		if err != nil {
			return err
		}
		return stage(m, p)
	})
}

func (b *bench) onePool(ctx context.Context) error {
	return inOnePool(ctx, func(m *lab.ManagementCluster, p pool) error {
		costs, err := grow(ctx, m, func(from, to int) error {
			return each(ctx, from, to, func(i int) error { return p.seed(ctx, i, nth(i+1)) })
		})
		if err != nil {
			return err
		}
		b.recordGrowth("in one pool", costs)
		return b.pinAmong(ctx, m, p, 10000)
	})
}

// fleet has 1,000 pools in 20 namespaces, with ten claims and ten Machines each.
func (b *bench) fleet(ctx context.Context) error {
	return alone(ctx, func(m *lab.ManagementCluster) (err error) {
		spaces, pools := make([]space, 20), make([]pool, 1000)
		for i := range spaces {
			if spaces[i], err = newSpace(ctx, m.Cluster, fmt.Sprint("fleet-", i)); err != nil {
				return err
			}
		}
		costs, err := grow(ctx, m, func(from, to int) error {
			return each(ctx, from/10, to/10, func(i int) (err error) {
				pools[i], err = spaces[i/50].addPool(ctx, fmt.Sprint("pool-", i), nth(i<<10).String()+"/22", true)
				for j := 0; j < 10 && err == nil; j++ {
					ip := nth(i<<10 + j + 1)
					err = errors.Join(pools[i].seed(ctx, j, ip), pools[i].addMachine(ctx, pools[i].claimKey(j).Name, ip))
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		b.record("Memory with 1,000 pools, 10,000 claims and 10,000 Machines", "%.0f MiB", costs[1].peak, 160, 100, "peak RSS")
		b.recordGrowth("spread", costs)
		b.record("Writes after a restart", "%.0f", costs[1].writes, 0, 0, "at that size")
		return errors.Join(b.resync(ctx, m, len(pools)), b.listing(ctx, m, 10*len(pools)), b.pauses(ctx, m, pools))
	}, "--watch-filter=none")
}

func (b *bench) resync(ctx context.Context, m *lab.ManagementCluster, pools int) error {
	if err := errors.Join(m.KillManager(), m.StartManager(ctx, "--sync-period=15s")); err != nil {
		return err
	}
	started, err := atRest(ctx, m)
	if err != nil {
		return err
	}
	reconciles := func(r reading) float64 { return r.sum("controller_runtime_reconcile_total", "ippool") }
	after, err := until(ctx, m, 2*time.Second, func(r reading) bool {
		return reconciles(r) >= reconciles(started)+float64(pools) && r.sum("workqueue_depth") == 0
	})
	b.record("Writes over a full resync", "%.0f", after.writes()-started.writes(), 0, 0, "%.0f reconciles", reconciles(after)-reconciles(started))
	return errors.Join(err, m.KillManager(), m.StartManager(ctx))
}

// pauses times spec.paused on one pool after another, at rest and then while the provider serves a burst.
func (b *bench) pauses(ctx context.Context, m *lab.ManagementCluster, pools []pool) error {
	const count = 200
	seen, err := startWatch(ctx, m.Cluster, poolKind, "", annotations.HasPaused)
	if err != nil {
		return err
	}
	defer seen.stop()
	pace := time.NewTicker(75 * time.Millisecond)
	defer pace.Stop()
	run := func(when string, pools []pool) error {
		var took, request samples
		for _, p := range pools {
			<-pace.C
			d, err := seen.measure(ctx, func() error {
				defer func(start time.Time) { request.add(time.Since(start)) }(time.Now())
				return p.Patch(ctx, &ippoolv1.IPPool{ObjectMeta: p.named(p.object.Name)}, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true}}`)))
			}, p.key(p.object.Name))
			if err != nil {
				return err
			}
			took.add(d)
		}
		b.record("Pause among 1,000 pools against its request, p99, "+when, "%.1fx", took.percentile(99)/request.percentile(99), 8, 3,
			"%.0f ms against %.0f ms; median %.0f ms", took.percentile(99), request.percentile(99), took.percentile(50))
		return nil
	}
	if _, err := atRest(ctx, m); err != nil {
		return err
	}
	if err := run("at rest", pools[:count]); err != nil {
		return err
	}
	busy, created := pools[len(pools)-1], make(chan error, 1)
	go func() { created <- each(ctx, 10, 510, func(i int) error { return busy.claim(ctx, i) }) }()
	return errors.Join(run("in a burst", pools[count:2*count]), <-created)
}
