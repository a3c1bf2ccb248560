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
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

func (a applier) writeAddress(ctx context.Context, address *facts.Address, w plan.Write) error {
	switch w.Verb {
	case plan.OwnAddress:
		return a.ownAddress(ctx, address)
	case plan.ReserveAddress:
		return a.reserveAddress(ctx, address)
	default:
		return a.deleteAddress(ctx, address, w)
	}
}

func (a applier) ownAddress(ctx context.Context, address *facts.Address) error {
	before := identify(address, address.Native, "IPAddress")
	after := before.DeepCopy()
	after.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: a.o.Concrete.GetAPIVersion(), Kind: a.o.Ref.Kind, Name: a.o.Ref.Name, UID: a.o.Pool.UID}})
	return a.client.Patch(ctx, after, watch.LockedPatch(before))
}

// reserveAddress copies an address into the manager's namespace, where a cluster-scoped pool counts it all the same.
// The copy has no owner, so no move takes it along.
func (a applier) reserveAddress(ctx context.Context, address *facts.Address) error {
	original := &ipamv1.IPAddress{}
	if err := a.live.Get(ctx, client.ObjectKey{Namespace: address.Namespace, Name: address.Name}, original); err != nil {
		return err
	}
	name := "moved-" + stored.Token(a.o.Ref.String()+"/"+address.IP.String())
	reservation := &ipamv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace, Name: name, Labels: map[string]string{ippoolv1.MovedFromLabel: address.Namespace}},
		Spec:       original.Spec,
	}
	reservation.Spec.ClaimRef.Name = name
	if err := a.client.Create(ctx, reservation); apierrors.IsNotFound(err) {
		// It must not pass for an object that changed meanwhile.
		return fmt.Errorf("the manager's namespace %s does not exist", a.namespace)
	} else if !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (a applier) deleteAddress(ctx context.Context, address *facts.Address, w plan.Write) error {
	key := &ipamv1.IPAddress{ObjectMeta: nameOf(address)}
	patch := client.RawPatch(types.MergePatchType, w.Patch())
	if err := a.client.Patch(ctx, key, patch); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := a.client.Delete(ctx, key, client.Preconditions{UID: &address.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	ctrl.LoggerFrom(ctx).Info("Deleted an IPAddress that a move has left behind", "IPAddress", klog.KObj(address), "ip", address.IP)
	return nil
}
