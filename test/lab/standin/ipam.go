package standin

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

const lazyFinalizer = "standin.cluster.x-k8s.io/release"

// lazyProvider is a stand-in for an IPAM provider such as Infoblox's: it honours a pool's pause,
// but watches nothing except claims, and so does not notice when the pause ends.
type lazyProvider struct {
	client.Client
}

func (p lazyProvider) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&ipamv1.IPAddressClaim{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(obj client.Object) bool {
		return slices.Contains([]string{LazyPool, GlobalLazyPool, LeakyPool}, obj.(*ipamv1.IPAddressClaim).Spec.PoolRef.Kind)
	}))).Complete(p)
}

// Reconcile gives a claim the lowest free address, or releases it.
func (p lazyProvider) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	claim := &ipamv1.IPAddressClaim{}
	if err := p.Get(ctx, req.NamespacedName, claim); err != nil || annotations.HasPaused(claim) && claim.Spec.PoolRef.Kind != LeakyPool {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := claim.DeepCopy()
	if claim.DeletionTimestamp.IsZero() && controllerutil.AddFinalizer(claim, lazyFinalizer) {
		return ctrl.Result{}, p.Patch(ctx, claim, client.MergeFrom(before))
	}
	pool := newObject(ipam.WithKind(claim.Spec.PoolRef.Kind))
	if err := p.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: claim.Spec.PoolRef.Name}, pool); err != nil || annotations.HasPaused(pool) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	address := &ipamv1.IPAddress{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
	if !claim.DeletionTimestamp.IsZero() {
		if err := p.Delete(ctx, address); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		controllerutil.RemoveFinalizer(claim, lazyFinalizer)
		return ctrl.Result{}, client.IgnoreNotFound(p.Patch(ctx, claim, client.MergeFrom(before)))
	}
	err := p.Get(ctx, req.NamespacedName, address)
	if apierrors.IsNotFound(err) {
		err = p.allocate(ctx, pool, claim, address)
	}
	if err != nil || address.Spec.Address == "" {
		return ctrl.Result{}, err
	}
	claim.Status.AddressRef.Name = address.Name
	return ctrl.Result{}, p.Status().Patch(ctx, claim, client.MergeFrom(before))
}

func (p lazyProvider) allocate(ctx context.Context, pool *unstructured.Unstructured, claim *ipamv1.IPAddressClaim, address *ipamv1.IPAddress) error {
	entries, _, _ := unstructured.NestedStringSlice(pool.Object, "spec", "addresses")
	free, err := iprange.Parse(entries...)
	if err != nil {
		return err
	}
	var all ipamv1.IPAddressList
	if err := p.List(ctx, &all, client.InNamespace(pool.GetNamespace())); err != nil {
		return err
	}
	for _, other := range all.Items {
		if used, _ := iprange.Parse(other.Spec.Address); other.Spec.PoolRef == claim.Spec.PoolRef {
			free = free.Without(used)
		}
	}
	reserved, _, _ := unstructured.NestedString(pool.Object, "status", "reserved")
	taken, _ := iprange.ParseList(reserved)
	if free = free.Without(taken); len(free) == 0 {
		return nil
	}
	if pool.GetKind() == LeakyPool {
		if err := p.Patch(ctx, pool, mergePatch(`{"status":{"reserved":%q}}`, taken.Union(iprange.Single(free[0].From())))); err != nil {
			return err
		}
	}
	address.Spec = ipamv1.IPAddressSpec{
		ClaimRef: ipamv1.IPAddressClaimReference{Name: claim.Name}, PoolRef: claim.Spec.PoolRef, Address: free[0].From().String(), Prefix: new(int32(24)),
	}
	if err := controllerutil.SetControllerReference(claim, address, p.Scheme()); err != nil {
		return err
	}
	if err := controllerutil.SetOwnerReference(pool, address, p.Scheme()); err != nil {
		return err
	}
	return p.Create(ctx, address)
}
