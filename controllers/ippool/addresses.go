package ippool

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

func (a applier) writeAddress(ctx context.Context, address *facts.Address, w plan.Write) error {
	if w.Verb == plan.OwnAddress {
		return a.ownAddress(ctx, address)
	}
	return a.deleteAddress(ctx, address, w)
}

func (a applier) ownAddress(ctx context.Context, address *facts.Address) error {
	before := identify(address, address.Native, "IPAddress")
	after := before.DeepCopy()
	after.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: a.o.Concrete.GetAPIVersion(), Kind: a.o.Ref.Kind, Name: a.o.Ref.Name, UID: a.o.Pool.UID}})
	return a.client.Patch(ctx, after, watch.LockedPatch(before))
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
