package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
)

var stages = map[recovery.Stage]string{
	recovery.NotStarted: "The source has everything, and no Cluster is paused for a move.",
	recovery.Paused:     "clusterctl has paused the source, and has copied nothing.",
	recovery.Blocked:    "clusterctl has copied nothing, because it would have left addresses behind. Before you move again, fix what kubectl ippool check reports.",
	recovery.Copying:    "The target has copies, and the source still has everything.",
	recovery.Deleting:   "clusterctl has begun to delete the originals on the source.",
	recovery.Unpausing:  "The source has nothing left, and the target is still paused.",
	recovery.Moved:      "The namespace has moved.",
}

// recoverer ends an interrupted move of one namespace.
type recoverer struct {
	*app
	consent
	ending
	to     *genericclioptions.ConfigFlags
	finish bool
}

// recoveryReport is what recover prints for -o.
type recoveryReport struct {
	Namespace string         `json:"namespace"`
	Stage     recovery.Stage `json:"stage"`
	Finish    wayReport      `json:"finish"`
	Abort     wayReport      `json:"abort"`
}

type wayReport struct {
	Steps   []string `json:"steps,omitempty"`
	Move    string   `json:"move,omitempty"`
	Refusal string   `json:"refusal,omitempty"`
}

func (a *app) recoverCommand() *cobra.Command {
	r := &recoverer{app: a, ending: ending{announce: a.showProgress}}
	cmd := &cobra.Command{
		Use: "recover --to-kubeconfig TARGET", Short: "Find the stage of an interrupted move, and finish or abort it",
		Long: "Find the stage of an interrupted or blocked move, and finish or abort it. Stop clusterctl first, and give this command the same kubeconfigs and namespace. " +
			"Without --finish or --abort it changes nothing. If it is interrupted, run it again.",
		Example: "  kubectl ippool recover -n prod --to-kubeconfig target.yaml\n  kubectl ippool recover -n prod --to-kubeconfig target.yaml --finish",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	r.to = a.addTarget(cmd, "The kubeconfig of the move's target")
	cmd.Flags().BoolVar(&r.finish, "finish", false, "Go on to the target")
	cmd.Flags().BoolVar(&r.abort, "abort", false, "Remove the copies, and put the source back in service")
	r.addFlags(cmd)
	a.addOutput(cmd)
	return cmd
}

func (r *recoverer) run(ctx context.Context) (err error) {
	if r.finish && r.abort {
		return usage("--finish and --abort exclude each other: give one")
	}
	if r.source, r.target, err = r.connectBoth(ctx, r.to); err != nil {
		return err
	}
	if err := r.source.checkNamespace(ctx); err != nil {
		return fmt.Errorf("on the source, %w", err)
	}
	ways, err := r.decide(ctx)
	if err != nil {
		return err
	}
	report := recoveryReport{Namespace: r.source.namespace, Stage: ways.Stage, Finish: r.describe(ways.Finish), Abort: r.describe(ways.Abort)}
	if err := show(r.app, []recoveryReport{report}, func() { r.print(report) }); err != nil || !r.finish && !r.abort {
		return err
	}
	way := r.chosen(ways)
	if way.Refusal != nil {
		return no("Nothing was changed: %w.", way.Refusal)
	}
	if len(way.Steps) > 0 {
		if proceed, err := r.ask(r.app, "Has clusterctl stopped, and are these steps to be taken?"); !proceed {
			return err
		}
		if err := r.checkUnchanged(ctx, way); err != nil {
			return err
		}
		if way, err = r.follow(ctx, way); err != nil {
			return err
		}
	}
	if r.dryRun {
		return nil
	}
	return r.conclude(ctx, way)
}

// checkUnchanged is for an operator who has stopped clusterctl only when asked.
func (r *recoverer) checkUnchanged(ctx context.Context, way recovery.Way) error {
	if r.yes {
		return nil
	}
	ways, err := r.decide(ctx)
	if err == nil && !slices.Equal(r.describe(way).Steps, r.describe(r.chosen(ways)).Steps) {
		return no("Nothing was changed, because the two sides are no longer as they were. Make sure that clusterctl has stopped, and run recover again.")
	}
	return err
}

func (r *recoverer) describe(way recovery.Way) (report wayReport) {
	for _, s := range way.Steps {
		report.Steps = append(report.Steps, describeStep(s))
	}
	if way.Refusal != nil {
		report.Refusal = way.Refusal.Error()
	}
	if way.MoveAgain {
		report.Move = r.moveCommand(way)
	}
	return report
}

func (r *recoverer) moveCommand(way recovery.Way) string {
	command, contextFlag := "clusterctl move -n "+r.source.namespace, "kubeconfig-context"
	if way.Wrap {
		command, contextFlag = "kubectl ippool move -n "+r.source.namespace, "context"
	}
	for _, flag := range [][2]string{
		{"kubeconfig", *r.kube.KubeConfig}, {contextFlag, *r.kube.Context}, {"to-kubeconfig", *r.to.KubeConfig}, {"to-kubeconfig-context", *r.to.Context},
	} {
		if flag[1] != "" {
			command += " --" + flag[0] + " '" + strings.ReplaceAll(flag[1], "'", `'\''`) + "'"
		}
	}
	return command
}

func (r *recoverer) print(report recoveryReport) {
	r.printf("Namespace %s is at stage %s. %s\n", report.Namespace, r.paint(yellow, string(report.Stage)), stages[report.Stage])
	printWay := func(flag string, way wayReport) {
		switch {
		case way.Refusal != "":
			r.printf("\n%s is not possible: %s.\n", flag, plain(way.Refusal))
		case len(way.Steps) == 0:
			r.printf("\n%s has nothing to change.\n", flag)
		default:
			r.printf("\n%s will:\n  %s\n", flag, plain(strings.Join(way.Steps, "\n  ")))
		}
	}
	if !r.abort && (!r.finish || report.Finish.Refusal == "") {
		if printWay("--finish", report.Finish); report.Finish.Move != "" {
			r.printf("The move then needs another run of clusterctl.\n")
		}
	}
	if !r.finish && (!r.abort || report.Abort.Refusal == "") {
		printWay("--abort", report.Abort)
	}
}

// conclude waits for the manager of the side that has the namespace now, and says what is left to do.
func (r *recoverer) conclude(ctx context.Context, way recovery.Way) error {
	home, side := r.source, "source"
	if r.finish && !way.MoveAgain {
		home, side = r.target, "target"
	}
	r.showProgress("Waiting for the manager on the " + side)
	outcomes, err := home.awaitOutcomes(ctx, time.Minute, home.namespace)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the steps are done, but the IPPools on the %s do not show it: check that the manager is running there, and run recover again", side)
	case err != nil:
		return err
	case way.Wrap:
		r.say("A pool has no IPPool, so clusterctl would stick again. Now run this:\n  %s", r.moveCommand(way))
	case way.MoveAgain:
		r.say("Now run this, and then recover --finish once more:\n  %s", r.moveCommand(way))
	default:
		r.say("Namespace %s is on the %s.", home.namespace, side)
		for _, note := range stillPaused(outcomes[home.namespace]) {
			r.say("%s", plain(note))
		}
	}
	return nil
}
