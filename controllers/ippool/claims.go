package ippool

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/internal/observe"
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

// writeClaim locks on the UID only. Providers write to claims all the time, and to none of our keys.
func (r *reconciler) writeClaim(ctx context.Context, ref plan.Ref, c plan.ClaimEdit) error {
	claim := identify(c.Claim, c.Claim.Native, observe.ClaimKind)
	err := r.client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, c.Edit.Patch(c.Claim.UID, "")))
	if err == nil {
		r.written.record(ref, c.Claim, claim)
	}
	if err == nil && c.ClearStatus {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":null}`, claim.GetResourceVersion())
		err = r.client.Status().Patch(ctx, claim, client.RawPatch(types.MergePatchType, patch))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return &writeError{namespace: claim.GetNamespace(), what: claim.GetKind() + " " + claim.GetName(), err: err}
	}
	return nil
}

// finalizeClaim ends a release as the provider would. Any other finalizer stays.
func (r *reconciler) finalizeClaim(ctx context.Context, c *plan.Claim, finalizer string) error {
	before := &ipamv1.IPAddressClaim{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, before); err != nil || before.UID != c.UID {
		return client.IgnoreNotFound(err)
	}
	after := before.DeepCopy()
	if !controllerutil.RemoveFinalizer(after, finalizer) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
