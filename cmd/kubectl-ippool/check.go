package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/preflight"
)

// verdict is what a move of one namespace would do to one pool, or to a Cluster or a template that Kind and Pool then name.
type verdict struct {
	Namespace string              `json:"namespace"`
	Kind      string              `json:"kind"`
	Pool      string              `json:"pool"`
	Safe      bool                `json:"safe"`
	Findings  []preflight.Finding `json:"findings,omitempty"`
}

func newVerdict(namespace, kind, pool string, findings []preflight.Finding) verdict {
	return verdict{Namespace: namespace, Kind: kind, Pool: pool, Findings: findings, Safe: !slices.ContainsFunc(findings, func(f preflight.Finding) bool { return f.Unsafe })}
}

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
	c, source, err := a.snapshot(ctx)
	if err != nil {
		return err
	}
	sides := map[string]*cluster{"source": c}
	var target *observe.Snapshot
	if isSet(to) {
		if sides["target"], target, err = a.readTarget(ctx, to, c); err != nil {
			return fmt.Errorf("reading the target: %w", err)
		}
	}

	var unmanaged []preflight.Finding
	webhooks := map[string][]admissionv1.MutatingWebhook{}
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		if webhooks[name], err = sides[name].managerWebhooks(ctx); err != nil {
			return err
		} else if len(webhooks[name]) == 0 {
			unmanaged = append(unmanaged, preflight.Finding{Unsafe: true, Reason: "NoManager",
				Message: "The pool is wrapped, and the IPPool manager is not installed on the " + name + ". Install it, or run kubectl ippool release."})
		}
	}

	var verdicts []verdict
	for _, pool := range source.Pools {
		namespaces := users(pool, c.namespace)
		if len(namespaces) == 0 {
			namespaces = []string{cmp.Or(pool.Ref.Namespace, c.namespace)}
		}
		for _, namespace := range namespaces {
			findings := preflight.Check(pool.Facts, namespace)
			if len(pool.IPPools) > 0 {
				findings = slices.Concat(findings, unmanaged, checkFence(pool, webhooks["target"]))
			}
			if target != nil && pool.Concrete != nil {
				findings = append(findings, checkTarget(ctx, pool, namespace, target)...)
			}
			verdicts = append(verdicts, newVerdict(namespace, pool.Ref.Kind, pool.Ref.Name, findings))
		}
	}
	for _, claim := range source.Stranded {
		verdicts = append(verdicts, newVerdict(claim.Namespace, ippoolv1.IPPoolKind, claim.IPPool, []preflight.Finding{{Unsafe: true, Reason: ippoolv1.StrandedClaimsReason,
			Message: "Claim " + claim.Name + " was stored with an IPPool in its poolRef, and no provider serves it. Delete it, and create it again once IPPool is installed.",
		}}))
	}

	more, err := checkClaimTemplates(ctx, c, sides["target"], target)
	if err != nil {
		return err
	}
	verdicts = append(verdicts, more...)

	if err := show(a, verdicts, func() { a.printVerdicts(verdicts) }); err != nil {
		return err
	}
	if slices.ContainsFunc(verdicts, func(v verdict) bool { return !v.Safe }) {
		return no("The move is not safe.")
	}
	a.say("The move is safe for the pools in %s.", c.where())
	return nil
}

func (a *app) readTarget(ctx context.Context, to *genericclioptions.ConfigFlags, source *cluster) (*cluster, *observe.Snapshot, error) {
	c, err := a.connectTarget(to)
	if err != nil {
		return nil, nil, err
	}
	if c.config.Host == source.config.Host {
		return nil, nil, usage("it is the source, %s: give --to-kubeconfig the other management cluster", c.config.Host)
	}
	snapshot, err := observe.TakeSnapshot(ctx, c.config, c, "", c.groups)
	return c, snapshot, err
}

func (a *app) printVerdicts(verdicts []verdict) {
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
