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
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// wish is what the Clusters of a run ask for.
type wish int

const (
	// nothing is for Clusters whose own VIPs lie in no pool.
	nothing wish = iota
	aVIP
	aRange
)

// vips compares how long Clusters are held for each wish.
func (b *bench) vips(ctx context.Context) error {
	var took [3]float64
	for i, w := range []wish{nothing, aVIP, aRange, aRange, aVIP, nothing} {
		d, err := b.hold(ctx, fmt.Sprint("vips-", i), w)
		if err != nil {
			return err
		}
		took[w] += d.Seconds() / 2
	}
	b.record("20 Clusters that ask for a VIP, against 20 that have one", "%.1fx", took[aVIP]/took[nothing], 12, 4, "%.1f s against %.1f s", took[aVIP], took[nothing])
	b.record("20 Clusters that ask for a range, against 20 that ask for a VIP", "%.2fx", took[aRange]/took[aVIP], 1.25, 1, "%.1f s against %.1f s", took[aRange], took[aVIP])
	return nil
}

// rangeTemplate fills the same variable as the sample's template for the VIP does.
const rangeTemplate = `{apiVersion: cluster.x-k8s.io/v1beta1, kind: IPPoolTemplate, metadata: {name: nodes}, spec: {carve: {from: [127.32.0.0/16], addressCount: 16},
  outputs: [{variable: controlPlaneIpAddr, value: First}, {variable: last, value: Last}]}}`

// hold creates Clusters of the sample class at once, and times the longest hold.
func (b *bench) hold(ctx context.Context, namespace string, w wish) (time.Duration, error) {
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
	// The figures are for one template each.
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/annotations","value":{%q:"api"}}]`, ippoolv1.ClaimsAnnotation)
	if w == aRange {
		err = s.ApplyYAML(ctx, s.name, []byte(rangeTemplate))
		patch = fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/annotations","value":{%q:"nodes"}},
{"op":"add","path":"/spec/variables/-","value":{"name":"last","required":true,"schema":{"openAPIV3Schema":{"type":"string"}}}}]`, ippoolv1.TemplatesAnnotation)
	}
	if err := errors.Join(err, s.Patch(ctx, &clusterv1.ClusterClass{ObjectMeta: s.named(flavor)}, client.RawPatch(types.JSONPatchType, patch)), quiet(ctx, b.Source)); err != nil {
		return 0, err
	}
	filled, err := startWatch(ctx, s.Cluster, clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind), s.name, func(obj metav1.Object) bool { return !stored.IsHeld(obj) })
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
			if w == nothing {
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
		hosts.Insert(topology.ParsePath("controlPlaneIpAddr").Texts(&clusters.Items[i])...)
	}
	if hosts.Len() != count {
		return 0, fmt.Errorf("%d Clusters have %d different addresses", count, hosts.Len())
	}
	return took, nil
}
