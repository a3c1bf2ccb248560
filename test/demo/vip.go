package main

import (
	"context"
	"errors"
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// createWithVIP fills the namespace on the source with the sample class for VIPs, and a Cluster whose manifest has no IP.
func (s *site) createWithVIP(ctx context.Context) error {
	const flavor, claims = "vip", 5
	source := s.lab.Source.Cluster
	if err := s.applyClass(ctx, flavor); err != nil {
		return err
	}
	if err := s.addCluster(ctx, source, flavor, "prod", 0); err != nil {
		return err
	}
	if err := await(ctx, func() error { return source.CheckProvisioned(ctx, s.namespace, 0) }); err != nil {
		return err
	}
	return errors.Join(s.awaitAddresses(ctx, claims), s.awaitReady(ctx, source), s.printEndpoint(ctx, source, "source"))
}

// printEndpoint fails unless the Cluster's endpoint has the IP that its claim had before the move.
func (s *site) printEndpoint(ctx context.Context, side *lab.Cluster, where string) error {
	cluster := &clusterv1.Cluster{}
	if err := side.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: "prod"}, cluster); err != nil {
		return err
	}
	endpoint := cluster.Spec.ControlPlaneEndpoint
	fmt.Printf("\n    On the %s, the endpoint of Cluster prod is %s, which nobody picked.\n\n", where, endpoint)
	if endpoint.Host != s.before["prod-api"] {
		return fmt.Errorf("the endpoint should be at %s", s.before["prod-api"])
	}
	return nil
}
