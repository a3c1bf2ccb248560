package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/plugin/move"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// mover moves namespaces to another management cluster.
type mover struct {
	*app
	consent
	to             *genericclioptions.ConfigFlags
	clusterctl     clusterctl
	parallel       int
	timeout        time.Duration
	source, target *cluster
}

// result is what became of a namespace.
type result string

const (
	planned result = "Planned"
	moved   result = "Moved"
	failed  result = "Failed"
	// skipped is for a namespace that comes after one that has failed.
	skipped result = "Skipped"
)

// moveReport is what move prints for a namespace.
type moveReport struct {
	Namespace string `json:"namespace"`
	// After is the namespace that moves before it.
	After  string `json:"after,omitempty"`
	Result result `json:"result"`
	// IPs counts those that its claims have on the target.
	IPs   int      `json:"ips"`
	Notes []string `json:"notes,omitempty"`
	// IPPools are those that the command creates.
	IPPools []*ippoolv1.IPPool `json:"ippools,omitempty"`
}

func (a *app) moveCommand() *cobra.Command {
	m := &mover{app: a}
	cmd := &cobra.Command{
		Use: "move (-n NAMESPACE,... | -A) --to-kubeconfig TARGET", Short: "Move namespaces to another management cluster, with every IP",
		Long: "Move namespaces to another management cluster with clusterctl. It checks both sides first, wraps and pauses the pools, " +
			"and verifies every IP on the target. If it is interrupted, run it again.",
		Example: "  kubectl ippool move -n team-a,team-b --to-kubeconfig target.yaml\n  kubectl ippool move -A --to-kubeconfig target.yaml --dry-run",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := m.checkFlags(cmd.InheritedFlags()); err != nil {
				return err
			}
			return m.run(cmd.Context())
		},
	}
	m.to = a.addTarget(cmd, "The kubeconfig of the target")
	cmd.Flags().StringVar(&m.clusterctl.path, "clusterctl", "clusterctl", "The clusterctl to run")
	cmd.Flags().IntVar(&m.parallel, "parallel", 4, "How many namespaces may move at once, if they share nothing")
	cmd.Flags().DurationVar(&m.timeout, "timeout", 2*time.Minute, "How long to wait for a manager at each step")
	m.addFlags(cmd)
	a.addAllNamespaces(cmd)
	a.addOutput(cmd)
	return cmd
}

func (m *mover) checkFlags(connection *pflag.FlagSet) (err error) {
	// clusterctl would connect without any other, and so perhaps to another cluster.
	harmless := []string{"kubeconfig", "context", "namespace", "pool-groups", "cache-dir", "request-timeout", "disable-compression"}
	connection.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains(harmless, flag.Name) {
			err = usage("--%s cannot be passed on to clusterctl: put it into the kubeconfig", flag.Name)
		}
	})
	switch named := connection.Changed("namespace"); {
	case m.parallel < 1:
		return usage("--parallel: %d is too few: give 1 or more", m.parallel)
	case named && m.allNamespaces:
		return usage("--namespace and --all-namespaces exclude each other: give one")
	case named && len(message.Names(*m.kube.Namespace)) == 0:
		return usage("--namespace is empty: name the namespaces to move, or give -A for all")
	}
	return err
}

func (m *mover) run(ctx context.Context) (err error) {
	if m.source, m.target, err = m.connectBoth(ctx, m.to); err != nil {
		return err
	}
	if err := m.clusterctl.prepare(ctx, m.kube, m.to); err != nil {
		return err
	}
	plan, err := m.plan(ctx)
	if err != nil {
		return err
	}
	reports := reportsOf(plan)
	if m.dryRun || len(reports) == 0 {
		return show(m.app, reports, func() { m.printPlan(m.out, plan, reports) })
	}
	m.printPlan(m.progress, plan, reports)
	question := "Move them to " + m.target.config.Host + "?"
	if slices.ContainsFunc(plan.Legs(), move.Leg.IsUnderWay) {
		question = "Has every earlier clusterctl stopped, and are they to be moved to " + m.target.config.Host + "?"
	}
	if proceed, err := m.ask(m.app, question); !proceed {
		return err
	}
	if err = m.wrap(ctx, plan); err == nil {
		m.runLanes(ctx, plan, reports)
		err = m.verify(ctx, reports)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted: run the same command again to go on")
	} else if err != nil {
		return err
	}
	if err := show(m.app, reports, func() { m.printReports(reports) }); err != nil {
		return err
	}
	if slices.ContainsFunc(reports, func(r *moveReport) bool { return r.Result != moved }) {
		return errors.New("not everything has moved: fix the cause and run the same command again, or go back with kubectl ippool recover --abort")
	}
	return nil
}

