package e2e

import (
	"maps"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// sharedSites returns two namespaces with addresses from one cluster-scoped pool. The second has no IPPool yet.
func sharedSites() (first, second site, firstIPs, secondIPs lab.Allocations) {
	GinkgoHelper()
	first, firstIPs = busySite(global)
	second = first.neighbour()
	return first, second, firstIPs, second.fill(func() { second.allocateMany("node", 2, ownedByCluster) })
}

var _ = Describe("A cluster-scoped pool", Label("move"), Serial, func() {
	It("stays paused on the source it left, although GitOps creates the IPPool again", func() {
		s, before := busySite(global)
		t := s.moving().eagerly().complete()
		Eventually(func() string { return s.kubectl("status", s.pool.Name).Stdout }).Should(ContainSubstring(ippoolv1.StandbyReason))
		Expect(s.kubectl("who", "10.0.0.50")).To(exitWith(0, s.pool.Name+", which is a copy or has moved away", "IPReservation"))

		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.createPool()

		s.expect(paused, isTrue(ippoolv1.StandbyReason, "has moved away"))
		s.expect(ready, isFalse(ippoolv1.HeldReason))
		s.expectNotServing()
		t.expectLive(before)

		By("dropping the pool's annotations, as kubectl replace does")
		Expect(s.dropAnnotations(s.poolObject())).To(bePaused())

		By("deleting that IPPool, as the alert's runbook says")
		s.remove(s.ippoolObject())
		s.expectNotServing()

		By("counting an IP that no other cluster-scoped pool has")
		s.patch(s.poolObject(), `{"spec":{"addresses":["10.0.0.10-10.0.0.99","10.0.0.253"]}}`)
		Expect(s.kubectl("addresses", "10.0.0.253")).To(exitWith(0, "and 0 are free"))
	})

	It("never allocates from the copy that the move of an unrelated namespace makes", func() {
		s, before := busySite(global)

		unrelated := s.neighbour().moving().complete()

		unrelated.expectNotServing()
		Expect(unrelated.Create(ctx, unrelated.ippoolObject())).To(Succeed())
		unrelated.expect(paused, isTrue(ippoolv1.StandbyReason, "is a copy"))
		s.expectLive(before)
	})

	It("waits for a namespace that has no IPPool as well, and leaves with it", func() {
		first, second, firstIPs, secondIPs := sharedSites()
		arrived := first.moving().eagerly().complete()
		arrived.expect(paused, isTrue(ippoolv1.ArrivingReason, "0 of 2 addresses in the rest of the pool"))
		second.expectServing(firstIPs, secondIPs)

		// Nothing in this namespace can make clusterctl wait for the pause.
		m := second.moving().at(1, http.MethodPost, "clusters", func() bool {
			Eventually(stored(second, second.poolObject())).Should(bePaused())
			return true
		})
		Expect(m.complete().allocations()).To(Equal(secondIPs))

		arrived.expectLive(firstIPs, secondIPs)
		second.expectNotServing()
	})

	It("takes a namespace back without waiting for the others", func() {
		first, second, firstIPs, secondIPs := sharedSites()
		second.wrap()
		arrived := first.moving().eagerly().complete()
		second.remove(second.claimObject("node-1"))
		delete(secondIPs, "node-1")
		Eventually(first.addresses).Should(BeEmpty(), "the runbook moves back only once these are gone")

		arrived.moving().eagerly().complete().expectLive(firstIPs, secondIPs)
		second.expectLive(secondIPs, firstIPs)
		Eventually(first.reservations).Should(BeEmpty())
		arrived.expectNotServing()
	})
})

// awaitCounts returns the pool once its provider has counted all of its addresses.
func (s site) awaitCounts() *unstructured.Unstructured {
	GinkgoHelper()
	s.awaitProvider()
	used := *get(s, s.ippoolObject()).Status.Addresses.Used
	Eventually(stored(s, s.poolObject())).Should(HaveField("Object", HaveKeyWithValue("status", HaveKeyWithValue("ipAddresses", HaveKeyWithValue("used", used)))))
	return get(s, s.poolObject())
}

var _ = Describe("A namespace that has left a shared pool", Label("move"), Serial, func() {
	It("can be deleted on the source, where its IPs stay reserved", func() {
		needsControllerManager()
		first, second, firstIPs, _ := sharedSites()
		second.wrap()
		arrived := first.moving().eagerly().complete()

		first.remove(first.namespaceObject())

		Eventually(stored(second, second.ippoolObject())).Should(HaveField("Status.Addresses", And(HaveField("Used", HaveValue(BeEquivalentTo(2))), HaveField("Free", HaveValue(BeEquivalentTo(83))))))
		By("applying the pool's manifest again, which must not make it forget who has left")
		// kubectl replace fails if the provider writes its counts between its read and its write.
		manifest := second.awaitCounts()
		manifest.SetAnnotations(nil)
		manifest.SetResourceVersion("")
		Expect(second.kubectlFile("replace", manifest)).To(mention("its marker was kept"))
		second.allocateMany("new", 4, ownedByCluster)
		secondIPs := must(second.allocations())
		for _, ip := range firstIPs {
			Expect(secondIPs).NotTo(ContainElement(ip))
		}
		Expect(second.kubectl("who", firstIPs["named"])).To(exitWith(0, "Namespace "+first.namespace+" has taken these IPs"))

		second.moving().eagerly().complete().expectLive(secondIPs, firstIPs)
		arrived.expectLive(firstIPs, secondIPs)
		Expect(arrived.reservedOn(first.namespace)()).To(BeEmpty())
		second.expectNotServing()
	})

	It("but for a claim has its IPs reserved once the others override the hold", func() {
		first, second, firstIPs, secondIPs := sharedSites()
		second.wrap()
		first.tieDown()
		first.annotate(first.ippoolObject(), ippoolv1.AllowMoveAnnotation, "true")
		first.moving().eagerly().complete()
		second.expect(paused, isTrue(ippoolv1.HeldByOtherNamespaceReason))

		second.follow(paused, "end the hold with")

		Eventually(first.reservations).Should(ConsistOf(slices.Collect(maps.Values(firstIPs))))
		second.expectLive(secondIPs, firstIPs)
	})

})

var _ = Describe("An address without a claim in another namespace", Label("move"), Serial, func() {
	It("counts as a use of a cluster-scoped pool, and is not deleted when the pool's other user leaves", func() {
		needsControllerManager()
		s, before := busySite(global)
		other := s.neighbour()
		other.label(other.createOrphan("printer", "10.0.0.50"), clusterctlv1.ClusterctlMoveLabel)
		s.expect(movable, isTrue(ippoolv1.SharedPoolReason))

		t := s.moving().eagerly().complete()

		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "missing: 10.0.0.50"))
		Eventually(s.addresses).Should(BeEmpty())
		Expect(other.addresses()).To(HaveLen(1))
		other.expectServing(before)

		By("moving that namespace too")
		other.moving().at(1, http.MethodPost, "clusters", func() bool {
			Eventually(stored(other, other.poolObject())).Should(bePaused())
			return true
		}).complete()
		t.expectLive(before, lab.Allocations{"printer": "10.0.0.50"})
		other.expectNotServing()
	})
})
