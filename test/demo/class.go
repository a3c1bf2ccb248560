package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/api/meta"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

const flavor = "dual-stack"

// createClass fills the namespace on the source with the sample class and two Clusters of one worker each.
func (s *site) createClass(ctx context.Context) error {
	source := s.lab.Source.Cluster
	if err := s.applyClass(ctx, flavor); err != nil {
		return err
	}
	if err := s.addClusters(ctx, source, 1, "prod", "test"); err != nil {
		return err
	}
	if err := await(ctx, func() error { return source.CheckProvisioned(ctx, s.namespace, 2) }); err != nil {
		return err
	}
	return s.awaitAddresses(ctx, 4)
}

func (s *site) applyClass(ctx context.Context, flavor string) error {
	tools, err := lab.FindTools()
	if err != nil {
		return err
	}
	class, err := tools.Class(flavor)
	return errors.Join(err, s.lab.Source.EnsureNamespace(ctx, s.namespace), s.lab.Source.ApplyYAML(ctx, s.namespace, class))
}

// addCluster creates a Cluster of a sample class, and waits until it has its pools and addresses.
func (s *site) addCluster(ctx context.Context, side *lab.Cluster, flavor, name string, workers int) error {
	tools, err := lab.FindTools()
	if err != nil {
		return err
	}
	manifest, err := tools.GenerateCluster(ctx, flavor, name, workers)
	if err == nil {
		err = side.ApplyYAML(ctx, s.namespace, manifest)
	}
	if err != nil {
		return err
	}
	return await(ctx, func() error {
		cluster := &clusterv1.Cluster{}
		err := side.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, cluster)
		if err == nil && !meta.IsStatusConditionTrue(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition) {
			err = fmt.Errorf("the Cluster %s waits: %v", name, meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition))
		}
		return err
	})
}

// addClusters creates Clusters of the class, and prints the slices of the namespace once they have theirs.
func (s *site) addClusters(ctx context.Context, side *lab.Cluster, workers int, names ...string) error {
	for _, name := range names {
		if err := s.addCluster(ctx, side, flavor, name, workers); err != nil {
			return err
		}
	}

	var pools inclusterv1.InClusterIPPoolList
	if err := side.List(ctx, &pools, client.InNamespace(s.namespace)); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "\n    POOL\tSLICE")
	for _, pool := range pools.Items {
		_, _ = fmt.Fprintf(table, "    %s\t%s\n", pool.Name, strings.Join(pool.Spec.Addresses, ", "))
	}
	_, _ = fmt.Fprintln(table)
	return table.Flush()
}
