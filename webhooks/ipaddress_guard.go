package webhooks

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// It takes every version as it is, since the fields that it reads are the same in all, and a conversion is two more calls.
// +kubebuilder:webhook:name=guard-address.ippool.cluster.x-k8s.io,path=/guard-address,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=6,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddresses,verbs=create,admissionReviewVersions=v1

// guardTimeout ends a slow read before the API server gives up on the call, which would let the address through.
const guardTimeout = 5 * time.Second

// addressGuard gives a claim the IP in its record or pin, or none, and keeps that IP from other claims.
//
// Most addresses pass by the caches alone. Any other is decided from the API server. Two requests are never given
// one IP, because an in-cluster provider has one worker, and waits to see each address before it makes the next.
type addressGuard struct {
	client      client.Writer
	cache, live client.Reader
	catalog     *provider.Catalog
	pools       *provider.Pools
	// claims has them all, once it has synced.
	claims   *observe.IPIndex[*ipamv1.IPAddressClaim]
	synced   func() bool
	admitted admissions
}

func newAddressGuard(mgr ctrl.Manager, o Options) (*addressGuard, error) {
	g := &addressGuard{cache: mgr.GetCache(), live: o.Catalog.WithNative(mgr.GetAPIReader()), catalog: o.Catalog, pools: o.Pools, claims: observe.NewClaimIndex()}
	g.client = client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager)
	g.admitted.recent = expiring.NewExpiring()
	informer, err := mgr.GetCache().GetInformer(context.Background(), &ipamv1.IPAddressClaim{}, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching claims: %w", err)
	}
	handler, err := informer.AddEventHandler(g.claims)
	if err != nil {
		return nil, fmt.Errorf("watching claims: %w", err)
	}
	g.synced = handler.HasSynced
	return g, nil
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

// Handle implements admission.Handler.
func (g *addressGuard) Handle(ctx context.Context, req admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, guardTimeout)
	defer cancel()
	o, err := decode(req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	a, guarded := g.readAddress(ctx, o.new, req.Namespace)
	if !guarded || g.isPlain(ctx, a) {
		return admission.Allowed("")
	}

	ip, err := g.decide(ctx, a)
	if err != nil || ip == a.ip {
		return respond(err)
	}
	ctrl.LoggerFrom(ctx).Info("Replaced the IP that the provider picked", "IPAddressClaim", a.claim, "picked", a.ip, "ip", ip)
	if err := unstructured.SetNestedField(o.new.Object, ip.String(), "spec", "address"); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return o.patched(req)
}

// readAddress also reports whether the address has an IP and names a kind of pool.
func (g *addressGuard) readAddress(ctx context.Context, obj *unstructured.Unstructured, namespace string) (newAddress, bool) {
	claim, _, _ := unstructured.NestedString(obj.Object, "spec", "claimRef", "name")
	text, _, _ := unstructured.NestedString(obj.Object, "spec", "address")
	a := newAddress{Object: obj, claim: client.ObjectKey{Namespace: namespace, Name: claim}, pool: poolRefOf(obj), ip: facts.ParseAddress(text)}
	if native, ok := provider.ReadNative(obj).(*ipamv1.IPAddress); ok {
		a.Object, a.claim.Name, a.pool = native, native.Spec.ClaimRef.Name, native.Spec.PoolRef
	}
	var err error
	a.kind, err = g.catalog.Pool(ctx, provider.RefTo(a.pool).GroupKind())
	return a, err == nil && a.ip.IsValid()
}

