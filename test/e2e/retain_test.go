package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("An IP outlives its Cluster or its claim", Label("vip", "class"), func() {
	rebuild := func(f fleet) {
		GinkgoHelper()
		f.awaitBuilt("prod")
		f.remove(f.cluster("prod"))
		f.add("dev")
		f.expectCluster("dev", isTrue(ippoolv1.ReadyReason))
		f.add("prod")
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
	}

	It("in a claim from Git that has the name which a template would give", func() {
		needsControllerManager()
		f := vipFleet(vipRange)
		f.patch(f.apiTemplate(), `{"spec":{"metadata":{"labels":{"dns":"{{ .cluster.name }}"}}}}`)
		f.allocate("prod-api", pinnedTo("127.1.0.50"))
		f.add("prod")
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.50"))
		rebuild(f)
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.50"))
		Expect(get(f.site, f.claimObject("dev-api")).Labels).To(HaveKeyWithValue("dns", "dev"))
		f.awaitBuilt("prod")
		f.addMachine()
		Expect(f.Delete(ctx, f.claimObject("prod-api"))).To(MatchError(mention("has Machines")))
	})

	It("in a stamped pool, once its template retains, and that moves without the Cluster", Label("move"), func() {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("prod")
		f.patch(f.template("nodes"), `{"spec":{"reclaimPolicy":"Retain"}}`)
		for _, obj := range []client.Object{s.poolObject(), s.ippoolObject()} {
			Eventually(stored(s, obj)).Should(HaveField("GetOwnerReferences()", BeEmpty()))
		}
		rebuild(f)
		Expect(s.slice()).To(ConsistOf("10.0.0.2-10.0.0.9"))
		Expect(s.allocate("node", viaTemplate("prod"))).To(Equal("10.0.0.2"))

		f.awaitBuilt("dev")
		f.remove(f.cluster("dev"))
		f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
		s.moving().complete()
		t := f.on(target)
		left := t.stamped("dev-nodes")
		left.expect(paused, isFalse(ippoolv1.NotPausedReason))
		t.freeRetained()
		t.expectGone(left.poolObject())
		Eventually(stored(t.site, t.template("nodes"))).Should(HaveField("Status.Addresses.Used", HaveValue(BeEquivalentTo(8))))
	})

	It("in a preallocation, which no other claim gets, and which a move keeps", Label("move"), func() {
		s := clusterSite(namespaced)
		s.patch(s.ippoolObject(), `{"spec":{"preAllocations":[{"claimName":"host-1-0","address":"10.0.0.10"},{"claimName":"host-2-0","address":" 10.0.0.50"}]}}`)
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(88))))
		Expect(s.allocate("other")).To(Equal("10.0.0.11"))
		Expect(s.kubectl("who", "10.0.0.50")).To(exitWith(0, "preallocated", "host-2-0"))
		s.request("pinned", pinnedTo("10.0.0.50"))
		s.expect(ready, HaveField("Message", mention("preallocated to claim host-2-0")))
		s.remove(s.claimObject("pinned"))
		for range 2 {
			Expect(s.allocate("host-2-0", ownedByCluster)).To(Equal("10.0.0.50"))
			s.remove(s.claimObject("host-2-0"))
		}

		t := s.moving().eagerly().complete()
		t.expect(paused, isFalse(ippoolv1.NotPausedReason))
		Expect(t.allocate("later")).To(Equal("10.0.0.12"))
		Expect(t.allocate("host-1-0")).To(Equal("10.0.0.10"))
	})
})
