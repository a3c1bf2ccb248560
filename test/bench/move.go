package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

func (b *bench) move(ctx context.Context) error {
	pools, err := b.pair(ctx, "move")
	if err != nil {
		return err
	}
	defer stop(pools...)
	for _, p := range pools {
		if _, err := flood(ctx, p, 100); err != nil {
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
		fmt.Printf("    %s:", [2]string{"unwrapped", "wrapped"}[side])
		seconds, written, err := timeMove(ctx, pools[side].name, from, to)
		if err != nil {
			return err
		}
		took[side], writes = took[side]+seconds/2, writes+written/2
	}
	// clusterctl waits that long before it looks for block-move again, on any machine.
	const firstRetry = 5
	b.record("Move of 100 addresses, less clusterctl's wait", "%.2fx", (took[1]-firstRetry)/took[0], 1.5, 1.1,
		"%.1f s against %.1f s, with %.0f writes of ours", took[1], took[0], writes)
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
	if output, err := (lab.Move{Namespace: namespace, From: from.Cluster, To: to.Cluster, OnLine: printPhases(start)}).Run(ctx); err != nil {
		return 0, 0, fmt.Errorf("%w\n%s", err, output)
	}
	seconds = time.Since(start).Seconds()
	fmt.Printf(" %.1f s in all\n", seconds)
	writtenAfter, writesErr := written()
	after, err := to.Allocations(ctx, namespace)
	if err == nil && !maps.Equal(before, after) {
		err = errors.New("a move changed an IP")
	}
	return seconds, writtenAfter - writtenBefore, errors.Join(err, writesErr)
}

// printPhases prints how long each phase of a move takes, going by the line with which clusterctl begins the next.
func printPhases(start time.Time) func(line string) bool {
	phases := []struct{ name, until string }{
		{"listing", "Pausing the source cluster"}, {"pausing", "Creating objects in the target"},
		{"creating", "Deleting objects from the source"}, {"deleting", "Resuming the target"},
	}
	return func(line string) bool {
		if len(phases) > 0 && strings.HasPrefix(line, phases[0].until) {
			fmt.Printf(" %s %.1f s,", phases[0].name, time.Since(start).Seconds())
			phases, start = phases[1:], time.Now()
		}
		return true
	}
}

// departure pauses a Cluster as clusterctl does, in a namespace with 200 pools.
func (b *bench) departure(ctx context.Context) error {
	const count = 200
	s, err := newSpace(ctx, b.Source.Cluster, "departure")
	if err != nil {
		return err
	}
	keys, start := make([]client.ObjectKey, count), time.Now()
	err = each(ctx, 0, count, func(i int) error {
		keys[i] = s.key(fmt.Sprint("pool-", i))
		p, err := s.addPool(ctx, keys[i].Name, nth(i<<8).String()+"/24", true)
		return errors.Join(err, p.seed(ctx, 0, nth(i<<8+1)))
	})
	created := time.Since(start)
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
	b.record("200 pools let through, against creating them", "%.2fx", took.Seconds()/created.Seconds(), 2, 0.5, "%.1f s against %.1f s", took.Seconds(), created.Seconds())
	return err
}
