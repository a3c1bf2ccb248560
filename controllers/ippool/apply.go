package ippool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

const (
	// writers is the number of one pool's objects that are written at once.
	writers = 8
	// firstRetry is the wait after a failed reconcile. It doubles up to observe.RecheckInterval.
	firstRetry = 50 * time.Millisecond
)

// writeError is a write that failed. Its namespace is empty for a cluster-scoped object.
type writeError struct {
	namespace, what string
	err             error
}

func (e *writeError) Error() string { return fmt.Sprintf("writing %s: %v", e.what, e.err) }
func (e *writeError) Unwrap() error { return e.err }

// applier makes the writes of one plan.
type applier struct {
	*reconciler
	o     *observe.Observation
	state *poolState
	// ippools has each IPPool by its UID.
	ippools map[types.UID]*ippoolOutcome
}

// ippoolOutcome is an IPPool as it was last written, and its own failure, which concerns no other.
type ippoolOutcome struct {
	*ippoolv1.IPPool
	err error
}

// apply makes a plan's writes. It shows a refused one on the IPPools that it concerns. Their readings get the conditions that are stored.
func (r *reconciler) apply(ctx context.Context, o *observe.Observation, p plan.Plan, state *poolState, readings []reading) error {
	a := applier{reconciler: r, o: o, state: state, ippools: map[types.UID]*ippoolOutcome{}}
	for _, ippool := range o.IPPools {
		a.ippools[ippool.UID] = &ippoolOutcome{IPPool: ippool.IPPool}
	}
	shared := a.writeInOrder(ctx, p)
	errs := []error{shared}
	for i, ippool := range o.IPPools {
		own := a.ippools[ippool.UID].err
		if failed, ok := errors.AsType[*writeError](cmp.Or(shared, own)); ok && !isOutdated(failed) {
			status := *ippool.Status.DeepCopy()
			meta.SetStatusCondition(&status.Conditions, failureOn(ippool.IPPool, failed))
			errs = append(errs, a.writeStatus(ctx, ippool.IPPool, status))
		}
		readings[i].status.Conditions = a.ippools[ippool.UID].Status.Conditions
		errs = append(errs, own)
	}
	o.Recheck = o.Recheck || slices.ContainsFunc(errs, isOutdated)
	return errors.Join(slices.DeleteFunc(errs, isOutdated)...)
}

// isOutdated reports whether a write failed only because the object changed meanwhile, which brings an event.
func isOutdated(err error) bool {
	// A patch that names the UID of an earlier object of that name is refused as a change of the UID.
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || cause.Field == "metadata.uid"
}

// writeInOrder makes the writes of each verb side by side, and stops after the first verb that has a failure.
func (a applier) writeInOrder(ctx context.Context, p plan.Plan) error {
	if p.Pool.IsEmpty() {
		a.recordNotices(ctx, p.Notices)
	}
	for rest := plan.InOrder(a.o.Facts, p); len(rest) > 0; {
		var group errgroup.Group
		group.SetLimit(writers)
		verb, errs := rest[0].Verb, make([]error, len(rest))
		for i := 0; len(rest) > 0 && rest[0].Verb == verb; i, rest = i+1, rest[1:] {
			w := rest[0]
			group.Go(func() error { errs[i] = a.write(ctx, w); return errs[i] })
		}
		if err := group.Wait(); err != nil {
			// The first refusal in the plan's order, so that the same failure always gives the same condition.
			return cmp.Or(append(slices.DeleteFunc(errs, isOutdated), err)...)
		}
		if verb == plan.PatchPool {
			a.recordNotices(ctx, p.Notices)
		}
	}
	return nil
}

func (a applier) write(ctx context.Context, w plan.Write) error {
	failure := func(kind string, err error) error {
		if err == nil {
			return nil
		}
		return &writeError{namespace: w.Object.GetNamespace(), what: kind + " " + w.Object.GetName(), err: err}
	}
	switch obj := w.Object.(type) {
	case *facts.Pool:
		return failure(a.o.Ref.Kind, a.patchPool(ctx, w))
	case *ippoolv1.IPReservation:
		return failure(ippoolv1.IPReservationKind, errors.Unwrap(reserve.Apply(ctx, a.client, w.Reservation)))
	case *facts.Credential:
		_, err := a.Metadata.Resource(observe.BuiltInKind(obj.Kind).Resource).Namespace(obj.Namespace).Patch(ctx, obj.Name, types.MergePatchType, w.Patch(), patchOptions)
		return failure(obj.Kind, err)
	case *facts.Claim:
		return failure(cmp.Or(obj.Native.Kind, provider.ClaimKind), client.IgnoreNotFound(a.writeClaim(ctx, obj, w)))
	case *facts.Address:
		return failure("IPAddress", a.writeAddress(ctx, obj, w))
	}
	switch ippool := a.ippools[w.Object.GetUID()]; {
	case w.Verb == plan.PatchIPPool:
		ippool.err = failure(ippoolv1.IPPoolKind, a.patchIPPool(ctx, ippool, w))
	case ippool.err == nil:
		ippool.err = client.IgnoreNotFound(a.writeStatus(ctx, ippool.IPPool, w.Status))
	}
	return nil
}

var patchOptions = metav1.PatchOptions{FieldManager: ippoolv1.FieldManager}

func (a applier) patchPool(ctx context.Context, w plan.Write) error {
	pool, err := a.pools.Client(a.o.CRD, a.o.Ref.Namespace).Patch(ctx, a.o.Ref.Name, types.MergePatchType, w.Patch(), patchOptions)
	if err == nil {
		a.state.noteWrite(pool)
	}
	return err
}

func (a applier) patchIPPool(ctx context.Context, ippool *ippoolOutcome, w plan.Write) error {
	patched := &ippoolv1.IPPool{ObjectMeta: nameOf(w.Object)}
	err := a.client.Patch(ctx, patched, client.RawPatch(types.MergePatchType, w.Patch()))
	if err == nil {
		a.state.noteWrite(patched)
		ippool.IPPool = patched
	}
	return err
}

func nameOf(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
