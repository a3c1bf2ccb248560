package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("A pause", func() {
	DescribeTable("stops the pool, and a waiting claim is served when it ends", func(reason string, set func(site, bool)) {
		s := emptySite(namespaced)
		s.createPool()
		s.createCluster()
		ippool := s.ippoolObject()
		ippool.Spec.ClusterName = s.clusterObject().Name
		Expect(s.Create(ctx, ippool)).To(Succeed())
		s.allocate("first", viaIPPool)

		set(s, true)
		s.expect(paused, isTrue(reason))
		Expect(get(s, s.poolObject())).To(bePaused())
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		s.awaitProvider()
		s.request("second", viaIPPool)
		Eventually(stored(s, ippool)).Should(HaveField("Status.Claims.Pending", HaveValue(BeEquivalentTo(1))))
		s.expectNotServing()

		set(s, false)
		s.expect(paused, isFalse(ippoolv1.NotPausedReason))
		Expect(s.awaitIP("second")).To(Equal("10.0.0.11"))
	},
		Entry("by spec.paused", ippoolv1.PausedBySpecReason, func(s site, on bool) { s.setPaused(s.ippoolObject(), on) }),
		Entry("by the IPPool's annotation", ippoolv1.PausedBySpecReason, func(s site, on bool) { s.setPausedAnnotation(s.ippoolObject(), on) }),
		Entry("by the Cluster's spec.paused", ippoolv1.PausedByClusterReason, func(s site, on bool) { s.setPaused(s.clusterObject(), on) }),
		Entry("by the Cluster's annotation", ippoolv1.PausedByClusterReason, func(s site, on bool) { s.setPausedAnnotation(s.clusterObject(), on) }),
		Entry("by someone else, on the concrete pool", ippoolv1.PausedExternallyReason, func(s site, on bool) { s.setPausedAnnotation(s.poolObject(), on) }),
	)

	It("of one Cluster by hand does not reach a pool that the Cluster merely uses", func() {
		s := clusterSite(namespaced)
		s.allocate("node", ownedByCluster, withClusterName)
		s.setPaused(s.clusterObject(), true)
		Consistently(stored(s, s.poolObject())).ShouldNot(bePaused())
		s.expectServing()
	})

	DescribeTable("that someone else asked for outlasts ours", func(theirsFirst bool) {
		s := wrappedSite(namespaced)
		if theirsFirst {
			s.setPausedAnnotation(s.poolObject(), true)
		}
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.setPausedAnnotation(s.poolObject(), true)

		s.setPaused(s.ippoolObject(), false)
		s.expect(paused, isTrue(ippoolv1.PausedExternallyReason, "kubectl annotate"))
		s.remove(s.ippoolObject())
		Expect(get(s, s.poolObject())).To(bePaused())
	}, Entry("if it came first", true), Entry("if it came second", false))

	It("is put back while spec.paused asks for it", func() {
		s := wrappedSite(namespaced)
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.overrideHold()
		Eventually(stored(s, s.poolObject())).Should(bePaused())
	})

	It("ends although a claim was deleted during it", func() {
		s := clusterSite(namespaced)
		s.allocateMany("node", 2)
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		Expect(s.Delete(ctx, s.claimObject("node-1"))).To(Succeed())

		s.setPaused(s.ippoolObject(), false)
		s.expectGone(s.claimObject("node-1"))
		s.expectLive(must(s.allocations()))
	})
})

var _ = Describe("A pause during which the only Cluster is deleted, while no manager runs,", Serial, func() {
	deleteUnseen := func(s site) {
		GinkgoHelper()
		needsControllerManager()
		s.allocate("node", ownedByCluster)
		s.setPaused(s.ippoolObject(), true)
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention(`"held":true`, "prod"))))
		s.awaitProvider()
		restart := withoutManager(running.Source)
		s.remove(s.clusterObject())
		Eventually(stored(s, s.claimObject("node"))).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		restart()
	}

	It("ends when it is unset, and the pool serves and releases", func() {
		s := clusterSite(namespaced)
		vip := s.allocate("vip")
		deleteUnseen(s)
		s.setPaused(s.ippoolObject(), false)
		s.expectGone(s.claimObject("node"))
		s.expectLive(lab.Allocations{"vip": vip})
	})

	It("ends with a stamped pool, whose slice is freed", Label("class"), func() {
		f := bareFleet()
		s := f.launch("prod")
		Eventually(f.listed).ShouldNot(BeEmpty())
		deleteUnseen(s)
		s.expectGone(s.claimObject("node"))
		s.expectEmpty()
		Eventually(f.listed).Should(BeEmpty())
	})
})

func (s site) setPausedAnnotation(obj client.Object, on bool) {
	GinkgoHelper()
	if on {
		s.annotate(obj, clusterv1.PausedAnnotation, "")
	} else {
		s.removePause(obj)
	}
}
