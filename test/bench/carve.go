package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

const (
	// timedSlices is a number of slices whose middle one is the 10th. After bulkSlices more, it is the 1,000th.
	timedSlices = 19
	bulkSlices  = 990 - timedSlices
	// classFilter is on the classes alone, so that Cluster API builds none of the thousand Clusters.
	classFilter = "classes"
)

// family is a template, and a class that names only it.
type family struct {
	name   string
	from   netip.Prefix
	prefix int
}

var families = [2]family{{"ipv4", netip.MustParsePrefix("10.0.0.0/8"), 8}, {"ipv6", netip.MustParsePrefix("fd00::/48"), 64}}

// carve times Clusters from their creation to their pool, among few slices and among 1,000 of each family.
func (b *bench) carve(ctx context.Context) error {
	return alone(ctx, func(m *lab.ManagementCluster) error {
		s := space{Cluster: m.Cluster, name: "carve"}
		if err := errors.Join(s.addClasses(ctx), quiet(ctx, m)); err != nil {
			return err
		}
		few, err := s.timeSlices(ctx, "few")
		if err != nil {
			return err
		}
		start := time.Now()
		if err := errors.Join(s.fill(ctx, m), quiet(ctx, m)); err != nil {
			return err
		}
		fmt.Printf("    Stamped %d pools in %.0f s\n", bulkSlices*len(families), time.Since(start).Seconds())
		many, err := s.timeSlices(ctx, "many")
		if err != nil {
			return err
		}
		for i, f := range families {
			few, many := few[i].percentile(50), many[i].percentile(50)
			b.record("The 1,000th slice against the 10th, from "+f.from.String(), "%.1fx", many/few, 3, 1, "%.0f ms against %.0f ms", many, few)
		}
		return s.checkDisjoint(ctx)
	}, "--watch-filter="+classFilter)
}

func (s space) addClasses(ctx context.Context) error {
	tools, err := lab.FindTools()
	if err != nil {
		return err
	}
	manifests, err := tools.Sample("clusterclass", "stand-ins.yaml")
	for _, f := range families {
		manifests = fmt.Appendf(manifests, templateManifest, f.name, f.prefix, f.from)
		manifests = fmt.Appendf(manifests, classManifest, f.name, classFilter, f.name)
	}
	manifests = fmt.Appendf(manifests, classManifest, "both", classFilter, families[0].name+","+families[1].name)
	return errors.Join(err, s.EnsureNamespace(ctx, s.name), s.ApplyYAML(ctx, s.name, manifests))
}

func (s space) addCluster(ctx context.Context, name, class string) error {
	return s.Create(ctx, &clusterv1.Cluster{ObjectMeta: s.named(name), Spec: clusterv1.ClusterSpec{
		Topology: clusterv1.Topology{ClassRef: clusterv1.ClusterClassRef{Name: class}, Version: standin.KubernetesVersion},
	}})
}

// timeSlices creates Clusters of the two families by turns, at a pace that leaves the manager's rate limit unspent.
func (s space) timeSlices(ctx context.Context, prefix string) (took [2]samples, err error) {
	stamped, err := startWatch(ctx, s.Cluster, poolKind, s.name, exists)
	if err != nil {
		return took, err
	}
	defer stamped.stop()
	pace := time.NewTicker(300 * time.Millisecond)
	defer pace.Stop()
	for i := range timedSlices {
		for j, f := range families {
			<-pace.C
			name := fmt.Sprint(prefix, "-", i, "-", j)
			d, err := stamped.measure(ctx, func() error { return s.addCluster(ctx, name, f.name) }, s.key(ippoolv1.StampedName(name, f.name)))
			if err != nil {
				return took, err
			}
			took[j].add(d)
		}
	}
	return took, nil
}

// fill has the manager stamp the slices between the timed ones. First every 40th address is reserved,
// so that each slice leaves a gap that is too short for another, and that later ones have to pass over.
func (s space) fill(ctx context.Context, m *lab.ManagementCluster) error {
	if err := quiet(ctx, m); err != nil {
		return err
	}
	for _, f := range families {
		gaps := &ippoolv1.IPReservation{ObjectMeta: metav1.ObjectMeta{Name: "gaps-" + f.name}}
		for i, ip := 0, f.from.Addr(); i < 1010*40; i, ip = i+1, ip.Next() {
			if i%40 == 39 {
				gaps.Spec.Addresses = append(gaps.Spec.Addresses, ip.String())
			}
		}
		if err := s.Create(ctx, gaps); err != nil {
			return err
		}
	}
	if err := each(ctx, 0, bulkSlices, func(i int) error { return s.addCluster(ctx, fmt.Sprint("bulk-", scramble(i)), "both") }); err != nil {
		return err
	}
	_, err := until(ctx, m, 5*time.Second, func(r reading) bool {
		return r.sum("ippool_template_clusters", "served") == float64((timedSlices+bulkSlices)*len(families))
	})
	return err
}

// scramble gives each number below 1,009 another, since Clusters are not created in the order of their names.
func scramble(i int) int {
	return i * 617 % 1009
}

func (s space) checkDisjoint(ctx context.Context) error {
	var pools inclusterv1.InClusterIPPoolList
	if err := s.List(ctx, &pools, client.InNamespace(s.name)); err != nil {
		return err
	}
	var taken iprange.Set
	for _, pool := range pools.Items {
		slice, err := iprange.Parse(pool.Spec.Addresses...)
		if err != nil || slice.Count() != 32 || slice.Overlaps(taken) {
			return errors.Join(err, fmt.Errorf("pool %s has %s, which are not 32 addresses of its own", pool.Name, slice))
		}
		taken = taken.Union(slice)
	}
	return nil
}

const templateManifest = `---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata: {name: %s}
spec:
  provider: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool, spec: {prefix: %d}}
  carve: {from: [%q], addressCount: 32}
`

const classManifest = `---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: %s
  labels: {cluster.x-k8s.io/watch-filter: %s}
  annotations: {ippool.cluster.x-k8s.io/templates: %q}
spec:
  infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}}
  controlPlane: {templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}}
`
