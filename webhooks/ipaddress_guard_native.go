package webhooks

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// This file is the guard's part for providers that have claims and addresses of their own. Such a provider has a
// worker for each kind of claim, and the two can pick one IP at the same moment.

// admittedFor is far longer than the API server takes to store an address that the guard has admitted.
const admittedFor = 30 * time.Second

// admissions has the addresses that this replica has let through lately, which a list may not show yet.
type admissions struct {
	mu sync.Mutex
	// recent has a newAddress for each admissionKey.
	recent *cache.Expiring
}

type admissionKey struct {
	pool types.UID
	ip   netip.Addr
}

func (a newAddress) hasNativeKinds() bool {
	return len(provider.NativeKinds(a.kind.GroupKind)) > 0
}

// admitOnce refuses an IP that has just been admitted for another claim, unless that claim has been deleted since.
func (g *addressGuard) admitOnce(ctx context.Context, a newAddress, pool *provider.Pool) error {
	g.admitted.mu.Lock()
	defer g.admitted.mu.Unlock()
	key := admissionKey{pool: pool.GetUID(), ip: a.ip}
	remembered, _ := g.admitted.recent.Get(key)
	if first, ok := remembered.(newAddress); ok && observe.ClaimUID(first) != observe.ClaimUID(a) {
		switch claim, err := g.claimOf(ctx, first); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case claim.UID == observe.ClaimUID(first) && claim.DeletionTimestamp == nil:
			return refusal(fmt.Sprintf("%s has just gone to another claim", a.ip))
		}
	}
	g.admitted.recent.Set(key, a, admittedFor)
	return nil
}

// exists reports whether the API server will refuse the address anyway. A provider whose cache lags expects that
// answer and tries again, where it takes any other for the failure of the claim.
func (g *addressGuard) exists(ctx context.Context, a newAddress) bool {
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(a.GetObjectKind().GroupVersionKind())
	return g.live.Get(ctx, client.ObjectKey{Namespace: a.claim.Namespace, Name: a.GetName()}, stored) == nil
}

// claimOf reads an address's claim from the API server. That of a native address is native too.
func (g *addressGuard) claimOf(ctx context.Context, a newAddress) (*ipamv1.IPAddressClaim, error) {
	kind := provider.NativeKind(a)
	if kind.Empty() {
		claim := &ipamv1.IPAddressClaim{}
		return claim, g.live.Get(ctx, a.claim, claim)
	}
	native := &unstructured.Unstructured{}
	native.SetGroupVersionKind(provider.NativeKinds(a.kind.GroupKind)[0].WithVersion(kind.Version))
	if err := g.live.Get(ctx, a.claim, native); err != nil {
		return nil, err
	}
	return provider.ReadNative(native).(*ipamv1.IPAddressClaim), nil
}
