package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cluster-api-ippool/ippool/internal/plugin/adopt"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

func (a *app) adoptCommand() *cobra.Command {
	var apply bool
	cmd := &cobra.Command{
		Use: "adopt [POOL...]", Short: "Print an IPPool for each pool that has none",
		Long: "Print an IPPool for each pool that has none. A cluster-scoped pool gets one in each namespace that uses it, " +
			"or in the current namespace if you name the pool. No machine is touched. " +
			"It also prints a pinned claim for each IP of a pool that a Cluster or a Machine uses without one.",
		Example: "  kubectl ippool adopt -A > pools.yaml\n  kubectl ippool adopt nodes vips -n prod --apply",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: a.completePools,
		RunE: func(cmd *cobra.Command, names []string) error { return a.adopt(cmd.Context(), names, apply) },
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "Create the IPPools, and only print the claims")
	a.addAllNamespaces(cmd)
	return cmd
}

func (a *app) adopt(ctx context.Context, names []string, apply bool) error {
	c, snapshot, err := a.snapshot(ctx)
	if err != nil {
		return err
	}
	if apply && !snapshot.Has(provider.IPPoolGroupKind) {
		return errNoIPPool
	}
	pools, err := c.named(snapshot.Pools, names)
	if err != nil {
		return err
	}
	wrappers := adopt.IPPools(snapshot, pools, c.namespace, len(names) > 0)
	if len(wrappers) == 0 {
		a.say("No pool in %s lacks an IPPool.", c.where())
	}
	for _, wrapper := range wrappers {
		if apply {
			if err := c.Create(ctx, wrapper); err != nil {
				return fmt.Errorf("creating IPPool %s; run adopt again for the rest: %w", client.ObjectKeyFromObject(wrapper), err)
			}
			a.printf("IPPool %s created\n", client.ObjectKeyFromObject(wrapper))
			continue
		}
		manifest, err := yaml.Marshal(wrapper)
		if err != nil {
			return err
		}
		a.printf("---\n%s", manifest)
	}
	pins := adopt.Pins(pools, c.namespace)
	if len(pins) > 0 && apply {
		a.say("These claims would import the IPs that are in use without one. To create them, run adopt without --apply, and apply what it prints.")
	}
	for _, pin := range pins {
		manifest, err := yaml.Marshal(pin.Claim)
		if err != nil {
			return err
		}
		a.printf("---\n# %s\n%s", pin.Why, manifest)
	}
	return nil
}
