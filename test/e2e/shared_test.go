package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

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

		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.createPool()

		s.expect(paused, isTrue(ippoolv1.StandbyReason, "has moved away"))
		s.expect(ready, isFalse(ippoolv1.HeldReason))
		s.expectNotServing()
		t.expectLive(before)

		By("dropping the pool's annotations, as kubectl replace does")
		Expect(s.dropAnnotations(s.poolObject())).To(bePaused())
	})

	It("never allocates from the copy that the move of an unrelated namespace makes", func() {
		s, before := busySite(global)

		unrelated := s.neighbour().moving().complete()

		unrelated.expectNotServing()
		Expect(unrelated.Create(ctx, unrelated.ippoolObject())).To(Succeed())
		unrelated.expect(paused, isTrue(ippoolv1.StandbyReason, "is a copy"))
		s.expectLive(before)
	})

	It("serves on both sides once its range is split and the operator takes the way out", func() {
		first, second, firstIPs, secondIPs := sharedSites()
		second.wrap()
		arrived := first.moving().eagerly().complete()
		arrived.expect(paused, isTrue(ippoolv1.ArrivingReason, "split the range"))

		second.patch(second.poolObject(), `{"spec":{"excludedAddresses":["10.0.0.50-10.0.0.99"]}}`)
		arrived.patch(arrived.poolObject(), `{"spec":{"excludedAddresses":["10.0.0.10","10.0.0.16-10.0.0.49"]}}`)
		arrived.takeTheWayOut()

		arrived.expectLive(firstIPs, secondIPs)
		arrived.awaitProvider()
		Expect(arrived.allocate("new")).To(Equal("10.0.0.50"))
		second.expectLive(secondIPs, firstIPs)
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

		arrived.moving().eagerly().complete().expectLive(firstIPs, secondIPs)
		second.expectLive(secondIPs, firstIPs)
		arrived.expectNotServing()
	})
})
