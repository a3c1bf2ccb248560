package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("The runbook's manual recovery", Label("move"), func() {
	It("brings over an IP that stayed behind, by copying its claim and its address", func() {
		s, before := busySite(namespaced)
		t := s.moving().at(1, http.MethodPatch, "clusters", func() bool { before["late"] = s.allocateUnlisted("late"); return true }).
			eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "missing: "+before["late"]))

		s.shell(strings.NewReplacer("CLAIM", "late", "ADDRESS", "late").Replace(s.runbook("patch --local")), "")
		t.shell(t.runbook(`"paused":false`), "")
		t.expectLive(before)
	})

	It("removes the copies of a move that was called off, and the next move is whole", func() {
		needsControllerManager()
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		s.shell(s.runbook(`"paused":false`), "")
		s.expectLive(before)

		t.shell(t.runbook("delete namespace"), "")
		Eventually(stored(t, t.clusterObject())).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		Expect(get(t, t.poolObject())).To(bePaused())
		Eventually(t.addresses).Should(HaveEach(HaveField("DeletionTimestamp", Not(BeNil()))))
		// The command reports the objects that go while it runs.
		t.shell(t.runbook("api-resources")+"true", "")
		t.expectGone(t.namespaceObject())

		s.moving().eagerly().complete().expectLive(before)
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

		s.shell(s.runbook("delete-for-move"), "")
		Expect(s.addresses()).To(HaveLen(len(before) - 1))
		s.rollBack()
		s.expect(paused, And(isTrue(ippoolv1.MoveInterruptedReason), HaveField("Message", Not(mention("paused-")))))
		s.moving().eagerly().complete().expectLive(before)
	})

	It("keeps check from passing a target whose copies are half deleted, and release --force changes no IP there", Label("plugin"), func() {
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		s.rollBack()
		s.expectLive(before)
		t.awaitProvider()
		Expect(t.Delete(ctx, t.claimObject("named"))).To(Succeed())
		Expect(s.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(3, "DeletedOnTarget", "named", "Removing the copies"))

		Expect(t.kubectl("release")).To(exitWith(3, "add --force"))
		Expect(t.kubectl("release", "--force")).To(exitWith(0))
		Expect(t.allocations()).To(Equal(before))
	})

})
