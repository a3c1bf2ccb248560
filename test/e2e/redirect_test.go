package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apitypes "k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

const drained = ippoolv1.DrainedCondition

// beside returns the names of another pool and its IPPool in the same namespace.
func (s site) beside(name string) site {
	s.ippool, s.pool.Name = name, name
	return s
}

// wrapBeside creates and wraps such a pool.
func (s site) wrapBeside(name, addresses string, prefix int) site {
	GinkgoHelper()
	other := s.beside(name)
	other.createPoolOf(addresses, prefix)
	other.wrap()
	return other
}

func (s site) redirectTo(name string) error {
	return s.Patch(ctx, s.ippoolObject(), client.RawPatch(apitypes.MergePatchType, fmt.Appendf(nil, `{"spec":{"redirectTo":%q}}`, name)))
}

var _ = Describe("An IPPool with redirectTo", capacity, func() {
	It("sends new claims on, and keeps the pool and IP of each claim through rewrites and a move", func() {
		s := clusterSite(namespaced)
		next := s.wrapBeside("next", "10.1.0.10-10.1.0.99", 24)
		s.fill(func() {
			s.allocate("old", viaIPPool)
			s.allocate("direct")
		})
		s.byTheBook("redirectTo", "OLD", s.ippool, "NEW", next.ippool)
		s.expect(drained, isFalse(ippoolv1.DrainingReason, "New claims go to IPPool next", ": 2.", "name the concrete pool", "direct"))
		Expect(s.allocate("new", viaIPPool)).To(Equal("10.1.0.10"))
		before := must(s.allocations())

		rewrite := func(s site) {
			GinkgoHelper()
			for name, pool := range map[string]string{"old": s.pool.Name, "direct": s.pool.Name, "new": next.pool.Name} {
				s.patch(s.claimObject(name), `{"spec":{"poolRef":{"apiGroup":"cluster.x-k8s.io","kind":"IPPool","name":%q}}}`, s.ippool)
				Expect(get(s, s.claimObject(name)).Spec.PoolRef.Name).To(Equal(pool))
			}
		}
		rewrite(s)
		next.awaitMovable()
		t := s.moving().complete()
		t.expectLive(before)
		t.expect(drained, isFalse(ippoolv1.DrainingReason))
		rewrite(t)
		Expect(t.allocate("newer", viaIPPool)).To(Equal("10.1.0.11"))

		t.remove(t.claimObject("old"))
		t.remove(t.claimObject("direct"))
		t.byTheBook("kubectl wait", "OLD", t.ippool, "2h", "1m")

		By("undoing it")
		t.patch(t.ippoolObject(), `{"spec":{"redirectTo":null}}`)
		Eventually(stored(t, t.ippoolObject())).ShouldNot(HaveField("Status.Conditions", ContainElement(HaveField("Type", drained))))
		Expect(t.allocate("back", viaIPPool)).To(HavePrefix("10.0.0."))
		t.patch(t.claimObject("new"), `{"spec":{"poolRef":{"apiGroup":"cluster.x-k8s.io","kind":"IPPool","name":%q}}}`, t.ippool)
		Expect(t.awaitIP("new")).To(Equal("10.1.0.10"))
	})

	It("is refused if it leads to itself, in a loop, too far or to the other IP family", func() {
		s := wrappedSite(namespaced)
		s.wrapBeside("v6", "fd00::10-fd00::99", 64)
		Expect(s.redirectTo(s.ippool)).To(MatchError(mention("spec.redirectTo")))
		Expect(s.redirectTo(" V6")).To(MatchError(mention("spec.redirectTo", "lower case and without spaces")))
		Expect(s.redirectTo("v6")).To(MatchError(mention("spec.redirectTo", "IPv4", "IPv6", "same family")))

		chain := []site{s}
		for i := 1; i <= 5; i++ {
			chain = append(chain, s.wrapBeside(fmt.Sprint("hop-", i), fmt.Sprintf("10.%d.0.10", i), 24))
		}
		for i := range 4 {
			Expect(chain[i].redirectTo(chain[i+1].ippool)).To(Succeed())
		}
		Expect(chain[2].redirectTo(s.ippool)).To(MatchError(mention("loop: hop-2 -> pool -> hop-1 -> hop-2", "Remove spec.redirectTo")))
		chain[3].expect(drained, isTrue(ippoolv1.DrainedReason))
		Expect(s.allocate("far", viaIPPool)).To(Equal("10.4.0.10"))

		By("making the chain longer at its far end")
		Expect(chain[4].redirectTo("hop-5")).To(Succeed())
		s.expect(drained, isFalse(ippoolv1.InvalidRedirectReason, "at most 4 times", "Set spec.redirectTo of pool to the last IPPool"))
		Expect(s.Create(ctx, s.newClaim("too-far", viaIPPool))).To(MatchError(mention("at most 4 times")))
		Expect(s.redirectTo("hop-5")).To(Succeed())
		s.expect(drained, isTrue(ippoolv1.DrainedReason))
		Expect(s.allocate("near", viaIPPool)).To(Equal("10.5.0.10"))
	})

	It("warns of a target that is missing, and refuses new claims until that comes", func() {
		s := wrappedSite(namespaced)
		Expect(s.warningsOf(func(s site) { Expect(s.redirectTo("next")).To(Succeed()) })).To(ContainElement(mention("spec.redirectTo", "does not exist")))
		s.expect(drained, isFalse(ippoolv1.RedirectTargetNotFoundReason, "Create it"))
		Expect(s.Create(ctx, s.newClaim("node", viaIPPool))).To(MatchError(mention("IPPool next, which does not exist")))

		s.wrapBeside("next", "10.1.0.10", 24)
		s.expect(drained, isTrue(ippoolv1.DrainedReason))
		Expect(s.allocate("node", viaIPPool)).To(Equal("10.1.0.10"))
	})
})
