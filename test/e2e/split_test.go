package e2e

import (
	"fmt"
	"net/netip"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// split runs kubectl ippool split from the site's side to the other.
func (s site) split(name string, count int, args ...string) outcome {
	GinkgoHelper()
	return s.kubectl(append([]string{"split", name, fmt.Sprint("--count=", count), "--to-kubeconfig", s.moving().destination().Kubeconfig}, args...)...)
}

// share returns what a pool on the network would hand out if it were empty.
func (s site) share(network string) iprange.Set {
	GinkgoHelper()
	return provider.Read(get(s, s.poolObject())).Allocatable().Without(must(s.reservedWith(ippoolv1.NetworkLabel, network)))
}

// moveSplit is a move of a namespace whose pool serves on both sides.
func (s site) moveSplit() site {
	GinkgoHelper()
	m := s.moving().eagerly()
	m.bothMayServe = true
	arrived := m.complete()
	arrived.expect(ready, isTrue(ippoolv1.ReadyReason))
	return arrived
}

var _ = Describe("A namespaced pool that has been split", Label("move", "plugin"), func() {
	It("takes its share along in a move, and can be split again for the pool that GitOps makes on the source", func() {
		s, before := busySite(namespaced)
		Expect(s.split(s.ippool, 10, "--yes")).To(exitWith(0))
		t := s.moving().eagerly().complete()
		t.expectLive(before)
		t.expectFree(85)
		s.createPool()
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.expect(ready, isFalse(ippoolv1.ReservedReason))

		Expect(t.split(s.ippool, 20, "--yes")).To(exitWith(0))
		s.expectFree(20)
		t.expectFree(65)
		Expect(s.share(s.namespace).Intersect(t.share(s.namespace))).To(BeEmpty())
	})
})

var _ = Describe("kubectl ippool split", Label("move", "plugin"), Serial, func() {
	It("lets both sides serve wherever it is killed, and the namespaces then move with no further step", func() {
		first, second, firstIPs, secondIPs := sharedSites()
		third := first.neighbour()
		second.wrap()
		third.wrap()
		name, network := first.pool.Name, first.namespace
		arrived := first.moving().eagerly().complete()

		By("splitting straight after the move")
		Expect(second.split(name, 90)).To(exitWith(3, "only 83 addresses are free", "Lower --count"))
		Expect(second.split(name, -1)).To(exitWith(2, "--count"))
		Expect(second.split("typo", 1)).To(exitWith(1, `"typo"`))
		Expect(second.split(name, 10, "--dry-run")).To(exitWith(0, "10.0.0.90-10.0.0.99"))
		spec := get(second, second.poolObject()).Object["spec"]
		for writes := 0; second.killedAfter(min(writes, 1), "split", name, "--count=10"); writes++ {
			Expect(!arrived.serves() || !second.share(network).Overlaps(arrived.share(network))).To(BeTrue(), "after %d writes", writes)
		}
		Expect(second.split(name, 10)).To(exitWith(0, "split already", "# For the source", "- 10.0.0.90-10.0.0.99", "# For the target"))
		Expect(get(second, second.poolObject()).Object["spec"]).To(Equal(spec))
		Expect(arrived.allocate("on-target")).To(Equal("10.0.0.90"))

		By("moving the second namespace")
		Expect(second.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(0))
		joined := second.moveSplit()
		Expect(joined.allocations()).To(Equal(secondIPs))
		Expect(joined.allocate("on-target")).To(Equal("10.0.0.91"))
		Expect(third.allocate("on-source")).To(Equal("10.0.0.10"))

		By("releasing an IP that has arrived, and freeing it on the source")
		arrived.remove(arrived.claimObject("named"))
		Expect(third.kubectl("unreserve", firstIPs["named"], "--network", network, "--yes")).To(exitWith(0))
		Expect(third.share(network).String()).To(mention(firstIPs["named"]))
		Expect(third.share(network).Intersect(arrived.share(network))).To(BeEmpty())

		By("shifting the shares, from the other side")
		Expect(arrived.split(name, 5, "--yes")).To(exitWith(0))
		Expect(third.share(network).Intersect(arrived.share(network))).To(BeEmpty())
		Eventually(stored(third, third.ippoolObject())).Should(HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(5))))

		By("moving the source's last namespace, and another one back")
		third.moveSplit()
		Eventually(third.addresses).Should(BeEmpty())
		back := joined.moveSplit()
		ip := netip.MustParseAddr(back.allocate("back"))
		Expect(arrived.share(network).Contains(ip)).To(BeFalse())
		arrived.expectServing()
	})

	It("leaves a restore of the source its share and no more", func() {
		first, second, firstIPs, secondIPs := sharedSites()
		second.wrap()
		first.moving().eagerly().complete()
		Expect(second.split(first.pool.Name, 80, "--yes")).To(exitWith(0))
		Eventually(stored(second, second.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention("10.0.0.20-10.0.0.99"))))
		backup := second.backUp()

		m := must(lab.StartOne(ctx, GinkgoT().TempDir()))
		DeferCleanup(m.Stop)
		restored := second.on(m.Cluster)
		restored.restore(backup)
		restored.resumeRestored()

		Expect(restored.allocations()).To(Equal(secondIPs))
		Expect(restored.share(first.namespace)).To(Equal(second.share(first.namespace)))
		Expect(firstIPs).NotTo(ContainElement(restored.allocate("new")))
	})
})
