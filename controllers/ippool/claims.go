package ippool

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// identify returns an object that stands for a claim or an address in a request or an event.
func identify(obj metav1.Object, native schema.GroupVersionKind, kind string) *unstructured.Unstructured {
	out := &unstructured.Unstructured{}
	out.SetGroupVersionKind(cmp.Or(native, ipamv1.GroupVersion.WithKind(kind)))
	out.SetNamespace(obj.GetNamespace())
	out.SetName(obj.GetName())
	out.SetUID(obj.GetUID())
	out.SetResourceVersion(obj.GetResourceVersion())
	return out
}

func (a applier) writeClaim(ctx context.Context, c *facts.Claim, w plan.Write) error {
	if w.Verb == plan.FinalizeClaim {
		return a.finalizeClaim(ctx, c)
	}
	claim := identify(c, c.Native, provider.ClaimKind)
	if err := a.client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, w.Patch())); err != nil {
		return err
	}
	a.state.noteWrite(claim)
	if !w.ClearStatus {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":null}`, claim.GetResourceVersion())
	return a.client.Status().Patch(ctx, claim, client.RawPatch(types.MergePatchType, patch))
}

// finalizeClaim ends a release as the provider would. Any other finalizer stays.
func (a applier) finalizeClaim(ctx context.Context, c *facts.Claim) error {
	before := &ipamv1.IPAddressClaim{}
	if err := a.live.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, before); err != nil || before.UID != c.UID {
		return err
	}
	after := before.DeepCopy()
	if !controllerutil.RemoveFinalizer(after, a.o.Concrete.ClaimFinalizer) {
		return nil
	}
	return a.client.Patch(ctx, after, watch.LockedPatch(before))
}
