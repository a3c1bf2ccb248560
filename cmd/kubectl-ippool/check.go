package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
)

func (a *app) checkCommand() *cobra.Command {
	var to *genericclioptions.ConfigFlags
	cmd := &cobra.Command{
		Use: "check", Short: "Tell whether clusterctl move would keep every IP",
		Long:    "Tell whether clusterctl move would keep every IP, for wrapped and unwrapped pools alike. It exits with 3 if the move is unsafe.",
		Example: "  kubectl ippool check -n prod\n  kubectl ippool check -n prod --to-kubeconfig target.yaml -o json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.check(cmd.Context(), to) },
	}
	to = a.addTarget(cmd, "The kubeconfig of the target, to look for missing CRDs and clashes there")
	a.addAllNamespaces(cmd)
	a.addOutput(cmd)
	return cmd
}

func (a *app) check(ctx context.Context, to *genericclioptions.ConfigFlags) error {
	c, snapshot, err := a.snapshot(ctx)
	if err != nil {
		return err
	}
	source := check.Side{Snapshot: snapshot}
	var errs [3]error
	source.Webhooks, errs[0] = c.managerWebhooks(ctx)
	source.Clusters, errs[1] = c.claimants(ctx)
	source.ClaimTemplates, errs[2] = c.claimTemplates(ctx)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	var target *check.Side
	if isSet(to) {
		if target, err = a.readTarget(ctx, to, c); err != nil {
			return fmt.Errorf("reading the target: %w", err)
		}
	}

	verdicts := check.Move(source, target, c.namespace)

	if err := show(a, verdicts, func() { a.printVerdicts(verdicts) }); err != nil {
		return err
	}
	if slices.ContainsFunc(verdicts, func(v check.Verdict) bool { return !v.Safe }) {
		return no("The move is not safe.")
	}
	a.say("The move is safe for the pools in %s.", c.where())
	return nil
}

func (a *app) readTarget(ctx context.Context, to *genericclioptions.ConfigFlags, source *cluster) (*check.Side, error) {
	c, err := a.connectTarget(to)
	if err != nil {
		return nil, err
	}
	if err := source.differsFrom(ctx, c); err != nil {
		return nil, err
	}
	target := &check.Side{}
	if target.Snapshot, err = observe.TakeSnapshot(ctx, c.config, c, "", c.groups); err == nil {
		target.Webhooks, err = c.managerWebhooks(ctx)
	}
	return target, err
}

func (a *app) printVerdicts(verdicts []check.Verdict) {
	for _, v := range verdicts {
		word := a.paint(green, "safe  ")
		if !v.Safe {
			word = a.paint(red, "UNSAFE")
		}
		name := v.Kind + " " + v.Pool
		if a.allNamespaces && v.Namespace != "" {
			name += " in namespace " + v.Namespace
		}
		a.printf("%s  %s\n", word, name)
		for _, f := range v.Findings {
			reason := a.paint(yellow, f.Reason+" (warning)")
			if f.Unsafe {
				reason = a.paint(red, f.Reason)
			}
			a.printf("        %s: %s\n", reason, plain(f.Message))
		}
	}
}
