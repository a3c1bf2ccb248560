package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("A move that has gone wrong", Label("move"), func() {
	It("brings over an IP that stayed behind, by copying its claim and its address", func() {
		s, before := busySite(namespaced)
		t := s.moving().at(1, http.MethodPatch, "clusters", func() bool { before["late"] = s.allocateUnlisted("late"); return true }).
			eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "missing: "+before["late"]))

		s.shell(strings.NewReplacer("CLAIM", "late", "ADDRESS", "late").Replace(s.runbook("patch --local")), "")
		s.finishByRecover().expectLive(before)
	})

	It("finishes the deletion in which clusterctl was killed", func() {
		s, before := busySite(namespaced)
		m, deleted := s.moving().eagerly(), false
		m.hooks = append(m.hooks, func(req lab.Request) bool {
			proceed := !deleted
			deleted = req.Is(http.MethodDelete, "ipaddresses")
			return proceed
		})
		m.interrupt()
		Expect(s.addresses()).To(ContainElement(HaveField("DeletionTimestamp", Not(BeNil()))))

		Expect(s.moveByPlugin("--yes")).To(exitWith(0))
		s.on(target).expectLive(before)
		s.expectEmpty()
	})

	DescribeTable("keeps check from passing a target whose copies are half deleted", Label("plugin"), func(mend func(s, t site)) {
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		s.rollBack()
		s.expectLive(before)
		t.awaitProvider()
		Expect(t.Delete(ctx, t.claimObject("named"))).To(Succeed())
		Expect(s.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(3, "DeletedOnTarget", "named", "recover --finish"))

		mend(s, t)
		Expect(t.allocations()).To(Equal(before))
	},
		Entry("and recover finishes the move", func(s, t site) {
			before := must(s.allocations())
			s.finishByRecover()
			t.expectLive(before)
		}),
		Entry("and release --force changes no IP there", func(_, t site) {
			Expect(t.kubectl("release")).To(exitWith(3, "add --force"))
			Expect(t.kubectl("release", "--force")).To(exitWith(0))
		}),
	)
})
