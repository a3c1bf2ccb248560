package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
)

func (a *app) checkCommand() *cobra.Command {
	var to *genericclioptions.ConfigFlags
	cmd := &cobra.Command{
		Use: "check", Short: "Tell whether clusterctl move would work, and keep every IP",
		Long:    "Tell whether clusterctl move would work and keep every IP, for wrapped and unwrapped pools alike. It exits with 3 if the move is unsafe.",
		Example: "  kubectl ippool check -n prod\n  kubectl ippool check -n prod --to-kubeconfig target.yaml -o json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.check(cmd.Context(), to) },
	}
	to = a.addTarget(cmd, "The kubeconfig of the target, to look for missing providers and clashes there")
	a.addAllNamespaces(cmd)
	a.addOutput(cmd)
	return cmd
}

func (a *app) check(ctx context.Context, to *genericclioptions.ConfigFlags) (err error) {
	var source, target *cluster
	if isSet(to) {
		source, target, err = a.connectBoth(ctx, to)
	} else {
		source, err = a.connect()
	}
	if err != nil {
		return err
	}
	a.showProgress("Reading the pools, and what clusterctl would move")
	here, there, err := readForCheck(ctx, source, target, false)
	if err != nil {
		return err
	}

	verdicts := check.Move(here, there, source.namespace)

	if err := show(a, verdicts, func() { a.printVerdicts(a.out, verdicts, a.allNamespaces) }); err != nil {
		return err
	}
	switch {
	case check.AllSafe(verdicts):
		a.say("The move is safe for the pools in %s.", source.where())
		return nil
	case check.AllSafe(check.Without(verdicts, func(_ check.Verdict, f check.Finding) bool { return f.Handled })):
		return no("The move is not safe. kubectl ippool move takes care of all that is listed.")
	default:
		return no("The move is not safe.")
	}
}

func (a *app) printVerdicts(out io.Writer, verdicts []check.Verdict, withNamespaces bool) {
	for _, v := range verdicts {
		word := a.paint(green, "safe  ")
		if !v.Safe {
			word = a.paint(red, "UNSAFE")
		}
		name := v.Kind + " " + v.Pool
		if withNamespaces && v.Namespace != "" && v.Kind != "Namespace" {
			name += " in namespace " + v.Namespace
		}
		_, _ = fmt.Fprintf(out, "%s  %s\n", word, name)
		for _, f := range v.Findings {
			reason := a.paint(yellow, f.Reason+" (warning)")
			if f.Unsafe {
				reason = a.paint(red, f.Reason)
			}
			_, _ = fmt.Fprintf(out, "        %s: %s\n", reason, plain(f.Message))
		}
	}
}
