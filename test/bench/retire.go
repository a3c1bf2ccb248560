package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// retire compares kubectl ippool move -A with a loop of clusterctl between the same management clusters without the manager.
func (b *bench) retire(ctx context.Context) error {
	return lab.With(ctx, func(ctx context.Context, l *lab.Lab) error {
		byPlugin := func([]string) error {
			_, err := l.MoveByPlugin(ctx, "--all-namespaces")
			return err
		}
		var loop float64
		err := withoutManager(ctx, l.Source, func() error {
			return withoutManager(ctx, l.Target, func() (err error) {
				loop, err = timeRetirement(ctx, l, "loop", 8, false, func(namespaces []string) error { return moveInTurn(ctx, l, namespaces) })
				return err
			})
		})
		if err != nil {
			return err
		}
		few, err := timeRetirement(ctx, l, "few", 8, true, byPlugin)
		if err != nil {
			return err
		}
		b.record("Move of 8 namespaces, against a loop of clusterctl", "%.2fx", few/loop, 1.25, 0.8, "%.1f s against %.1f s", few, loop)
		many, err := timeRetirement(ctx, l, "many", 80, true, byPlugin)
		b.record("Move of 80 namespaces, against 8", "%.1fx", many/few, 12, 10, "%.1f s against %.1f s", many, few)
		return err
	})
}

func moveInTurn(ctx context.Context, l *lab.Lab, namespaces []string) error {
	for _, namespace := range namespaces {
		if output, err := (lab.Move{Namespace: namespace, From: l.Source.Cluster, To: l.Target.Cluster}).Run(ctx); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
	}
	return nil
}

// timeRetirement fills namespaces with a Cluster and 15 addresses each, times their move, and checks every IP.
func timeRetirement(ctx context.Context, l *lab.Lab, prefix string, count int, wrapped bool, move func(namespaces []string) error) (seconds float64, err error) {
	const addresses = 15
	before := map[string]lab.Allocations{}
	for i := range count {
		p, err := newTimed(ctx, l.Source.Cluster, fmt.Sprint(prefix, "-", i), wrapped)
		if err != nil {
			return 0, err
		}
		_, err = flood(ctx, p, addresses)
		if stop(p); err != nil {
			return 0, err
		}
		if before[p.name], err = l.Source.Allocations(ctx, p.name); err != nil {
			return 0, err
		}
	}
	if err := quiet(ctx, l.Source, l.Target); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := move(slices.Sorted(maps.Keys(before))); err != nil {
		return 0, err
	}
	seconds = time.Since(start).Seconds()
	for namespace, allocations := range before {
		if after, err := l.Target.Allocations(ctx, namespace); err != nil || !maps.Equal(allocations, after) {
			return 0, cmp.Or(err, errors.New("a move changed an IP"))
		}
	}
	return seconds, nil
}
