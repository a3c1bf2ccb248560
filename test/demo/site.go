package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// The pools in config/samples.
var (
	concretePool = ipamv1.IPPoolReference{APIGroup: "ipam.cluster.x-k8s.io", Kind: "InClusterIPPool", Name: "system-in-cluster-pool"}
	ippool       = ipamv1.IPPoolReference{APIGroup: "cluster.x-k8s.io", Kind: "IPPool", Name: "system-pool"}
)

// create fills the namespace on the source, and notes its allocations.
func (s *site) create(ctx context.Context) error {
	source := s.lab.Source
	pool, samples := concretePool, []string{"pool.yaml"}
	if s.wrapped {
		pool, samples = ippool, append(samples, "ippool.yaml")
	}
	if err := errors.Join(source.EnsureNamespace(ctx, s.namespace), s.applySamples(ctx, samples), source.ApplyYAML(ctx, s.namespace, standin.Cluster)); err != nil {
		return err
	}
	// The sites have the same range, and so must be on different networks.
	onNetwork := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, ippoolv1.NetworkLabel, s.namespace)
	concrete := &inclusterv1.InClusterIPPool{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: concretePool.Name}}
	if err := source.Patch(ctx, concrete, client.RawPatch(types.MergePatchType, onNetwork)); err != nil {
		return err
	}
	cluster := &clusterv1.Cluster{}
	if err := source.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: standin.ClusterName}, cluster); err != nil {
		return err
	}

	// The first claim is released again. It leaves a gap, as any pool has that has been in use for a while.
	var claims []*ipamv1.IPAddressClaim
	for _, name := range []string{"released", "vip", "ingress-1", "ingress-2"} {
		claim := &ipamv1.IPAddressClaim{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}, Spec: ipamv1.IPAddressClaimSpec{PoolRef: pool}}
		if name != "vip" {
			if err := controllerutil.SetOwnerReference(cluster, claim, source.Scheme()); err != nil {
				return err
			}
		}
		claims = append(claims, claim)
		if err := errors.Join(source.Create(ctx, claim), s.awaitAddresses(ctx, len(claims))); err != nil {
			return err
		}
	}
	if err := source.ApplyYAML(ctx, s.namespace, standin.Machines(pool)); err != nil {
		return err
	}
	if err := await(ctx, func() error { return source.CheckProvisioned(ctx, s.namespace, standin.MachineCount) }); err != nil {
		return err
	}
	if err := source.Delete(ctx, claims[0]); err != nil {
		return err
	}
	if err := s.awaitAddresses(ctx, len(claims)-1+standin.MachineCount); err != nil || !s.wrapped {
		return err
	}
	return s.awaitReady(ctx, source.Cluster)
}

func (s *site) applySamples(ctx context.Context, names []string) error {
	tools, err := lab.FindTools()
	if err != nil {
		return err
	}
	for _, name := range names {
		manifest, err := tools.Sample(name)
		if err != nil {
			return err
		}
		if err := s.lab.Source.ApplyYAML(ctx, s.namespace, manifest); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) awaitAddresses(ctx context.Context, count int) error {
	return await(ctx, func() (err error) {
		s.before, err = s.lab.Source.Allocations(ctx, s.namespace)
		if err == nil && (len(s.before) != count || slices.Contains(slices.Collect(maps.Values(s.before)), "")) {
			err = fmt.Errorf("expected %d claims with addresses, and found %v", count, s.before)
		}
		return err
	})
}

func (s *site) awaitReady(ctx context.Context, cluster *lab.Cluster) error {
	return await(ctx, func() error {
		var pools ippoolv1.IPPoolList
		if err := cluster.List(ctx, &pools, client.InNamespace(s.namespace)); err != nil || len(pools.Items) == 0 {
			return cmp.Or(err, errors.New("there is no IPPool"))
		}
		for _, pool := range pools.Items {
			if !meta.IsStatusConditionTrue(pool.Status.Conditions, ippoolv1.ReadyCondition) {
				return fmt.Errorf("IPPool %s is not Ready: %v", pool.Name, pool.Status.Conditions)
			}
		}
		return nil
	})
}

// await waits until check passes, and otherwise returns its last complaint.
func await(ctx context.Context, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return errors.Join(err, last)
}
