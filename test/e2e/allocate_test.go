package e2e

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// claimOption changes a claim, which otherwise names the concrete pool and has no owner and no Cluster.
type claimOption func(site, *ipamv1.IPAddressClaim)

func viaIPPool(s site, claim *ipamv1.IPAddressClaim) {
	claim.Spec.PoolRef = s.ippoolRef()
}

func withClusterName(_ site, claim *ipamv1.IPAddressClaim) {
	claim.Spec.ClusterName = standin.ClusterName
}

func ownedByCluster(s site, claim *ipamv1.IPAddressClaim) {
	ownedBy(s.clusterObject())(s, claim)
}

func ownedBy(owner client.Object) claimOption {
	return func(s site, claim *ipamv1.IPAddressClaim) {
		Expect(controllerutil.SetOwnerReference(get(s, owner), claim, s.Scheme())).To(Succeed())
	}
}

func (s site) ippoolRef() ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolKind, Name: s.ippool}
}

func (s site) newClaim(name string, options ...claimOption) *ipamv1.IPAddressClaim {
	claim := s.claimObject(name)
	claim.Spec.PoolRef = s.pool
	for _, option := range options {
		option(s, claim)
	}
	return claim
}

// request creates a claim and does not wait for it.
func (s site) request(name string, options ...claimOption) {
	GinkgoHelper()
	Expect(s.Create(ctx, s.newClaim(name, options...))).To(Succeed())
}

// allocate creates a claim and returns its IP.
func (s site) allocate(name string, options ...claimOption) string {
	GinkgoHelper()
	s.request(name, options...)
	return s.awaitIP(name)
}

// awaitIP returns a claim's IP, found as an infrastructure provider finds it.
func (s site) awaitIP(name string) string {
	GinkgoHelper()
	var claim *ipamv1.IPAddressClaim
	Eventually(stored(s, s.claimObject(name))).Should(Satisfy(func(c *ipamv1.IPAddressClaim) bool {
		claim = c
		return c.Status.AddressRef.Name != ""
	}), "claim %s gets an address", name)
	return get(s, &ipamv1.IPAddress{ObjectMeta: s.named(claim.Status.AddressRef.Name)}).Spec.Address
}

// allocateMany creates the claims prefix-1 to prefix-count, and waits for their addresses.
func (s site) allocateMany(prefix string, count int, options ...claimOption) {
	GinkgoHelper()
	for i := range count {
		s.request(fmt.Sprint(prefix, "-", i+1), options...)
	}
	for i := range count {
		s.awaitIP(fmt.Sprint(prefix, "-", i+1))
	}
}

// allocateUnlisted is allocate for the moment between clusterctl's listing and its pause. It returns once the manager
// has marked the claim, which leaves no sign that clusterctl has missed it.
func (s site) allocateUnlisted(name string) string {
	GinkgoHelper()
	ip := s.allocate(name)
	s.awaitRecord(name)
	return ip
}

// awaitRecord waits until a claim remembers its IP.
func (s site) awaitRecord(name string) {
	GinkgoHelper()
	Eventually(stored(s, s.claimObject(name))).Should(haveAnnotation(ippoolv1.RecordAnnotation))
}

// createOrphan creates an IPAddress that has no claim and no owner.
func (s site) createOrphan(name, ip string) *ipamv1.IPAddress {
	GinkgoHelper()
	orphan := s.addressObject(name)
	orphan.Spec = ipamv1.IPAddressSpec{ClaimRef: ipamv1.IPAddressClaimReference{Name: name}, PoolRef: s.pool, Address: ip, Prefix: new(int32(24))}
	Expect(s.Create(ctx, orphan)).To(Succeed())
	return orphan
}

