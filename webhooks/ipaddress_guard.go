package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// It takes every version as it is, since the fields that it reads are the same in all, and a conversion is two more calls.
// +kubebuilder:webhook:name=guard-address.ippool.cluster.x-k8s.io,path=/guard-address,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,timeoutSeconds=6,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddresses,verbs=create,admissionReviewVersions=v1

// guardTimeout ends a slow read before the API server gives up on the call, which would let the address through.
const guardTimeout = 5 * time.Second

// addressGuard gives a claim the IP in its record or pin, or none, and any other claim an IP that nothing on its network has.
// Most addresses pass by the caches and one read. For any other, the API server is asked about that one IP.
type addressGuard struct {
	client      client.Client
	cache, live client.Reader
	catalog     *provider.Catalog
	pools       *provider.Pools
	inventory   *observe.Inventory
	// namespace is the manager's own.
	namespace string
}

// newAddress is an IPAddress that is being created, Cluster API's or a provider's own.
type newAddress struct {
	client.Object
	claim client.ObjectKey
	pool  ipamv1.IPPoolReference
	kind  provider.Kind
	ip    netip.Addr
}

// isFromEarlierPool reports whether the provider made the address from a deleted pool of the same name, which its cache still had.
// A move onto an existing cluster-scoped pool brings another UID too, so those are not judged.
func (a newAddress) isFromEarlierPool(pool *provider.Pool) bool {
	return !a.kind.ClusterScoped && slices.ContainsFunc(a.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
		return o.Kind == a.pool.Kind && o.Name == a.pool.Name && o.UID != pool.GetUID()
	})
}

// readAddress also reports whether the address has an IP and names a kind of pool.
func (g *addressGuard) readAddress(ctx context.Context, obj *unstructured.Unstructured, namespace string) (newAddress, bool) {
	claim, _, _ := unstructured.NestedString(obj.Object, "spec", "claimRef", "name")
	text, _, _ := unstructured.NestedString(obj.Object, "spec", "address")
	a := newAddress{Object: obj, claim: client.ObjectKey{Namespace: namespace, Name: claim}, pool: poolRefOf(obj), ip: iprange.ParseAddress(text)}
	if native, ok := provider.ReadNative(obj).(*ipamv1.IPAddress); ok {
		a.Object, a.claim.Name, a.pool = native, native.Spec.ClaimRef.Name, native.Spec.PoolRef
	}
	var err error
	a.kind, err = g.catalog.Pool(ctx, provider.RefTo(a.pool).GroupKind())
	return a, err == nil && a.ip.IsValid()
}

// outlivesCluster leaves out a pool whose owner has been taken off, which an operator means to keep.
func outlivesCluster(ctx context.Context, from client.Reader, pool *provider.Pool) bool {
	return objectmeta.ClusterOwner(pool) != nil && lookup.OutlivesCluster(ctx, from, pool)
}

// Handle implements admission.Handler.
func (g *addressGuard) Handle(ctx context.Context, req admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, guardTimeout)
	defer cancel()
	o, err := decode(req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// A provider makes the claim an owner. A backup tool drops owners, and clusterctl's copies never come here.
	a, guarded := g.readAddress(ctx, o.new, req.Namespace)
	if !guarded || provider.ClaimUID(a) == "" {
		return admission.Allowed("")
	}
	if !g.inventory.Synced() && !toolscache.WaitForCacheSync(ctx.Done(), g.inventory.Synced) {
		return respond(errors.New("the IPPool manager has yet to read the addresses"))
	}

	ip, pool, decided := g.decideFromCache(ctx, a)
	if !decided {
		ip, pool, err = g.decide(ctx, a, ptr.Deref(req.DryRun, false))
	}
	if err != nil || pool == nil {
		return respond(err)
	}
	labels := map[string]string{}
	maps.Copy(labels, o.new.GetLabels())
	labels[ippoolv1.IPLabel] = stored.IPToken(pool.Network, ip)
	patch := []jsonpatch.JsonPatchOperation{jsonpatch.NewOperation("add", "/metadata/labels", labels)}
	if ip != a.ip {
		ctrl.LoggerFrom(ctx).Info("Replaced the IP that the provider picked", "IPAddressClaim", a.claim, "picked", a.ip, "ip", ip)
		patch = append(patch, jsonpatch.NewOperation("replace", "/spec/address", ip.String()))
	}
	return admission.Patched("", patch...)
}

// request also reports whether the claim is any of the guard's business.
func (g *addressGuard) request(ctx context.Context, a newAddress, claim *ipamv1.IPAddressClaim, pool *provider.Pool) (guard.Request, bool) {
	r := guard.Request{
		Claim:  network.Claim{Pool: pool.Ref(), Namespace: claim.Namespace, Name: claim.Name, Want: stored.WantOf(provider.RefTo(a.pool).String(), claim)},
		Fenced: stored.PausedByUs(claim), Choice: a.ip, Replaceable: pool.AddressesAreTheRecord, Reference: referenceTo(claim),
	}
	// The manager may have yet to mark the pool of a new IPPool.
	var ippools ippoolv1.IPPoolList
	_ = (observe.Caches{Pools: g.pools, Reader: g.cache}).List(ctx, &ippools, r.Pool.Namespace, r.Pool.String())
	for i := 0; i < len(ippools.Items) && !r.Want.IsSet(); i++ {
		r.Want = network.Preallocated(&ippools.Items[i], claim)
	}
	if pool.Wrapped || r.Want.IsSet() || metav1.HasLabel(claim.ObjectMeta, ippoolv1.ClaimLabel) || len(ippools.Items) > 0 {
		return r, true
	}
	// Nothing would say why a claim on an unwrapped pool is refused, so only one that can be given another IP is kept from a wrapped pool's.
	// A reservation and a Cluster's range hold for every pool.
	on := g.inventory.For(pool)
	if r.Unwrapped = true; len(on.Reserving(a.ip)) > 0 || slices.ContainsFunc(on.At(a.ip), func(h network.Holder) bool { return h.Use == network.Slice }) {
		return r, true
	}
	for other := range g.pools.All() {
		if r.Replaceable && other.Wrapped && len(pool.Shares(other)) > 0 {
			return r, true
		}
	}
	return r, false
}