// isPlain reports whether there is nothing to decide, in a time that does not grow with the pool.
func (g *addressGuard) isPlain(ctx context.Context, a newAddress) bool {
	// A provider makes the claim an owner. A backup tool drops owners, and clusterctl's copies never come here.
	owner := observe.ClaimUID(a)
	if owner == "" {
		return true
	}
	namespace := a.kind.Scoped(a.claim.Namespace)
	pool := g.pools.Find(ctx, a.pool, a.claim.Namespace)
	// The index of claims lacks the native ones.
	if a.hasNativeKinds() {
		return pool != nil && !pool.Wrapped
	}
	if !g.synced() || pool == nil || a.isFromEarlierPool(pool) || withheld(pool).Contains(a.ip) || outlivesCluster(ctx, g.cache, pool) {
		return false
	}
	if slices.ContainsFunc(g.claims.With(a.ip), func(c *ipamv1.IPAddressClaim) bool {
		return c.Spec.PoolRef == a.pool && (namespace == "" || c.Namespace == namespace)
	}) {
		return false
	}
	// The claim may be younger than the cache.
	for _, from := range []client.Reader{g.cache, g.live} {
		claim := &ipamv1.IPAddressClaim{}
		if from.Get(ctx, a.claim, claim, client.UnsafeDisableDeepCopy) == nil && claim.UID == owner {
			return !stored.WantOf(provider.RefTo(a.pool).String(), claim).IsSet() && !stored.PausedByUs(claim)
		}
	}
	return false
}

// decide returns the IP that the address is to have, or a refusal.
func (g *addressGuard) decide(ctx context.Context, a newAddress) (netip.Addr, error) {
	claim, err := g.claimOf(ctx, a)
	if err != nil || claim.UID != observe.ClaimUID(a) || claim.Spec.PoolRef != a.pool {
		return a.ip, client.IgnoreNotFound(err)
	}
	want := stored.WantOf(provider.RefTo(a.pool).String(), claim)
	_, labelled := claim.Labels[ippoolv1.ClaimLabel]
	pool, err := g.pools.Fetch(ctx, a.kind, a.kind.Scoped(a.claim.Namespace), a.pool.Name)
	switch {
	case apierrors.IsNotFound(err) || err == nil && a.isFromEarlierPool(pool):
		return a.ip, refusal(fmt.Sprintf("the %s %s that this address is from no longer exists", a.pool.Kind, a.pool.Name))
	case err != nil && !labelled && !want.IsSet():
		return a.ip, nil
	case err != nil:
		return a.ip, err
	case !want.Recorded && outlivesCluster(ctx, g.live, pool):
		return a.ip, refusal(fmt.Sprintf("%s %s belongs to a deleted Cluster, and one more address would keep it alive", a.pool.Kind, a.pool.Name))
	case !pool.Wrapped && !labelled && !want.IsSet():
		return a.ip, nil
	}
	allocations, err := observe.Allocations(ctx, g.live, a.pool, pool.GetNamespace(), pool.Bounds())
	if err != nil {
		return a.ip, err
	}
	allocations.Withheld, allocations.Preallocated, allocations.Prefix = withheld(pool), pool.Preallocated, pool.AllocationPrefix
	ip, err := guard.Decide(guard.Request{Claim: a.claim, Want: want, Fenced: stored.PausedByUs(claim), Choice: a.ip, Replaceable: pool.AddressesAreTheRecord}, allocations)
	if err != nil {
		// The address that is in the way may be this very one, from the provider's other worker.
		if a.hasNativeKinds() && g.exists(ctx, a) {
			return a.ip, nil
		}
		return a.ip, refusal(err.Error())
	}
	if a.hasNativeKinds() {
		return ip, g.admitOnce(ctx, a, pool)
	}
	return ip, nil
}

// withheld adds the pool's own exclusions, since the provider may have picked by an older copy of the pool.
func withheld(pool *provider.Pool) iprange.Set {
	return facts.Withheld(pool).Union(pool.Excluded)
}

// outlivesCluster leaves out a pool whose owner has been taken off, which an operator means to keep.
func outlivesCluster(ctx context.Context, from client.Reader, pool *provider.Pool) bool {
	return objectmeta.ClusterOwner(pool) != nil && lookup.OutlivesCluster(ctx, from, pool)
}
