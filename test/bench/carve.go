package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// carve times Clusters from their creation to their pool, among few slices and among 1,000 of each family.
func (b *bench) carve(ctx context.Context) error {
	return b.alone(ctx, "carve", func(m *lab.ManagementCluster) error {
		tools, err := lab.FindTools()
		if err != nil {
			return err
		}
		standIns, err := tools.Sample("clusterclass", "stand-ins.yaml")
		if err != nil {
			return err
		}
		families := []struct {
			name, from string
			prefix     int
			slice      func(i int) string
		}{
			{"ipv4", "10.0.0.0/8", 8, func(i int) string { return nth(i<<5+1).String() + "-" + nth(i<<5+24).String() }},
			{"ipv6", "fd00::/48", 64, func(i int) string { return fmt.Sprintf("fd00::%x-fd00::%x", i<<5+1, i<<5+24) }},
		}
		stamped, err := startWatch(ctx, m.Cluster, poolKind, "", exists)
		if err != nil {
			return err
		}
		defer stamped.stop()

		var took [2][2]samples
		for round := range took {
			for _, f := range families {
				s := space{Cluster: m.Cluster, name: f.name}
				if round == 0 {
					err = errors.Join(s.EnsureNamespace(ctx, s.name), s.ApplyYAML(ctx, s.name, fmt.Appendf(standIns, classManifests, f.name, f.prefix, f.from)))
				} else {
					// The gaps between these are too short for a slice, so each has to be passed over.
					err = each(ctx, 20, 1000, func(i int) error { _, err := s.addPool(ctx, fmt.Sprint("slice", i), f.slice(i), false); return err })
				}
				if err != nil {
					return err
				}
			}
			if err := quiet(ctx, m); err != nil {
				return err
			}
			for i := range 19 {
				for j, f := range families {
					cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: f.name, Name: fmt.Sprintf("c%d-%d", round, i)}}
					cluster.Spec.Topology = clusterv1.Topology{ClassRef: clusterv1.ClusterClassRef{Name: "bare"}, Version: standin.KubernetesVersion}
					d, err := stamped.measure(ctx, func() error { return m.Create(ctx, cluster) }, client.ObjectKey{Namespace: f.name, Name: cluster.Name + "-nodes"})
					if err != nil {
						return err
					}
					took[round][j].add(d)
				}
			}
		}
		for j, f := range families {
			few, many := took[0][j].percentile(50), took[1][j].percentile(50)
			b.record("The 1,000th slice against the 10th, from "+f.from, "%.1fx", many/few, 3, 1, "%.0f ms against %.0f ms", many, few)
		}
		return nil
	})
}

const classManifests = `---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata: {name: nodes}
spec:
  metadata: {labels: {ippool.cluster.x-k8s.io/network: %s}}
  provider: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool, spec: {prefix: %d}}
  carve: {from: [%q], addressCount: 32}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: bare, annotations: {ippool.cluster.x-k8s.io/templates: nodes}}
spec:
  infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}}
  controlPlane: {templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}}
`
