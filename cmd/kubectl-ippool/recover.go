package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/util/retry"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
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
	to             *genericclioptions.ConfigFlags
	finish, abort  bool
	source, target *cluster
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
	r := &recoverer{app: a}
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
		if way, err = r.blockDeletions(ctx, way); err != nil {
			return err
		}
		if err := r.take(ctx, way.Steps); err != nil {
			return fmt.Errorf("%w; run recover again for the rest", err)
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

// blockDeletions takes a way's first step if that is BlockDeletions, and returns the way as it is from there.
// Until the source refuses, a clusterctl that is still running may have deleted anything.
func (r *recoverer) blockDeletions(ctx context.Context, way recovery.Way) (recovery.Way, error) {
	block := way.Steps[0]
	if block.Verb != recovery.BlockDeletions {
		return way, nil
	}
	if err := r.take(ctx, way.Steps[:1]); err != nil {
		return way, err
	}
	if err := r.source.awaitRefusal(ctx, block.Object); err != nil {
		return way, err
	}
	ways, err := r.decide(ctx)
	if err != nil {
		return way, err
	}
	way = r.chosen(ways)
	if len(way.Steps) > 0 && way.Steps[0].Verb == recovery.BlockDeletions {
		way.Steps = way.Steps[1:]
		return way, nil
	}
	// If the label was there before, an earlier run may have removed copies.
	if block.Object.Labels[ippoolv1.MoveAbortedLabel] == "" {
		block.Verb = recovery.AllowDeletions
		if err := r.take(ctx, []recovery.Step{block}); err != nil {
			return way, err
		}
	}
	return way, no("Nothing was changed, because the move has gone on to stage %s meanwhile. Let clusterctl finish or stop it, and run recover again.", ways.Stage)
}

// awaitRefusal tries clusterctl's first request of a deletion as a dry run, until the admission policy refuses it.
func (c *cluster) awaitRefusal(ctx context.Context, ippool recovery.Object) error {
	annotate := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:""}}}`, clusterctlv1.DeleteForMoveAnnotation))
	err := wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, true, func(context.Context) (bool, error) {
		err := c.Patch(ctx, metadataOf(ippool), annotate, client.DryRunAll, client.FieldOwner(objectmeta.ClusterctlManager))
		if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the source would let a running clusterctl delete the originals, so nothing was removed or unpaused: " +
			"install the ValidatingAdmissionPolicy capi-ippool-aborted-move-source of this release there, and run recover again")
	}
	return err
}

func metadataOf(o recovery.Object) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: *o.DeepCopy()}
	obj.SetGroupVersionKind(o.Kind.GroupVersionKind())
	return obj
}

func (r *recoverer) chosen(ways recovery.Ways) recovery.Way {
	if r.abort {
		return ways.Abort
	}
	return ways.Finish
}

func (r *recoverer) decide(ctx context.Context) (recovery.Ways, error) {
	r.showProgress("Reading the source")
	source, err := r.source.readSide(ctx, r.target)
	if err != nil {
		return recovery.Ways{}, err
	}
	r.showProgress("Reading the target")
	target, err := r.target.readSide(ctx, r.source)
	if err != nil {
		return recovery.Ways{}, fmt.Errorf("reading the target: %w", err)
	}
	ways, err := recovery.Recover(source, target)
	if err != nil {
		err = no("Nothing was changed: %w.", err)
	}
	return ways, err
}

func describeStep(s recovery.Step) string {
	if s.OnTarget {
		return fmt.Sprintf("%s %s on the target", s.Verb, s.Object)
	}
	return fmt.Sprintf("%s %s on the source", s.Verb, s.Object)
}

func (r *recoverer) describe(way recovery.Way) (report wayReport) {
	for _, s := range way.Steps {
		report.Steps = append(report.Steps, describeStep(s))
	}
	if way.Refusal != nil {
		report.Refusal = way.Refusal.Error()
	}
	if way.MoveAgain {
		report.Move = r.moveCommand()
	}
	return report
}

func (r *recoverer) moveCommand() string {
	command := "clusterctl move -n " + r.source.namespace
	for _, flag := range [][2]string{
		{"kubeconfig", *r.kube.KubeConfig}, {"kubeconfig-context", *r.kube.Context}, {"to-kubeconfig", *r.to.KubeConfig}, {"to-kubeconfig-context", *r.to.Context},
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

func (r *recoverer) take(ctx context.Context, steps []recovery.Step) error {
	for i, s := range steps {
		r.showProgress(fmt.Sprintf("Step %d of %d: %s", i+1, len(steps), describeStep(s)))
		c, obj := r.source, metadataOf(s.Object)
		if s.OnTarget {
			c = r.target
		}
		var err error
		switch {
		case s.Verb == recovery.Remove:
			err = c.remove(ctx, s)
		case s.Verb == recovery.Unpause && s.Object.Cluster != nil:
			err = c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":false}}`)))
		default:
			err = c.edit(ctx, obj, s.Edit())
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("could not %s: %w", describeStep(s), err)
		}
	}
	return nil
}

func (c *cluster) edit(ctx context.Context, obj client.Object, e objectmeta.Edit) error {
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, e.Patch(obj.GetUID(), "")))
}

// remove takes a Remove step. It starts again if a controller has written to the object between the two requests, perhaps its finalizer.
// The webhooks of pools and classes refuse too, for as long as their caches show users that are gone.
func (c *cluster) remove(ctx context.Context, s recovery.Step) error {
	patience := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.25, Jitter: 0.5, Steps: 28}
	mayPass := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
	}
	var editErr error
	err := retry.OnError(patience, mayPass, func() error {
		obj := metadataOf(s.Object)
		if editErr = c.edit(ctx, obj, s.Edit()); editErr != nil {
			return nil //nolint:nilerr // It ends the tries, and is returned below.
		}
		return c.Delete(ctx, obj, client.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion})
	})
	if apierrors.IsConflict(err) {
		return fmt.Errorf("its controller ignores the pause and keeps writing to it, so stop that controller: %w", err)
	}
	return cmp.Or(editErr, err)
}

// conclude waits for the manager of the side that has the namespace now, and says what is left to do.
func (r *recoverer) conclude(ctx context.Context, way recovery.Way) error {
	home, side := r.source, "source"
	if r.finish && !way.MoveAgain {
		home, side = r.target, "target"
	}
	r.showProgress("Waiting for the manager on the " + side)
	var paused map[string]metav1.Condition
	err := wait.PollUntilContextTimeout(ctx, 2*pollInterval, time.Minute, true, func(context.Context) (settled bool, err error) {
		snapshot, err := home.snapshot(ctx)
		if err == nil {
			paused, settled = recovery.StillPaused(snapshot.Facts(), home.namespace)
		}
		return settled, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the steps are done, but the IPPools on the %s do not show it: check that the manager is running there, and run recover again", side)
	} else if err != nil {
		return err
	}
	if way.MoveAgain {
		r.say("Now run this, and then recover --finish once more:\n  %s", r.moveCommand())
		return nil
	}
	r.say("Namespace %s is on the %s.", home.namespace, side)
	for _, name := range slices.Sorted(maps.Keys(paused)) {
		r.say("IPPool %s is still paused: %s", name, plain(paused[name].Message))
	}
	return nil
}