// plan reads both sides, and refuses a move that would not work.
func (m *mover) plan(ctx context.Context) (move.Plan, error) {
	namespaces := message.Names(m.source.namespace)
	for _, namespace := range namespaces {
		if err := m.source.in(namespace).checkNamespace(ctx); err != nil {
			return move.Plan{}, err
		}
	}
	if m.source.namespace = ""; len(namespaces) == 1 {
		m.source.namespace = namespaces[0]
	}
	m.target.namespace = m.source.namespace
	m.showProgress("Reading both sides")
	source, target, err := readForCheck(ctx, m.source, m.target, true)
	if apierrors.IsForbidden(err) {
		return move.Plan{}, no("Nothing was changed, because %w", explain(err))
	} else if err != nil {
		return move.Plan{}, err
	}
	if m.allNamespaces && len(source.Namespaces) == 0 {
		return move.Plan{}, no("Nothing was changed, because you may not list the source's namespaces. Ask an administrator for that right, or name them with -n.")
	}

	plan := move.Decide(source, *target, namespaces)

	if !check.AllSafe(plan.Verdicts) {
		if err := show(m.app, plan.Verdicts, func() { m.printVerdicts(m.out, plan.Verdicts, true) }); err != nil {
			return plan, err
		}
		return plan, no("Nothing was changed, because the move is not safe.")
	}
	return plan, m.checkRights(ctx, plan.Rights())
}

func (m *mover) checkRights(ctx context.Context, rights []move.Right) error {
	var lacking []string
	for name, side := range map[string]*cluster{"source": m.source, "target": m.target} {
		mayDoAll, err := side.isAllowed(ctx, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"})
		for i := 0; i < len(rights) && !mayDoAll && err == nil; i++ {
			right, allowed := rights[i], true
			if right.OnTarget == (side == m.target) {
				allowed, err = side.isAllowed(ctx, right.ResourceAttributes)
			}
			if !allowed {
				lacking = append(lacking, fmt.Sprintf("%s %s on the %s", right.Verb, path.Join(right.Namespace, schema.GroupResource{Group: right.Group, Resource: right.Resource}.String()), name))
			}
		}
		if err != nil {
			return err
		}
	}
	if slices.Sort(lacking); len(lacking) > 0 {
		return no("Nothing was changed, because you may not %s. Ask an administrator for those rights.", message.List(lacking))
	}
	return nil
}

func (c *cluster) isAllowed(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	err := c.Create(ctx, review)
	return review.Status.Allowed, err
}

// wrap creates the IPPools that are lacking, and waits for the manager's marks.
func (m *mover) wrap(ctx context.Context, plan move.Plan) error {
	namespaces := sets.New[string]()
	for _, wrapper := range plan.Wrappers {
		namespaces.Insert(wrapper.Namespace)
		if err := m.source.Create(ctx, wrapper.DeepCopy()); err != nil {
			return fmt.Errorf("creating IPPool %s: %w", client.ObjectKeyFromObject(wrapper), err)
		}
	}
	if !plan.AwaitsMarks {
		return nil
	}
	for _, leg := range plan.Legs() {
		if !leg.IsUnderWay() {
			namespaces.Insert(leg.Namespace)
		}
	}
	m.showProgress("Waiting for the manager to mark the pools")
	err := wait.PollUntilContextTimeout(ctx, 2*pollInterval, m.timeout, true, func(context.Context) (bool, error) {
		snapshot, err := m.source.snapshot(ctx)
		return err == nil && !slices.ContainsFunc(sets.List(namespaces), func(namespace string) bool { return !move.IsMarked(snapshot, namespace) }), err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the manager on the source has not marked the pools, so nothing was moved: see kubectl ippool check -A")
	}
	return err
}

// runLanes moves the namespaces, and notes each one's result.
func (m *mover) runLanes(ctx context.Context, plan move.Plan, reports []*moveReport) {
	board := newBoard(m.progress)
	m.clusterctl.mustRunAlone = plan.StartsAlone
	var group errgroup.Group
	group.SetLimit(m.parallel)
	for _, lane := range plan.Lanes {
		group.Go(func() error {
			var err error
			for _, leg := range lane {
				report := reports[slices.IndexFunc(reports, func(r *moveReport) bool { return r.Namespace == leg.Namespace })]
				if report.Result, report.Notes = skipped, nil; err != nil || ctx.Err() != nil {
					continue
				}
				run := &legRun{mover: m, Leg: leg, ending: ending{source: m.source.in(leg.Namespace), target: m.target.in(leg.Namespace), announce: func(string) {}}, board: board}
				if report.Result, err = moved, run.run(ctx); err != nil {
					report.Result, report.Notes = failed, []string{explain(err).Error()}
				}
				board.finish(leg.Namespace, strings.ToLower(string(report.Result)))
			}
			return nil
		})
	}
	_ = group.Wait()
}

// verify waits for the target's manager, and fails the namespaces whose IPs are not all there.
func (m *mover) verify(ctx context.Context, reports []*moveReport) error {
	var arrived []string
	for _, report := range reports {
		if report.Result == moved {
			arrived = append(arrived, report.Namespace)
		}
	}
	m.showProgress("Verifying the IPs on the target")
	outcomes, err := m.target.awaitOutcomes(ctx, m.timeout, arrived...)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return onTarget(err)
	}
	for _, report := range reports {
		switch outcome, settled := outcomes[report.Namespace]; {
		case report.Result != moved:
		case !settled:
			report.Result, report.Notes = failed, []string{"It has arrived, but its IPPools do not show it. Check that the manager is running on the target."}
		default:
			if report.IPs, report.Notes = outcome.IPs, slices.Concat(outcome.Faults, stillPaused(outcome)); len(outcome.Faults) > 0 {
				report.Result = failed
			}
		}
	}
	return nil
}
