package ippool

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

func (r *reconciler) writeAddresses(ctx context.Context, o *observation, p plan.Plan) error {
	for _, step := range []struct {
		addresses []*plan.Address
		write     func(*plan.Address) error
	}{
		{p.OwnAddresses, func(a *plan.Address) error { return r.ownAddress(ctx, o, a) }},
		{p.ReserveAddresses, func(a *plan.Address) error { return r.reserveAddress(ctx, o.Ref, a) }},
		{p.DeleteAddresses, func(a *plan.Address) error { return r.deleteAddress(ctx, a) }},
	} {
		for _, address := range step.addresses {
			if err := step.write(address); err != nil {
				return &writeError{namespace: address.Namespace, what: "IPAddress " + address.Name, err: err}
			}
		}
	}
	return nil
}

func (r *reconciler) ownAddress(ctx context.Context, o *observation, a *plan.Address) error {
	before := identify(a, a.Native, "IPAddress")
	after := before.DeepCopy()
	after.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: o.pool.GetAPIVersion(), Kind: o.Ref.Kind, Name: o.Ref.Name, UID: o.Pool.UID}})
	return r.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// reserveAddress copies an address into the manager's namespace, where a cluster-scoped pool counts it all the same.
// The copy has no owner, so no move takes it along.
func (r *reconciler) reserveAddress(ctx context.Context, ref plan.Ref, a *plan.Address) error {
	original := &ipamv1.IPAddress{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: a.Name}, original); err != nil {
		return err
	}
	name := "moved-" + stored.Token(ref.String()+"/"+a.IP.String())
	reservation := &ipamv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name, Labels: map[string]string{ippoolv1.MovedFromLabel: a.Namespace}},
		Spec:       original.Spec,
	}
	reservation.Spec.ClaimRef.Name = name
	if err := r.client.Create(ctx, reservation); apierrors.IsNotFound(err) {
		// It must not pass for an object that changed meanwhile.
		return fmt.Errorf("the manager's namespace %s does not exist", r.namespace)
	} else if !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (r *reconciler) deleteAddress(ctx context.Context, a *plan.Address) error {
	address := &ipamv1.IPAddress{ObjectMeta: nameOf(a)}
	patch := client.RawPatch(types.MergePatchType, plan.Edit{Finalizers: &[]string{}}.Patch(a.UID, a.ResourceVersion))
	if err := r.client.Patch(ctx, address, patch); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := r.client.Delete(ctx, address, client.Preconditions{UID: &a.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	ctrl.LoggerFrom(ctx).Info("Deleted an IPAddress that a move has left behind", "IPAddress", klog.KObj(a), "ip", a.IP)
	return nil
}
