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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

const (
	// claimWriters is the number of one pool's claims that are written at once.
	claimWriters = 8
	// firstRetry is the wait after a failed reconcile. It doubles up to recheckInterval.
	firstRetry = 50 * time.Millisecond
)

// writeError is a write that failed in a namespace, or on the concrete pool if that is empty.
type writeError struct {
	namespace, what string
	err             error
}

func (e *writeError) Error() string { return fmt.Sprintf("writing %s: %v", e.what, e.err) }
func (e *writeError) Unwrap() error { return e.err }

// apply makes a plan's writes in the order that package plan lays down.
func (r *reconciler) apply(ctx context.Context, o *observation, p plan.Plan) error {
	shared := r.writePoolAndClaims(ctx, o, p)
	var errs []error
	for _, step := range p.IPPools {
		// One IPPool's failure concerns that IPPool alone.
		err := shared
		if err == nil {
			err = r.writeIPPool(ctx, o, p, step)
		}
		if failed, ok := errors.AsType[*writeError](err); ok && !isOutdated(err) {
			errs = append(errs, r.reportFailure(ctx, o.Ref, step.IPPool, failed))
		}
		if shared == nil {
			errs = append(errs, err)
		}
	}
	errs = append(errs, shared)

	o.recheck = o.recheck || slices.ContainsFunc(errs, isOutdated)
	return errors.Join(slices.DeleteFunc(errs, isOutdated)...)
}

// isOutdated reports whether a write failed only because the object changed meanwhile, which brings an event.
func isOutdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

func (r *reconciler) writePoolAndClaims(ctx context.Context, o *observation, p plan.Plan) error {
	if err := r.writePool(ctx, o, p.Pool); err != nil {
		return err
	}
	r.recordNotices(ctx, o, p.Notices)
	for _, need := range p.Needs {
		if err := r.writeNeed(ctx, need); err != nil {
			return err
		}
	}

	var claims errgroup.Group
	claims.SetLimit(claimWriters)
	errs := make([]error, len(p.Claims))
	for i, c := range p.Claims {
		claims.Go(func() error { errs[i] = r.writeClaim(ctx, o.Ref, c); return errs[i] })
	}
	if claims.Wait() != nil {
		// The first in the plan's order, so that the same failure always gives the same condition.
		return cmp.Or(errs...)
	}
	if err := r.writeAddresses(ctx, o, p); err != nil {
		return err
	}
	for _, claim := range p.FinalizeClaims {
		if err := r.finalizeClaim(ctx, claim, o.pool.ClaimFinalizer); err != nil {
			return &writeError{namespace: claim.Namespace, what: "IPAddressClaim " + claim.Name, err: err}
		}
	}
	return nil
}

func (r *reconciler) writePool(ctx context.Context, o *observation, e plan.Edit) error {
	if e.IsEmpty() {
		return nil
	}
	pool, err := r.pools.Client(o.kind, o.Ref.Namespace).Patch(ctx, o.Ref.Name, types.MergePatchType,
		e.Patch(o.Pool.UID, o.Pool.ResourceVersion), metav1.PatchOptions{FieldManager: ippoolv1.FieldManager})
	if err != nil {
		return &writeError{what: o.Ref.Kind + " " + o.Ref.Name, err: err}
	}
	r.written.record(o.Ref, o.Pool, pool)
	return nil
}

func (r *reconciler) writeIPPool(ctx context.Context, o *observation, p plan.Plan, step plan.IPPoolEdit) error {
	ref, ippool := o.Ref, step.IPPool
	if !step.Edit.IsEmpty() {
		ippool = &ippoolv1.IPPool{ObjectMeta: nameOf(step.IPPool)}
		patch := client.RawPatch(types.MergePatchType, step.Edit.Patch(step.IPPool.UID, step.IPPool.ResourceVersion))
		if err := r.client.Patch(ctx, ippool, patch); err != nil {
			return &writeError{namespace: ippool.Namespace, what: "IPPool " + ippool.Name, err: err}
		}
		r.written.record(ref, step.IPPool, ippool)
	}
	if wait := r.pacer.statusWait(o, p, step); wait > 0 {
		o.statusDue = sooner(o.statusDue, wait)
		return nil
	}
	return client.IgnoreNotFound(r.writeStatus(ctx, ref, ippool, step.Status))
}

func nameOf(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
