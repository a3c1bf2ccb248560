package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// sticksOn runs clusterctl until it has failed to write an object of a kind, and kills it there.
func (s site) sticksOn(kind string) {
	GinkgoHelper()
	s.awaitMovable()
	output, err := runClusterctl(lab.Move{Namespace: s.namespace, From: source, To: target, OnLine: func(line string) bool {
		return !strings.Contains(line, "error updating") || strings.Contains(line, "has been modified")
	}})
	Expect(err).To(MatchError(lab.ErrKilled), output)
	Expect(output).To(MatchRegexp(`error updating .*Kind=%s\b`, kind))
}

var _ = Describe("A target whose namespace is in use", Label("move", "plugin", "retire"), func() {
	DescribeTable("is refused, and serves again after a plain clusterctl has stuck, if it has its own", func(kind string, rename func(*site)) {
		s, before := busySite(namespaced)
		t := s.on(target)
		rename(&t)
		t.createPoolOf("10.7.0.10-10.7.0.99", 24)
		t.wrap()
		own := t.fill(func() { t.allocate("own") })
		s.awaitMovable()
		Expect(s.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(3, "NameClash"))
		Expect(s.moveByPlugin("--yes")).To(exitWith(3, "NameClash", "Nothing was changed"))

		s.sticksOn(kind)

		Expect(s.moveByPlugin("--yes")).To(exitWith(3, "cannot be finished", "Abort the move"))
		Expect(s.recoverMove("--abort", "--yes")).To(exitWith(0, "is on the source"))
		s.expectLive(before)
		t.expectLive(own)
		t.expectGone(t.clusterObject())
	},
		Entry("pool of the same name", namespaced, func(*site) {}),
		Entry("IPPool of the same name", ippoolv1.IPPoolKind, func(t *site) { t.pool.Name = "own" }),
	)

	It("is refused if GitOps has made a claim there, and recover finishes the move on which a plain clusterctl has stuck", func() {
		s, before := busySite(namespaced)
		t := s.on(target)
		t.createPool()
		t.wrap()
		Expect(t.allocate("vip-1")).NotTo(Equal(before["vip-1"]))
		s.awaitMovable()
		Expect(s.moveByPlugin("--yes")).To(exitWith(3, "AddressClash", "Nothing was changed"))

		s.sticksOn("IPAddress")

		Expect(s.moveByPlugin("--yes")).To(exitWith(3, "its own IPAddress vip-1"))
		Expect(s.recoverMove("--finish", "--yes")).To(exitWith(0, "remove IPAddress vip-1 on the target"))
		Expect(s.moveByPlugin("--yes")).To(exitWith(0))
		t.expectLive(before)
		s.expectEmpty()
	})
})

var _ = Describe("A pool without an IPPool, beside one that has one", Label("move", "retire"), func() {
	DescribeTable("blocks the move before anything is copied, until it is wrapped", func(kind string, options ...claimOption) {
		s, _ := busySite(namespaced)
		bare := s
		bare.pool.Kind, bare.pool.Name = kind, s.namespace+"-bare"
		bare.ippool = bare.pool.Name
		bare.createPoolOf("10.1.0.10-10.1.0.99", 24)
		before := bare.fill(func() { bare.allocate("loose", options...) })
		s.expect(movable, isFalse(ippoolv1.UnwrappedPoolReason, bare.pool.Name))

		m := s.moving().killedAt(3, http.MethodGet, "ippools/"+s.ippool)
		m.unprepared = true
		Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, 0).Should(Succeed())
		output, err := m.run()
		Expect(err).To(MatchError(lab.ErrKilled), output)
		Expect(output).To(mention("blocks this move"))
		Expect(s.on(target).has(s.namespaceObject())).To(BeFalse())

		Expect(s.recoverMove("--abort", "--yes")).To(exitWith(0))
		s.follow(movable, "Wrap the namespace's pools with")
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		bare.expect(ready, isTrue(ippoolv1.ReadyReason))
		s.moving().complete().expectLive(before)
		bare.on(target).expectLive(before)
		Expect(bare.serves()).To(BeFalse())
	},
		Entry("if it has a claim without an owner", namespaced),
		Entry("if it is cluster-scoped", Serial, global, claimOption(ownedByCluster), claimOption(withClusterName)),
	)
})
