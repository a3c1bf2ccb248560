package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// ending takes the steps that end an interrupted move of one namespace.
type ending struct {
	source, target *cluster
	abort          bool
	// announce says what is being done.
	announce func(string)
}

func (r *ending) decide(ctx context.Context) (recovery.Ways, error) {
	r.announce("Reading both sides")
	source, target, err := readSides(ctx, r.source, r.target)
	if err != nil {
		return recovery.Ways{}, err
	}
	ways, err := recovery.Recover(source, target)
	if err != nil {
		err = no("Nothing was changed: %w.", err)
	}
	return ways, err
}

func (r *ending) chosen(ways recovery.Ways) recovery.Way {
	if r.abort {
		return ways.Abort
	}
	return ways.Finish
}

// follow takes a way's steps, and returns the way as it turned out.
func (r *ending) follow(ctx context.Context, way recovery.Way) (recovery.Way, error) {
	way, err := r.blockDeletions(ctx, way)
	if err != nil {
		return way, err
	}
	if err := r.take(ctx, way.Steps); err != nil {
		return way, fmt.Errorf("%w; run the command again for the rest", err)
	}
	return way, nil
}

// blockDeletions takes a way's first step if that is BlockDeletions, and returns the way as it is from there.
// Until the source refuses, a clusterctl that is still running may have deleted anything.
func (r *ending) blockDeletions(ctx context.Context, way recovery.Way) (recovery.Way, error) {
	if len(way.Steps) == 0 || way.Steps[0].Verb != recovery.BlockDeletions {
		return way, nil
	}
	block := way.Steps[0]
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
func (c *cluster) awaitRefusal(ctx context.Context, ippool graph.Object) error {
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

func metadataOf(o graph.Object) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: *o.DeepCopy()}
	obj.SetGroupVersionKind(o.Kind.GroupVersionKind())
	return obj
}

func describeStep(s recovery.Step) string {
	if s.Verb == recovery.Copy {
		return fmt.Sprintf("%s %s to the target", s.Verb, s.Object)
	} else if s.OnTarget {
		return fmt.Sprintf("%s %s on the target", s.Verb, s.Object)
	}
	return fmt.Sprintf("%s %s on the source", s.Verb, s.Object)
}

func (r *ending) take(ctx context.Context, steps []recovery.Step) error {
	for i, s := range steps {
		r.announce(fmt.Sprintf("Step %d of %d: %s", i+1, len(steps), describeStep(s)))
		c, obj := r.source, metadataOf(s.Object)
		if s.OnTarget {
			c = r.target
		}
		var err error
		switch {
		case s.Verb == recovery.Copy:
			err = r.copy(ctx, s.Object)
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

func (r *ending) copy(ctx context.Context, o graph.Object) error {
	original, twin := &unstructured.Unstructured{}, &unstructured.Unstructured{}
	original.SetGroupVersionKind(o.Kind.GroupVersionKind())
	if err := r.source.Get(ctx, client.ObjectKeyFromObject(metadataOf(o)), original); err != nil {
		return err
	}
	twin.SetGroupVersionKind(original.GroupVersionKind())
	twin.SetNamespace(o.Namespace)
	twin.SetName(o.Name)
	twin.SetLabels(original.GetLabels())
	twin.SetAnnotations(original.GetAnnotations())
	twin.Object["spec"] = original.Object["spec"]
	return r.target.Create(ctx, twin)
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

// awaitOutcomes returns how the pools of some namespaces stand, once the manager has caught up with all of them.
func (c *cluster) awaitOutcomes(ctx context.Context, timeout time.Duration, namespaces ...string) (map[string]recovery.Outcome, error) {
	outcomes := map[string]recovery.Outcome{}
	err := wait.PollUntilContextTimeout(ctx, 2*pollInterval, timeout, true, func(context.Context) (bool, error) {
		snapshot, err := c.snapshot(ctx)
		if err != nil {
			return false, err
		}
		clear(outcomes)
		pools := snapshot.Facts()
		for _, namespace := range namespaces {
			if outcome, settled := recovery.OutcomeOf(pools, namespace); settled {
				outcomes[namespace] = outcome
			}
		}
		return len(outcomes) == len(namespaces), nil
	})
	return outcomes, err
}

func stillPaused(outcome recovery.Outcome) (notes []string) {
	for _, name := range slices.Sorted(maps.Keys(outcome.Paused)) {
		notes = append(notes, fmt.Sprintf("IPPool %s is still paused: %s", name, outcome.Paused[name].Message))
	}
	return notes
}
