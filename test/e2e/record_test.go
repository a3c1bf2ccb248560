package e2e

import (
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	formats "github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// recordedSite returns a site whose claim "node" has 10.0.0.11 and remembers it, with 10.0.0.10 free.
func recordedSite(kind string) (site, lab.Allocations) {
	GinkgoHelper()
	s := clusterSite(kind)
	before := s.fill(func() { s.allocate("node", ownedByCluster) })
	Eventually(stored(s, s.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention(`"ranges":"10.0.0.11"`))))
	return s, before
}

var _ = Describe("A claim whose IPAddress is deleted", Label("guard"), func() {
	DescribeTable("gets the same IP again", func(kind string) {
		s, before := recordedSite(kind)
		s.loseAddress("node")
		Eventually(s.allocations).Should(HaveKeyWithValue("node", Not(BeEmpty())))
		s.expectLive(before)
	},
		Entry("from a namespaced pool", mainJob, namespaced),
		Entry("from a cluster-scoped pool, whose provider does not notice", Serial, global),
	)

	It("gets the same IP again in the middle of a burst", Serial, func() {
		s := emptySite(namespaced)
		s.createPoolOf("10.0.0.10-10.0.0.249", 24)
		s.wrap()
		var burst sync.WaitGroup
		for i := range 220 {
			burst.Go(func() {
				defer GinkgoRecover()
				s.request(fmt.Sprint("node-", i), viaIPPool)
			})
		}
		burst.Wait()

		By("losing the address that was made last, whose claim is the least likely to have its record")
		w := s.listAndWatch(&ipamv1.IPAddressList{})
		defer w.Stop()
		var made watch.Event
		Eventually(w.ResultChan()).WithPolling(time.Millisecond).Should(Receive(&made, HaveField("Type", watch.Added)))
		lost := made.Object.(*ipamv1.IPAddress)
		s.loseAddress(lost.Name)

		Eventually(s.allocations).WithTimeout(3 * time.Minute).Should(HaveEach(Not(BeEmpty())))
		Expect(s.allocations()).To(HaveKeyWithValue(lost.Name, lost.Spec.Address))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("gets the same IP again although no manager leads, and so none has written its record", Serial, func() {
		s := clusterSite(namespaced)
		withoutLeader()
		before := s.fill(func() { s.allocate("node") })
		s.awaitProvider()
		Expect(get(s, s.claimObject("node"))).NotTo(haveAnnotation(ippoolv1.RecordAnnotation))

		s.loseAddress("node")

		Eventually(s.allocations).Should(HaveKeyWithValue("node", Not(BeEmpty())))
		Expect(s.allocations()).To(Equal(before))
	})

	It("keeps its IP from other claims, and delays none of them", func() {
		s := clusterSite(namespaced)
		ip := s.allocate("node", withClusterName)
		s.awaitRecord("node")
		By("pausing its Cluster, so that the provider leaves it alone")
		s.setPaused(s.clusterObject(), true)
		s.awaitProvider()
		s.loseAddress("node")
		By("finding it on the list for replicas whose caches lack the record")
		admitted := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.ManagerNamespace, Name: formats.AdmittedLease}}
		Expect(formats.AdmittedIn(get(s, admitted))).To(ContainElement(And(HaveField("Claim.UID", get(s, s.claimObject("node")).UID), HaveField("Lost", true))))
		s.awaitProvider()

		Expect(s.allocate("other")).To(Equal("10.0.0.11"))
		s.setPaused(s.clusterObject(), false)
		Eventually(s.allocations).Should(HaveKeyWithValue("node", ip))
	})

	It("still remembers its IP after kubectl replace, which a renamed clone ignores", func() {
		s, before := recordedSite(namespaced)
		clone := s.export(claimKind)[0]
		Expect(s.kubectlFile("replace", s.newClaim("node"))).To(mention("record of its IP was kept"))
		s.loseAddress("node")
		Eventually(s.allocations).Should(Equal(before))

		clone.SetName("clone")
		Expect(s.Create(ctx, &clone)).To(Succeed())
		Expect(s.awaitIP("clone")).To(Equal("10.0.0.10"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("waits if its provider picks another IP and cannot be steered, until the operator accepts one", func() {
		s, _ := recordedSite(lazy)
		s.loseAddress("node")
		s.annotate(s.claimObject("node"), "example.com/touch", "1")
		s.expect(ready, isFalse(ippoolv1.AddressMissingReason, "node", "10.0.0.11"))
		Consistently(s.allocations, "1s").Should(HaveKeyWithValue("node", ""))

		s.follow(ready, "let the claim have another")
		Eventually(s.allocations).Should(HaveKeyWithValue("node", "10.0.0.10"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("gets its old IP from an override, or another if the old one has been excluded", func() {
		s := clusterSite(namespaced)
		before := s.fill(func() { s.allocateMany("node", 2) })
		s.setPaused(s.ippoolObject(), true)
		Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		s.awaitProvider()
		s.loseAddress("node-1")
		s.loseAddress("node-2")
		s.awaitProvider()
		s.patch(s.poolObject(), `{"spec":{"excludedAddresses":[%q]}}`, before["node-2"])
		s.setPaused(s.ippoolObject(), false)
		s.expect(paused, isTrue(ippoolv1.MoveInterruptedReason))

		s.follow(paused, "Only if no move has taken place")
		before["node-2"] = "10.0.0.10"
		Eventually(s.allocations).Should(Equal(before))
		s.expectLive(before)
		Eventually(s.events).Should(ContainElement(ippoolv1.AddressChangedReason))
	})

	It("while no manager runs is reported, and can be put back or accepted", Serial, func() {
		s := clusterSite(namespaced)
		s.allocateMany("gap", 2)
		before := s.fill(func() { s.allocate("restored"); s.allocate("then-accepted") })
		for _, gap := range []string{"gap-1", "gap-2"} {
			s.remove(s.claimObject(gap))
			delete(before, gap)
		}
		s.awaitRecord("then-accepted")
		s.awaitProvider()
		restart := withoutManager(running.Source)
		for claim := range before {
			s.loseAddress(claim)
		}
		Eventually(s.allocations).Should(HaveEach(Not(BeEmpty())))
		changed := must(s.allocations())
		restart()

		s.expect(ready, isFalse(ippoolv1.AddressChangedReason, "claim restored had "+before["restored"]+" and has "+changed["restored"]))
		Expect(s.kubectl("check")).To(exitWith(3, ippoolv1.AddressChangedReason))
		By("copying the address as it is")
		t := s.moving().eagerly().complete()
		Expect(t.allocations()).To(Equal(changed))

		t.expect(paused, isFalse(ippoolv1.NotPausedReason))
		t.expect(ready, isFalse(ippoolv1.AddressChangedReason, "go back to "+before["restored"]))
		t.awaitProvider()
		t.follow(ready, "go back to")
		changed["restored"] = before["restored"]
		Eventually(t.allocations).Should(Equal(changed))
		t.expect(ready, isFalse(ippoolv1.AddressChangedReason, "accept "+changed["then-accepted"]))
		t.follow(ready, "accept "+changed["then-accepted"])
		t.expectLive(changed)
	})
})

var _ = DescribeTable("Claims that moved without their pool keep their IPs when the pool is created on the target", Label("guard", "move"), func(annotations string) {
	s, before := busySite(namespaced)
	owner := s.inert("network")
	Expect(s.Create(ctx, owner)).To(Succeed())
	s.patch(s.poolObject(), `{"metadata":{"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":"network","uid":%q}]}}`, owner.GetAPIVersion(), owner.GetKind(), owner.GetUID())
	s.expect(movable, isFalse(ippoolv1.OwnerStaysBehindReason))
	s.annotate(s.ippoolObject(), ippoolv1.AllowMoveAnnotation, "true")
	t := s.moving().eagerly().complete()
	t.expect(ready, isFalse(ippoolv1.PoolNotFoundReason))

	Expect(t.ApplyYAML(ctx, t.namespace, fmt.Appendf(nil,
		"apiVersion: %s/v1alpha2\nkind: %s\nmetadata: {name: %s, labels: {%s: %s}, annotations: {%s}}\nspec: {addresses: [10.0.0.10-10.0.0.99], prefix: 24}",
		ipamGroup, namespaced, t.pool.Name, ippoolv1.NetworkLabel, t.namespace, annotations))).To(Succeed())
	// A pool that is created unpaused may serve some or all of the claims before the manager holds it.
	Eventually(stored(t, t.poolObject())).Should(haveAnnotation(ippoolv1.MarkerAnnotation))
	if annotations != "" {
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "gets the same IP again"))
	}
	t.removePause(t.poolObject())

	Eventually(t.allocations).Should(HaveEach(Not(BeEmpty())))
	t.expectLive(before)
	s.expectNotServing()
},
	Entry("paused, as the condition says", clusterv1.PausedAnnotation+": "+ippoolv1.ManagedValue),
	Entry("from its plain manifest", ""),
)

var _ = DescribeTable("An IPAddress that a provider's lagging cache makes from a deleted pool is refused", Label("guard"), func(poolName func(site) string) {
	s := clusterSite(namespaced)
	s.setPaused(s.clusterObject(), true)
	s.awaitProvider()
	s.pool.Name = poolName(s)
	s.request("node", withClusterName)
	address := s.addressObject("node")
	address.Spec = ipamv1.IPAddressSpec{ClaimRef: ipamv1.IPAddressClaimReference{Name: "node"}, PoolRef: s.pool, Address: "10.0.0.50", Prefix: new(int32(24))}
	address.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: ipamv1.GroupVersion.String(), Kind: "IPAddressClaim", Name: "node", UID: get(s, s.claimObject("node")).UID},
		{APIVersion: ipamGroup + "/v1alpha2", Kind: s.pool.Kind, Name: s.pool.Name, UID: "of-the-deleted-pool"},
	}
	Expect(s.Create(ctx, address)).To(MatchError(ContainSubstring("that this address is from no longer exists")))
},
	Entry("while no pool has that name", func(site) string { return "deleted" }),
	Entry("once a new pool has that name", func(s site) string { return s.pool.Name }),
)