// ifPassNeeded returns the pool if an address that is none of the guard's business needs its label all the same, and otherwise nil.
func (g *addressGuard) ifPassNeeded(a newAddress, pool *provider.Pool) *provider.Pool {
	if g.inventory.NeedsPass(iprange.Block(a.ip, pool.AllocationPrefix)) {
		return pool
	}
	return nil
}

// decideFromCache is decide for an address that needs no lock, and otherwise returns false.
func (g *addressGuard) decideFromCache(ctx context.Context, a newAddress) (netip.Addr, *provider.Pool, bool) {
	pool, claim := g.pools.Find(a.pool, a.claim.Namespace), &ipamv1.IPAddressClaim{}
	if pool == nil || a.isFromEarlierPool(pool) || outlivesCluster(ctx, g.cache, pool) || !provider.NativeKind(a).Empty() ||
		g.cache.Get(ctx, a.claim, claim, client.UnsafeDisableDeepCopy) != nil || claim.UID != provider.ClaimUID(a) {
		return a.ip, nil, false
	}
	r, guarded := g.request(ctx, a, claim, pool)
	if !guarded {
		return a.ip, g.ifPassNeeded(a, pool), true
	}
	return a.ip, pool, guard.IsPlain(r, pool, g.inventory.Inventory, g.pools.All(), &guardServer{addressGuard: g, ctx: ctx})
}

// decide returns the IP that the address is to have, or a refusal. The pool is nil if the address is to be left as it is.
func (g *addressGuard) decide(ctx context.Context, a newAddress, dryRun bool) (netip.Addr, *provider.Pool, error) {
	server := &guardServer{addressGuard: g, ctx: ctx, dryRun: dryRun}
	claim, err := server.Claim(a.claimReference())
	if claim == nil || claim.UID != provider.ClaimUID(a) || claim.Spec.PoolRef != a.pool {
		return a.ip, nil, err
	}
	want := stored.WantOf(provider.RefTo(a.pool).String(), claim)
	pool, err := g.pools.Fetch(ctx, a.kind, a.kind.Scoped(a.claim.Namespace), a.pool.Name)
	switch {
	case apierrors.IsNotFound(err) || err == nil && a.isFromEarlierPool(pool):
		return a.ip, nil, refusal(fmt.Sprintf("the %s %s that this address is from no longer exists", a.pool.Kind, a.pool.Name))
	case err != nil && !metav1.HasLabel(claim.ObjectMeta, ippoolv1.ClaimLabel) && !want.IsSet():
		return a.ip, nil, nil
	case err != nil:
		return a.ip, nil, err
	case !want.Recorded && outlivesCluster(ctx, g.live, pool):
		return a.ip, nil, refusal(fmt.Sprintf("%s %s belongs to a deleted Cluster, and one more address would keep it alive", a.pool.Kind, a.pool.Name))
	}
	r, guarded := g.request(ctx, a, claim, pool)
	if !guarded {
		return a.ip, g.ifPassNeeded(a, pool), nil
	}

	ip, err := guard.Admit(r, pool, g.inventory.Inventory, server, time.Now())
	why, refused := errors.AsType[guard.Refusal](err)
	switch {
	case !refused:
		return ip, pool, err
	case g.exists(ctx, a):
		return a.ip, nil, nil
	case !pool.CanBeSteered() && !r.Unwrapped && !dryRun:
		return a.ip, nil, errors.Join(refusal(why), g.countRefusal(ctx, a, claim))
	default:
		return a.ip, nil, refusal(why)
	}
}

// exists reports whether the API server will refuse the address anyway. A provider whose cache lags expects that
// answer and tries again, where Metal3 takes any other for the failure of the claim.
func (g *addressGuard) exists(ctx context.Context, a newAddress) bool {
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(a.GetObjectKind().GroupVersionKind())
	return len(provider.NativeKinds(a.kind.GroupKind)) > 0 && g.live.Get(ctx, client.ObjectKey{Namespace: a.claim.Namespace, Name: a.GetName()}, stored) == nil
}

// countRefusal notes an IP on the claim, since the provider may have reserved it in its outside system.
// At the limit the manager pauses the pool. The answer waits until the provider has seen that, or it would try again at once.
func (g *addressGuard) countRefusal(ctx context.Context, a newAddress, claim *ipamv1.IPAddressClaim) error {
	before := stored.RefusedIPs(claim)
	refused := before.Union(iprange.Single(a.ip))
	if slices.Equal(before, refused) {
		return nil
	}
	if err := g.annotate(ctx, claim, ippoolv1.RefusedAnnotation, refused.String()); err != nil || refused.Count() < stored.MaxRefusals {
		return err
	}
	_ = awaitPause(ctx, func() bool {
		pool := g.pools.Find(a.pool, claim.Namespace)
		return pool == nil || stored.IsPaused(pool)
	})
	return nil
}

func (g *addressGuard) annotate(ctx context.Context, claim *ipamv1.IPAddressClaim, key, value string) error {
	ref, target := referenceTo(claim), &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
	target.SetGroupVersionKind(ref.GroupVersionKind())
	patch := objectmeta.Edit{Annotations: objectmeta.Changes{key: &value}}.Patch(claim.UID, "")
	return client.IgnoreNotFound(g.client.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
}
