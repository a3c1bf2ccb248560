package main

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/plugin/move"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// maxRuns is how often clusterctl may fail on one namespace.
const maxRuns = 3

// legRun is the move of one namespace.
type legRun struct {
	move.Leg
	ending
	mover *mover
	board *board
}

func (r *legRun) show(doing string) {
	r.board.set(r.Namespace, doing)
}

func (r *legRun) run(ctx context.Context) (err error) {
	needsRun := r.Stage != recovery.Moved
	if r.Recovers {
		r.show("going on from an earlier run")
		if needsRun, err = r.goOn(ctx); err != nil {
			return err
		}
	}
	for runs := 1; needsRun; runs++ {
		failure := r.attempt(ctx)
		if failure == nil && (r.Recovers || runs > 1) {
			return r.unpauseRest(ctx)
		} else if failure == nil || ctx.Err() != nil {
			return failure
		}
		r.show("recovering: " + failure.Error())
		if needsRun, err = r.afterFailure(ctx, failure, runs < maxRuns); err != nil {
			return err
		}
	}
	return nil
}

// goOn does what recover --finish does, and reports whether clusterctl must run.
func (r *legRun) goOn(ctx context.Context) (needsRun bool, err error) {
	ways, err := r.decide(ctx)
	if err != nil {
		return false, err
	}
	needsRun, err = r.finish(ctx, ways)
	return needsRun || ways.Stage == recovery.Moved && r.Stage == recovery.NotStarted, err
}

// unpauseRest is for the Clusters that an earlier run has deleted on the source, which the last run knew nothing of.
func (r *legRun) unpauseRest(ctx context.Context) error {
	ways, err := r.decide(ctx)
	if err == nil && ways.Stage == recovery.Unpausing {
		_, err = r.finish(ctx, ways)
	}
	return err
}

func (r *legRun) finish(ctx context.Context, ways recovery.Ways) (needsRun bool, err error) {
	if err := move.CannotFinish(ways); err != nil {
		return false, err
	}
	way, err := r.follow(ctx, ways.Finish)
	return way.MoveAgain, err
}

// afterFailure puts a source back in service from which nothing has been copied, and otherwise goes on.
func (r *legRun) afterFailure(ctx context.Context, failure error, mayRunAgain bool) (needsRun bool, err error) {
	ways, err := r.decide(ctx)
	switch {
	case err != nil:
		return false, fmt.Errorf("%w, and then: %w", failure, err)
	case ways.Stage == recovery.Moved && r.Objects.Any(func(o graph.Object) bool { return o.Shared && o.Namespace == r.Namespace }):
		// The class stays on the source, so nothing tells whether its run was whole.
		return false, failure
	case ways.Stage == recovery.NotStarted, ways.Stage == recovery.Blocked, ways.Stage == recovery.Paused && !mayRunAgain:
		r.abort = true
		if _, err := r.follow(ctx, ways.Abort); err != nil {
			return false, fmt.Errorf("%w, and then: %w", failure, err)
		}
		return false, fmt.Errorf("nothing was copied, and the source serves again: %w", failure)
	case ways.Finish.MoveAgain && !mayRunAgain:
		return false, fmt.Errorf("it is paused at stage %s: %w", ways.Stage, failure)
	}
	if needsRun, err = r.finish(ctx, ways); err != nil {
		return false, fmt.Errorf("%w, and then: %w", failure, err)
	}
	return needsRun, nil
}

// attempt is one run of clusterctl, with what comes before and after it.
func (r *legRun) attempt(ctx context.Context) error {
	r.show("pausing the pools")
	for _, o := range r.Credentials {
		if err := r.source.edit(ctx, metadataOf(o), objectmeta.Edit{Labels: objectmeta.Changes{clusterctlv1.ClusterctlMoveLabel: new("")}}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("labelling %s: %w", o, err)
		}
	}
	if err := r.pausePools(ctx); err != nil {
		return err
	}
	r.show("running clusterctl")
	if err := r.mover.clusterctl.move(ctx, r.Namespace, r.show); err != nil {
		return err
	}
	// clusterctl leaves a class paused that it does not delete. The pools come last, since their pause tells that the move is unfinished.
	var steps []recovery.Step
	for _, class := range r.Objects.Where(func(o graph.Object) bool { return o.IsClass() && o.Shared }) {
		steps = append(steps, recovery.Step{Verb: recovery.Unpause, Object: class})
	}
	if err := r.take(ctx, steps); err != nil {
		return err
	}
	return r.target.forEachIPPool(ctx, func(ippool *ippoolv1.IPPool) error {
		if !stored.PausedForMove(ippool) {
			return nil
		}
		return r.target.unpause(ctx, ippool)
	})
}

// pausePools returns once no pool allocates, and no IPPool would keep clusterctl waiting.
func (r *legRun) pausePools(ctx context.Context) error {
	var waitingFor string
	err := wait.PollUntilContextTimeout(ctx, pollInterval, r.mover.timeout, true, func(context.Context) (bool, error) {
		waitingFor = ""
		err := r.source.forEachIPPool(ctx, func(ippool *ippoolv1.IPPool) error {
			if !stored.IsPaused(ippool) {
				waitingFor = ippool.Name
				return r.source.edit(ctx, ippool, objectmeta.Edit{Annotations: objectmeta.Changes{clusterv1.PausedAnnotation: new(ippoolv1.MovePause)}})
			}
			through, err := move.LetsThrough(ippool)
			if !through {
				waitingFor = ippool.Name
			}
			return err
		})
		return waitingFor == "", err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the manager did not let IPPool %[1]s through in %[3]s: see kubectl describe cipp %[1]s -n %[2]s", waitingFor, r.Namespace, r.mover.timeout)
	}
	return err
}

func (c *cluster) forEachIPPool(ctx context.Context, do func(*ippoolv1.IPPool) error) error {
	var ippools ippoolv1.IPPoolList
	err := c.List(ctx, &ippools, client.InNamespace(c.namespace))
	for i := 0; i < len(ippools.Items) && err == nil; i++ {
		err = client.IgnoreNotFound(do(&ippools.Items[i]))
	}
	return err
}
