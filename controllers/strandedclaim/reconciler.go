// Package strandedclaim mends claims that were created while the webhooks were not installed, as they are not
// for a moment of clusterctl upgrade. Such a claim still names its IPPool, and no provider would ever serve it.
package strandedclaim

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("strandedclaim").WithOptions(watch.Options(1)).
		For(&ipamv1.IPAddressClaim{}, builder.WithPredicates(predicate.NewPredicateFuncs(isStranded))).
		Complete(&reconciler{client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), live: mgr.GetAPIReader()})
}

func isStranded(claim client.Object) bool {
	_, stranded := provider.StrandedOn(claim)
	return stranded
}

type reconciler struct {
	client client.Client
	live   client.Reader
}

// Reconcile creates a claim again, since its spec is immutable. It has no IP to lose.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	claim := &ipamv1.IPAddressClaim{}
	if err := r.live.Get(ctx, req.NamespacedName, claim); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !isStranded(claim) || claim.Status.AddressRef.Name != "" || stored.IsDeleting(claim) || stored.AnnotatedForMove(claim) {
		return ctrl.Result{}, nil
	}
	// Nothing is deleted before admission has shown that it would redirect the new one.
	probe := successorOf(claim)
	probe.Name, probe.GenerateName = "", "stranded-"
	if err := r.client.Create(ctx, probe, client.DryRunAll); err != nil {
		ctrl.LoggerFrom(ctx).Info("A stranded claim cannot be created again yet", "reason", err.Error())
		return ctrl.Result{RequeueAfter: observe.RecheckInterval}, nil
	} else if isStranded(probe) {
		return ctrl.Result{RequeueAfter: observe.RecheckInterval}, nil
	}
	if err := r.client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}); err != nil {
		return watch.Result(err)
	}
	// From here on only this call has the claim, so it goes on through a shutdown and through errors.
	ctx = context.WithoutCancel(ctx)
	err := retry.OnError(wait.Backoff{Duration: watch.RetryInterval, Factor: 2, Steps: 8}, func(error) bool { return true }, func() error { return r.replace(ctx, claim) })
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("the stranded claim on %s is deleted, and its owner must create it again: %w", claim.Spec.PoolRef.Name, err)
	}
	ctrl.LoggerFrom(ctx).Info("Created a stranded claim again")
	return ctrl.Result{}, nil
}

// replace lets a deleted claim go, and creates its successor unless its owner has been quicker.
func (r *reconciler) replace(ctx context.Context, claim *ipamv1.IPAddressClaim) error {
	release := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/metadata/finalizers","value":[]}]`, claim.UID)
	if err := r.client.Patch(ctx, claim.DeepCopy(), client.RawPatch(types.JSONPatchType, release)); client.IgnoreNotFound(err) != nil && !apierrors.IsInvalid(err) {
		return err
	}
	successor := successorOf(claim)
	if err := r.client.Create(ctx, successor); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	// Its fields go back to their writers, whose next apply would otherwise conflict over poolRef.
	before := successor.DeepCopy()
	successor.ManagedFields = claim.ManagedFields
	return r.client.Patch(ctx, successor, client.MergeFrom(before))
}

func successorOf(claim *ipamv1.IPAddressClaim) *ipamv1.IPAddressClaim {
	claim = claim.DeepCopy()
	for i := range claim.OwnerReferences {
		// To set it, the manager would need a right on the owner.
		claim.OwnerReferences[i].BlockOwnerDeletion = nil
	}
	return &ipamv1.IPAddressClaim{Spec: claim.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: claim.Namespace, Name: claim.Name, Labels: claim.Labels, Annotations: claim.Annotations,
		OwnerReferences: claim.OwnerReferences, Finalizers: claim.Finalizers,
	}}
}
