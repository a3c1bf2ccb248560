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
	consent
	key     client.ObjectKey
	timeout time.Duration
}

func (a *app) steeringCommand(s *steering, use, short string, run func(context.Context) error) *cobra.Command {
	s.app = a
	cmd := &cobra.Command{
		Use: use + " NAME", Short: short, Example: "  kubectl ippool " + use + " nodes -n prod",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeIPPools,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if s.cluster, err = a.connect(); err != nil {
				return err
			}
			s.key = client.ObjectKey{Namespace: s.namespace, Name: cleanName(args[0])}
			return run(cmd.Context())
		},
	}
	cmd.Flags().DurationVar(&s.timeout, "timeout", time.Minute, "How long to wait for the change to take effect")
	return cmd
}

func (a *app) pauseCommand() *cobra.Command {
	s := &steering{}
	return a.steeringCommand(s, "pause", "Pause an IPPool, and wait until its pool is paused", func(ctx context.Context) error {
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
	s, force := &steering{}, false
	cmd := a.steeringCommand(s, "resume", "Resume an IPPool, and wait until its pool serves", func(ctx context.Context) error { return s.resume(ctx, force) })
	cmd.Long = "Resume an IPPool, and wait until its pool serves. For a pool that has been restored from a backup, " +
		"it first reads the Nodes of the namespace's Clusters, and reserves the pool's IPs that they have and no claim does."
	cmd.Flags().BoolVar(&force, "force", false, "End a hold, although something is missing or a Cluster cannot be reached. The pool can then hand out IPs that are in use")
	cmd.Flags().BoolVarP(&s.yes, "yes", "y", false, "Do not ask before a restored pool serves")
	return cmd
}

func (s *steering) resume(ctx context.Context, force bool) error {
	if err := s.patch(ctx, `{"spec":{"paused":null},"metadata":{"annotations":{"`+clusterv1.PausedAnnotation+`":null}}}`); err != nil {
		return err
	}
	passing := []string{ippoolv1.PausedBySpecReason, ippoolv1.PausingReason, ippoolv1.ResumingReason}
	leave := func(reason string) (metav1.Condition, error) {
		return s.await(ctx, func(c metav1.Condition) bool { return c.Reason != reason && !slices.Contains(passing, c.Reason) })
	}
	c, err := leave("")
	if err == nil && (c.Reason == ippoolv1.RestoredReason || force && c.Reason == ippoolv1.ArrivingReason) {
		// What is missing may never come, and whoever forces that has not expected a question.
		s.yes = s.yes || c.Reason == ippoolv1.ArrivingReason
		if err = s.acceptRestore(ctx, force); err == nil {
			c, err = leave(ippoolv1.RestoredReason)
		}
	}
	if err == nil && force && (conditions.IsHold(c.Reason) || c.Reason == ippoolv1.HeldByOtherNamespaceReason) {
		if err = s.overrideHold(ctx); err == nil {
			c, err = leave(c.Reason)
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

// findPool reads the IPPool's concrete pool.
func (s *steering) findPool(ctx context.Context) (observe.Sighting, error) {
	snapshot, err := s.cluster.snapshot(ctx)
	if err != nil {
		return observe.Sighting{}, err
	}
	isOurs := func(p facts.IPPool) bool { return client.ObjectKeyFromObject(p.IPPool) == s.key }
	i := slices.IndexFunc(snapshot.Pools, func(pool observe.Sighting) bool {
		return pool.Concrete != nil && slices.ContainsFunc(pool.IPPools, isOurs)
	})
	if i < 0 {
		return observe.Sighting{}, fmt.Errorf("the pool of IPPool %s was not found: give --pool-groups as the manager has it", s.key.Name)
	}
	return snapshot.Pools[i], nil
}

func (s *steering) overrideHold(ctx context.Context) error {
	pool, err := s.findPool(ctx)
	if err != nil {
		return err
	}
	if who := release.StillAsked(pool.Facts); who != "" {
		return no("%s, so the pause would be put back. Finish that move, or roll it back.", who)
	}
	s.say("Ending the hold on %s %s.", pool.Ref.Kind, pool.Ref.Name)
	return s.unpause(ctx, pool.Concrete.DeepCopy())
}

// unpause removes the paused annotation. On a concrete pool, that ends every hold.
func (c *cluster) unpause(ctx context.Context, obj client.Object) error {
	return c.edit(ctx, obj, objectmeta.Edit{Annotations: objectmeta.Changes{clusterv1.PausedAnnotation: nil}})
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
