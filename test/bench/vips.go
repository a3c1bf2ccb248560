package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// vips compares the hold of Clusters that need a claim with that of Clusters whose own VIPs lie in no pool.
func (b *bench) vips(ctx context.Context) error {
	var took [2]float64
	for i, side := range []int{0, 1, 1, 0} {
		d, err := b.hold(ctx, fmt.Sprint("vips-", i), side == 0)
		if err != nil {
			return err
		}
		took[side] += d.Seconds() / 2
	}
	b.record("20 Clusters that ask for a VIP, against 20 that have one", "%.1fx", took[1]/took[0], 12, 4, "%.1f s against %.1f s", took[1], took[0])
	return nil
}

// hold creates Clusters of the sample class at once, and times the longest hold.
func (b *bench) hold(ctx context.Context, namespace string, withVIPs bool) (time.Duration, error) {
	const count, flavor = 20, "vip"
	tools, err := lab.FindTools()
	if err != nil {
		return 0, err
	}
	s := space{Cluster: b.Source.Cluster, name: namespace}
	class, err := tools.Class(flavor)
	if err := errors.Join(err, s.EnsureNamespace(ctx, s.name), s.ApplyYAML(ctx, s.name, class)); err != nil {
		return 0, err
	}
	// The figure is for one address each.
	onlyVIP := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"api"}}}`, ippoolv1.ClaimsAnnotation))
	if err := errors.Join(s.Patch(ctx, &clusterv1.ClusterClass{ObjectMeta: s.named(flavor)}, onlyVIP), quiet(ctx, b.Source)); err != nil {
		return 0, err
	}
	filled, err := startWatch(ctx, s.Cluster, clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind), s.name, func(obj metav1.Object) bool { return !claims.IsHeld(obj) })
	if err != nil {
		return 0, err
	}
	defer filled.stop()

	keys := make([]client.ObjectKey, count)
	for i := range keys {
		keys[i] = s.key(fmt.Sprint("cluster-", i))
	}
	took, err := filled.measure(ctx, func() error {
		var group errgroup.Group
		for i, key := range keys {
			cluster := &clusterv1.Cluster{ObjectMeta: s.named(key.Name)}
			cluster.Spec.Topology = clusterv1.Topology{ClassRef: clusterv1.ClusterClassRef{Name: flavor}, Version: standin.KubernetesVersion}
			if withVIPs {
				cluster.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: "controlPlaneIpAddr", Value: apiextensionsv1.JSON{Raw: fmt.Appendf(nil, `"127.31.0.%d"`, i+1)}}}
			}
			group.Go(func() error { return s.Create(ctx, cluster) })
		}
		return group.Wait()
	}, keys...)

	var clusters clusterv1.ClusterList
	if err := errors.Join(err, s.List(ctx, &clusters, client.InNamespace(s.name))); err != nil {
		return 0, err
	}
	hosts := sets.New[string]()
	for i := range clusters.Items {
		hosts.Insert(clusters.Items[i].Spec.ControlPlaneEndpoint.Host)
	}
	if hosts.Delete(""); hosts.Len() != count {
		return 0, fmt.Errorf("%d Clusters have %d VIPs", count, hosts.Len())
	}
	return took, nil
}
