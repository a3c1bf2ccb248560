package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

const prefixes = "InClusterPrefixPool"

// prefixSite returns a namespace with a Cluster and a wrapped pool of four /64s, from fd00:0:0:4::.
func prefixSite() site {
	GinkgoHelper()
	s := emptySite(prefixes)
	s.createCluster()
	Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, `apiVersion: %s/v1alpha2
kind: %s
metadata: {name: %s, labels: {%s: %s}}
spec: {prefixes: ["fd00:0:0:4::/62"]}`, ipamGroup, prefixes, s.pool.Name, ippoolv1.NetworkLabel, s.namespace))).To(Succeed())
	s.wrap()
	return s
}

var _ = Describe("A pool of IPv6 prefixes", func() {
	It("is counted, runs out, overlaps, and is searched as any in-cluster pool", func() {
		s := prefixSite()
		Expect(s.kubectl("who", "fd00:0:0:5::99")).To(exitWith(0, "is free"))
		s.allocateMany("node", 4, viaIPPool)
		s.request("starved")
		s.expect(ready, isFalse(ippoolv1.ExhaustedReason, "starved"))
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses", ippoolv1.AddressCounts{Total: new(int64(4)), Used: new(int64(4)), Free: new(int64(0))}))
		Expect(s.kubectl("who", strings.TrimSuffix(s.awaitIP("node-2"), "::")+"::99")).To(exitWith(0, s.awaitIP("node-2")+"/64", "node-2"))

		single := s
		single.pool.Kind, single.pool.Name = namespaced, "single"
		single.createPoolOf("fd00:0:0:6::10-fd00:0:0:6::20", 64)
		s.expect(ippoolv1.OverlappingCondition, isTrue(ippoolv1.OverlappingReason, "fd00:0:0:6::10-fd00:0:0:6::20"))
	})

	It("keeps each claim's prefix through a lost address and a move, and honours a pin", Label("move"), func() {
		s := prefixSite()
		Expect(s.Create(ctx, s.newClaim("inside", pinnedTo("fd00:0:0:7::1")))).To(MatchError(mention("hands out /64 prefixes", "such as fd00:0:0:7::")))
		before := s.fill(func() {
			Expect(s.allocate("pinned", pinnedTo("fd00:0:0:7::/64"))).To(Equal("fd00:0:0:7::"))
			s.allocate("node", ownedByCluster)
		})
		s.awaitRecord("node")
		s.loseAddress("node")
		Eventually(s.allocations).Should(Equal(before))

		s.moving().eagerly().complete().expectLive(before)
		s.expectEmpty()
	})
})

// releasingSite returns a site on whose pool the claim of a deleted owner, and a deleted claim without one, wait out a reuse
// grace period of an hour. It returns the other claims' IPs, and the first one's, which is the lowest.
func releasingSite(kind string) (site, lab.Allocations, string) {
	GinkgoHelper()
	needsControllerManager()
	s := clusterSite(kind)
	machine := s.inert("machine")
	Expect(controllerutil.SetOwnerReference(get(s, s.clusterObject()), machine, s.Scheme())).To(Succeed())
	Expect(s.Create(ctx, machine)).To(Succeed())
	released := s.allocate("old", ownedBy(machine), withClusterName)
	s.allocateMany("node", 2, ownedByCluster)
	s.allocate("vip")
	s.awaitRecord("vip")
	s.awaitRecord("old")
	s.patch(s.poolObject(), `{"spec":{"addressReuseGracePeriodSeconds":3600}}`)
	s.awaitProvider()

	s.remove(machine)
	Eventually(stored(s, s.claimObject("old"))).Should(HaveField("DeletionTimestamp", Not(BeNil())))
	Expect(s.Delete(ctx, s.claimObject("vip"))).To(Succeed())
	Eventually(stored(s, s.claimObject("vip"))).ShouldNot(HaveField("Labels", HaveKey(clusterctlv1.ClusterctlMoveLabel)))
	live := must(s.allocations())
	delete(live, "old")
	delete(live, "vip")
	return s, live, released
}

var _ = Describe("A move that begins within the reuse grace period of a deleted machine's claim", Label("move"), func() {
	DescribeTable("finishes, and the target keeps that IP from new claims for the rest of the period", func(kind string) {
		s, live, released := releasingSite(kind)
		s.expect(movable, isTrue(ippoolv1.MovableReason))

		t := s.moving().eagerly().complete()

		Eventually(s.allocations).Should(BeEmpty())
		Eventually(s.addresses).Should(BeEmpty())
		t.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(t.allocations()).To(Equal(live))
		Expect(t.allocate("early")).To(Equal("10.0.0.14"))
		Expect(t.kubectl("who", released)).To(exitWith(0, "reuse grace period"))
		t.patch(t.poolObject(), `{"spec":{"addresses":["10.0.0.10-10.0.0.14"]}}`)
		t.awaitProvider()
		t.request("late")
		t.expect(ready, isFalse(ippoolv1.ExhaustedReason, "late", "grace period of 2 released IPs"))

		By("letting the period run out")
		_, ips, _ := strings.Cut(get(t, t.poolObject()).GetAnnotations()[ippoolv1.ReleasedAnnotation], " ")
		t.annotate(t.poolObject(), ippoolv1.ReleasedAnnotation, time.Now().Add(time.Second).Format(time.RFC3339)+" "+ips)
		Eventually(stored(t, t.poolObject())).ShouldNot(haveAnnotation(ippoolv1.ReleasedAnnotation))
		Expect(t.awaitIP("late")).To(Equal(released))
	},
		Entry("on a namespaced pool", namespaced),
		Entry("on a cluster-scoped pool", Serial, global),
	)
})

var _ = Describe("An in-cluster pool", func() {
	It("hands out as many IPs as the manager thinks, by the provider's own count of random pools", func() {
		s, random := emptySite(namespaced), rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
		for i := range 24 {
			first, prefix := netip.MustParseAddr("10.0.0.0").AsSlice(), 28
			if i%2 == 0 {
				first, prefix = netip.MustParseAddr("fd00::").AsSlice(), 124
			}
			ip := func(host int) string {
				first[len(first)-1] = byte(host)
				ip, _ := netip.AddrFromSlice(first)
				return ip.String()
			}
			some := func() string {
				from := random.IntN(15)
				return []string{ip(from), ip(from) + "-" + ip(from+1+random.IntN(15-from)), fmt.Sprint(ip(from&8), "/", prefix+1)}[random.IntN(3)]
			}
			pool := s.beside(fmt.Sprint("p", i)).inClusterPool()
			pool.Labels = map[string]string{ippoolv1.NetworkLabel: s.namespace + pool.Name}
			pool.Spec.Addresses, pool.Spec.ExcludedAddresses = []string{some(), some()}, []string{some()}[:random.IntN(2)]
			pool.Spec.Prefix, pool.Spec.Gateway, pool.Spec.AllocateReservedIPAddresses = prefix, []string{"", ip(1 + random.IntN(14))}[random.IntN(2)], random.IntN(3) == 0
			Expect(s.Create(ctx, pool)).To(Succeed())
		}
		for i := range 24 {
			p := s.beside(fmt.Sprint("p", i))
			Eventually(stored(p, p.inClusterPool())).Should(HaveField("Status.Addresses", Not(BeNil())))
			pool := get(p, p.inClusterPool())
			Expect(provider.Read(get(p, p.poolObject())).Allocatable().Count()).To(BeEquivalentTo(pool.Status.Addresses.Total), "%+v", pool.Spec)
		}
	})
})
