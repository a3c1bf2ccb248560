package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

const subnetsManifest = `---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata: {name: nodes}
spec:
  provider: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool}
  carve: {subnets: [%s], addressCount: 32}
`

// subnets compares the time to carve 1,000 slices from 20 subnets with that for 100.
func (b *bench) subnets(ctx context.Context) error {
	few, err := carveFromSubnets(ctx, 100)
	if err != nil {
		return err
	}
	many, err := carveFromSubnets(ctx, 1000)
	if err != nil {
		return err
	}
	b.record("1,000 slices from 20 subnets against 100", "%.1fx", many.Seconds()/few.Seconds(), 12, 10, "%.0f s against %.1f s", many.Seconds(), few.Seconds())
	return nil
}

// carveFromSubnets creates that many Clusters at once, and returns how long it takes until each has its pool.
func carveFromSubnets(ctx context.Context, count int) (took time.Duration, err error) {
	tools, err := lab.FindTools()
	if err != nil {
		return 0, err
	}
	manifests, err := tools.Sample("clusterclass", "stand-ins.yaml")
	if err != nil {
		return 0, err
	}
	var subnets []string
	for i := range 20 {
		// Each has room for 50 slices.
		subnets = append(subnets, fmt.Sprintf("{name: rack-%[1]d, from: [10.%[1]d.1.0-10.%[1]d.7.63], prefix: 16, gateway: 10.%[1]d.0.1}", i))
	}
	manifests = fmt.Appendf(fmt.Appendf(manifests, subnetsManifest, strings.Join(subnets, ",")), classManifest, "class", classFilter, "nodes")

	err = alone(ctx, func(m *lab.ManagementCluster) error {
		s := space{Cluster: m.Cluster, name: "subnets"}
		if err := errors.Join(s.EnsureNamespace(ctx, s.name), s.ApplyYAML(ctx, s.name, manifests), quiet(ctx, m)); err != nil {
			return err
		}
		stamped, err := startWatch(ctx, s.Cluster, poolKind, s.name, exists)
		if err != nil {
			return err
		}
		defer stamped.stop()
		var pools []client.ObjectKey
		for i := range count {
			pools = append(pools, s.key(fmt.Sprint("c", scramble(i), "-nodes")))
		}
		took, err = stamped.measure(ctx, func() error {
			return each(ctx, 0, count, func(i int) error { return s.addCluster(ctx, fmt.Sprint("c", scramble(i)), "class") })
		}, pools...)
		return errors.Join(err, s.checkDisjoint(ctx))
	}, "--watch-filter="+classFilter)
	return took, err
}
