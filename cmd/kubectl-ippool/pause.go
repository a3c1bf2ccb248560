package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/release"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

const pollInterval = 100 * time.Millisecond

// steering is one IPPool that is being paused or resumed.
type steering struct {
	*app
	*cluster
	key     client.ObjectKey
	timeout time.Duration
}

func (a *app) steeringCommand(use, short string, run func(context.Context, *steering) error) *cobra.Command {
	s := &steering{app: a}
	cmd := &cobra.Command{
		Use: use + " NAME", Short: short, Example: "  kubectl ippool " + use + " nodes -n prod",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeIPPools,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if s.cluster, err = a.connect(); err != nil {
				return err
			}
			s.key = client.ObjectKey{Namespace: s.namespace, Name: cleanName(args[0])}
			return run(cmd.Context(), s)
		},
	}
	cmd.Flags().DurationVar(&s.timeout, "timeout", time.Minute, "How long to wait for the change to take effect")
	return cmd
}

func (a *app) pauseCommand() *cobra.Command {
	return a.steeringCommand("pause", "Pause an IPPool, and wait until its pool is paused", func(ctx context.Context, s *steering) error {
		if err := s.patch(ctx, `{"spec":{"paused":true}}`); err != nil {
			return err
		}
		c, err := s.await(ctx, func(c metav1.Condition) bool { return c.Reason != ippoolv1.PausingReason })
		if err != nil {
			return err
		}
		if c.Status != metav1.ConditionTrue {
			return no("IPPool %s has spec.paused, but wraps no pool to pause. See kubectl ippool status %[1]s.", s.key.Name)
		}
		a.printf("IPPool %s paused\n", s.key)
		return nil
	})
}

func (a *app) resumeCommand() *cobra.Command {
	var force bool
	cmd := a.steeringCommand("resume", "Resume an IPPool, and wait until its pool serves", func(ctx context.Context, s *steering) error { return s.resume(ctx, force) })
	cmd.Flags().BoolVar(&force, "force", false, "End a move's hold, although something is missing. The pool can then hand out IPs that are in use")
	return cmd
}

func (s *steering) resume(ctx context.Context, force bool) error {
	if err := s.patch(ctx, `{"spec":{"paused":null},"metadata":{"annotations":{"`+clusterv1.PausedAnnotation+`":null}}}`); err != nil {
		return err
	}
	passing := []string{ippoolv1.PausedBySpecReason, ippoolv1.PausingReason, ippoolv1.ResumingReason}
	c, err := s.await(ctx, func(c metav1.Condition) bool { return !slices.Contains(passing, c.Reason) })
	if err == nil && force && (conditions.IsHold(c.Reason) || c.Reason == ippoolv1.HeldByOtherNamespaceReason) {
		if err = s.overrideHold(ctx); err == nil {
			held := c.Reason
			c, err = s.await(ctx, func(c metav1.Condition) bool { return c.Reason != held && !slices.Contains(passing, c.Reason) })
		}
	}
	switch {
	case err != nil:
		return err
	case c.Status == metav1.ConditionFalse:
		s.printf("IPPool %s resumed\n", s.key)
		return nil
	case conditions.IsHold(c.Reason) && !force:
		return no("A move holds IPPool %s: finish that move. Only if no other management cluster allocates from its range, "+
			"and nothing uses the IPs that are missing, end the hold with --force.", s.key.Name)
	default:
		return no("IPPool %s is still paused.", s.key.Name)
	}
}

// overrideHold removes the pause from the concrete pool.
func (s *steering) overrideHold(ctx context.Context) error {
	snapshot, err := s.cluster.snapshot(ctx)
	if err != nil {
		return err
	}
	isOurs := func(p facts.IPPool) bool { return client.ObjectKeyFromObject(p.IPPool) == s.key }
	i := slices.IndexFunc(snapshot.Pools, func(pool observe.Sighting) bool {
		return pool.Concrete != nil && slices.ContainsFunc(pool.IPPools, isOurs)
	})
	if i < 0 {
		return fmt.Errorf("the pool of IPPool %s was not found: give --pool-groups as the manager has it", s.key.Name)
	}
	pool := snapshot.Pools[i]
	if who := release.StillAsked(pool.Facts); who != "" {
		return no("%s, so the pause would be put back. Finish that move, or roll it back.", who)
	}
	s.say("Ending the hold on %s %s.", pool.Ref.Kind, pool.Ref.Name)
	unpause := objectmeta.Edit{Annotations: objectmeta.Changes{clusterv1.PausedAnnotation: nil}}
	return s.Patch(ctx, pool.Concrete.DeepCopy(), client.RawPatch(types.MergePatchType, unpause.Patch(pool.Pool.UID, "")))
}

func (s *steering) patch(ctx context.Context, patch string) error {
	err := s.Patch(ctx, &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name}}, client.RawPatch(types.MergePatchType, []byte(patch)))
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no IPPool %q in %s: kubectl ippool status -A lists them", s.key.Name, s.where())
	}
	return err
}

// await returns the Paused condition once it is current and settled. It prints each one that it sees.
func (s *steering) await(ctx context.Context, settled func(metav1.Condition) bool) (last metav1.Condition, err error) {
	s.say("Waiting for the manager.")
	var p *ippoolv1.IPPool
	err = wait.PollUntilContextTimeout(ctx, pollInterval, s.timeout, true, func(context.Context) (bool, error) {
		p = &ippoolv1.IPPool{}
		if err := s.Get(ctx, s.key, p); err != nil {
			return false, err
		}
		c := meta.FindStatusCondition(p.Status.Conditions, ippoolv1.PausedCondition)
		if c == nil || c.ObservedGeneration != p.Generation {
			return false, nil
		}
		if c.Message != last.Message && c.Message != "" {
			s.say("%s: %s", c.Reason, plain(c.Message))
		}
		last = *c
		return settled(last), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		advice := "check that the manager is running, and see kubectl describe cipp " + s.key.Name
		if failure := conditions.RefusedWrite(p); failure != nil {
			advice = plain(failure.Message)
		}
		err = fmt.Errorf("the change is stored, but took no effect in %s: %s", s.timeout, advice)
	}
	return last, err
}