// loseAddress deletes a claim's IPAddress and removes its finalizer. It does not wait, since another may take its place.
func (s site) loseAddress(claim string) {
	GinkgoHelper()
	address := get(s, s.addressObject(claim))
	Expect(s.Delete(ctx, address)).To(Succeed())
	if len(address.Finalizers) > 0 {
		Expect(s.Patch(ctx, address, noFinalizers)).To(Succeed())
	}
}

// fill runs allocate behind a claim that is then released. The gap makes any re-allocation show as a changed IP.
func (s site) fill(allocate func()) lab.Allocations {
	GinkgoHelper()
	gap := "gap-" + rand.String(4)
	s.allocate(gap)
	allocate()
	s.remove(s.claimObject(gap))
	return must(s.allocations())
}

func (s site) allocations() (lab.Allocations, error) {
	return s.Allocations(ctx, s.namespace)
}

func (s site) addresses() ([]ipamv1.IPAddress, error) {
	return s.Addresses(ctx, s.namespace)
}

// expectServing checks that a new claim gets an IP that none of the allocations has, and releases it again.
func (s site) expectServing(inUse ...lab.Allocations) {
	GinkgoHelper()
	probe := "probe-" + rand.String(4)
	ip := s.allocate(probe)
	for _, allocations := range inUse {
		Expect(slices.Collect(maps.Values(allocations))).NotTo(ContainElement(ip), "a new claim got an IP that is in use")
	}
	s.remove(s.claimObject(probe))
}

// awaitProvider returns once the in-cluster provider has seen every change so far to a namespaced pool, a claim or
// an address. Each kind has a cache of its own that may lag, and to serve a new pool's claim takes all three.
func (s site) awaitProvider() {
	GinkgoHelper()
	other := newSite(s.Cluster, namespaced)
	// No spec reserves this range, which would stop the pool while no manager runs.
	other.createPoolOf("10.255.0.10-10.255.0.99", 24)
	other.allocate("marker")
}

// expectNotServing checks that a new claim gets no address, and takes the claim away again.
func (s site) expectNotServing() {
	GinkgoHelper()
	Expect(s.EnsureNamespace(ctx, s.namespace)).To(Succeed())
	s.awaitProvider()
	probe := "probe-" + rand.String(4)
	s.request(probe)
	// The finalizer shows that the provider has seen the claim.
	Eventually(stored(s, s.claimObject(probe))).Should(HaveField("Finalizers", Not(BeEmpty())))
	Consistently(s.allocations, "1s").Should(HaveKeyWithValue(probe, ""))
	s.discard(s.claimObject(probe))
	// Were the probe still in the provider's cache at an unpause, it would get an address that nothing releases.
	s.awaitProvider()
}

// discard deletes an object that a paused controller would never let go.
func (s site) discard(obj client.Object) {
	GinkgoHelper()
	Expect(s.Delete(ctx, obj)).To(Succeed())
	Expect(client.IgnoreNotFound(s.Patch(ctx, obj, noFinalizers))).To(Succeed())
	s.expectGone(obj)
}

var noFinalizers = client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`))

// expectLive checks that the pool is at rest here with exactly these allocations, and serves.
func (s site) expectLive(allocations lab.Allocations, elsewhere ...lab.Allocations) {
	GinkgoHelper()
	s.expect(paused, isFalse(ippoolv1.NotPausedReason))
	s.expect(ready, isTrue(ippoolv1.ReadyReason))
	Expect(s.allocations()).To(Equal(allocations))
	for claim, ip := range allocations {
		Expect(s.awaitIP(claim)).To(Equal(ip))
		Eventually(stored(s, s.claimObject(claim))).ShouldNot(bePaused())
	}
	s.expectServing(append(elsewhere, allocations)...)
}

// expectEmpty checks that a move has left nothing of a namespaced pool behind.
func (s site) expectEmpty() {
	GinkgoHelper()
	Expect(s.allocations()).To(BeEmpty())
	Expect(s.addresses()).To(BeEmpty())
	s.expectGone(s.poolObject())
	s.expectGone(s.ippoolObject())
}
