package e2e

import (
	"fmt"
	"slices"
	"sync"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("Carving", Label("class"), func() {
	It("gives 50 Clusters disjoint slices although the manager is killed halfway", Serial, func() {
		f := bareFleet()
		restart := withoutManager(running.Source)
		for i := range 50 {
			f.add(fmt.Sprint("c", i))
		}
		restart()
		Eventually(f.slices).WithPolling(0).Should(WithTransform(func(m map[string]iprange.Set) int { return len(m) }, BeNumerically(">=", 20)))
		Expect(running.Source.KillManager()).To(Succeed())
		Expect(len(must(f.slices()))).To(BeNumerically("<", 50), "the kill came too late to show anything")
		restart()

		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.Clusters.Served", HaveValue(BeEquivalentTo(50))))
		Eventually(f.listed).Should(Equal("10.0.0.2-10.0.1.145"))
		f.expectDisjoint(50)
	})

	It("goes around the other pools and gateways on its network, and around no others", func() {
		f := bareFleet()
		f.createPoolOf("10.0.0.2-10.0.0.20", 16, "example.com/hold")
		Expect(f.Delete(ctx, f.poolObject())).To(Succeed())
		emptySite(namespaced).createPoolOf("10.0.0.0/24", 16)
		Expect(f.Create(ctx, f.newTemplate("storage", withSpec(`{"prefix":16,"gateway":"10.0.0.22"}`)))).To(Succeed())
		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.Addresses.Used", HaveValue(BeEquivalentTo(20))))
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, " Nodes,\n storage , nodes, ")

		Expect(f.launch("prod").slice()).To(ConsistOf("10.0.0.23-10.0.0.30"))
		Eventually(f.stamped("prod-storage").slice).Should(ConsistOf("10.0.0.31-10.0.0.38"))
	})

	It("reports an exhausted range, and heals when a range is appended or a Cluster is deleted", func() {
		needsControllerManager()
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.From = []string{"10.0.1.1 - 10.0.1.10"} })
		first := f.launch("first")
		f.add("second")
		f.expectCluster("second", isFalse(ippoolv1.ExhaustedReason, "IPPoolTemplate nodes", "Append a range"))
		f.expectTemplate(ready, isFalse(ippoolv1.ExhaustedReason))
		Expect(f.Create(ctx, f.newClaim("early", viaTemplate("second")))).To(MatchError(mention("no IPPool second-nodes yet", "IPPoolsReady")))

		f.patch(f.template("nodes"), `{"spec":{"carve":{"from":["10.0.1.1-10.0.1.10","10.0.2.0/29"]}}}`)
		Eventually(f.stamped("second-nodes").slice).Should(ConsistOf("10.0.2.0-10.0.2.7"))
		f.add("third")
		f.expectCluster("third", isFalse(ippoolv1.ExhaustedReason))

		f.remove(f.cluster("first"))
		first.expectEmpty()
		Eventually(f.stamped("third-nodes").slice).Should(ConsistOf("10.0.1.1-10.0.1.8"))
		f.expectTemplate(ready, isTrue(ippoolv1.ReadyReason))
	})

	DescribeTable("gives a working pool to a Cluster that is deleted and at once created again, with a claim that names", Serial, func(names claimOption) {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("prod")
		By("keeping the old pool until the new Cluster's claim is there, as a busy garbage collector does")
		resume := must(running.Source.StallGarbageCollector())
		DeferCleanup(resume)
		f.remove(f.cluster("prod"))
		f.add("prod")
		s.request("node", names, withClusterName)
		Eventually(stored(s, s.claimObject("node"))).Should(HaveField("Finalizers", Not(BeEmpty())))
		s.awaitProvider()
		Expect(resume()).To(Succeed())

		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		ip := s.awaitIP("node")
		Expect(get(s, s.poolObject()).GetOwnerReferences()).To(ConsistOf(HaveField("UID", get(s, f.cluster("prod")).UID)))
		slice := must(s.slice())
		Expect(slice).To(ConsistOf(HavePrefix(ip + "-")))
		Eventually(f.listed).Should(Equal(slice[0]))
	},
		Entry("the concrete pool", func(site, *ipamv1.IPAddressClaim) {}),
		Entry("the template", viaTemplate("prod")),
	)

	It("lets such a Cluster take over the old pool if an address keeps that alive", func() {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("prod")
		s.allocate("leftover")
		f.remove(f.cluster("prod"))
		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.NameConflictReason))
		s.request("node", withClusterName)

		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(s.awaitIP("node")).To(Equal("10.0.0.3"))
		Eventually(f.listed).Should(Equal("10.0.0.2-10.0.0.9"))
	})

	It("gives such a Cluster a new pool if it asks for another gateway", func() {
		needsControllerManager()
		f := bareFleet(withVariable("gateway", "/spec/gateway"))
		s := f.launch("prod")
		s.createOrphan("straggler", "10.0.0.9")
		s.awaitProvider()
		f.remove(f.cluster("prod"))
		again := f.cluster("prod")
		again.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: "gateway"}}
		again.Spec.Topology.Variables[0].Value.Raw = []byte(`"10.0.3.254"`)
		Expect(f.Create(ctx, again)).To(Succeed())
		s.expectGone(s.ippoolObject())
		s.request("node", withClusterName)
		f.expectCluster("prod", isFalse(ippoolv1.NameConflictReason))
		Consistently(s.allocations, "1s").Should(HaveKeyWithValue("node", ""))

		s.remove(s.addressObject("straggler"))
		s.awaitIP("node")
		Expect(get(s, s.addressObject("node")).Spec.Gateway).To(Equal("10.0.3.254"))
	})

	It("keeps a slice taken while a leftover claim keeps its pool alive", func() {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("old")
		s.allocate("leftover")
		f.remove(f.cluster("old"))
		f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.PoolOutlivesClusterReason, "10.0.0.2-10.0.0.9", "old-nodes", "has claims"))
		Expect(f.launch("new").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))
		f.add("old")
		f.expectCluster("old", isFalse(ippoolv1.NameConflictReason, "a deleted Cluster of this name"))

		s.remove(s.claimObject("leftover"))
		f.expectCluster("old", isTrue(ippoolv1.ReadyReason))
		f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
	})
})

// expectDisjoint waits for the namespace's pools, and checks that each has eight addresses of its own.
func (f fleet) expectDisjoint(count int) {
	GinkgoHelper()
	Eventually(f.slices).Should(HaveLen(count))
	var all iprange.Set
	for _, slice := range must(f.slices()) {
		Expect(slice.Count()).To(BeEquivalentTo(8))
		all = all.Union(slice)
	}
	Expect(all.Count()).To(BeEquivalentTo(count*8), "some slices overlap")
}

var _ = Describe("Two managers that both carve give disjoint slices", Label("class"), Serial, func() {
	It("when a leader that had stalled comes back", func() {
		withoutManager(running.Source)
		// The deadline is how long the old leader goes on after it has come back.
		replicas := must(running.Source.StartReplicas(ctx, 2, shortLease...))
		DeferCleanup(replicas.Stop)
		Eventually(replicas.Leader).WithArguments(ctx).ShouldNot(BeNil())
		f := bareFleet()
		f.launch("first")
		stalled := must(replicas.Leader(ctx))
		others := &lab.Replicas{All: slices.DeleteFunc(slices.Clone(replicas.All), func(r *lab.Replica) bool { return r == stalled })}

		Expect(syscall.Kill(stalled.PID(), syscall.SIGSTOP)).To(Succeed())
		Eventually(others.Leader).WithArguments(ctx).ShouldNot(BeNil())
		Expect(syscall.Kill(stalled.PID(), syscall.SIGCONT)).To(Succeed())
		var created sync.WaitGroup
		for i := range 10 {
			created.Go(func() { defer GinkgoRecover(); f.add(fmt.Sprint("c", i)) })
		}
		created.Wait()

		f.expectDisjoint(11)
		stalled.Abandon()
	})

	It("from two templates of one network, although one does not see the other's pools", func() {
		var gate sync.RWMutex
		flag, stop, err := running.Source.LagWatches(&gate, "inclusterippools", "ippooltemplates")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		blue := bareFleet()
		green := emptyFleet()
		Expect(green.Create(ctx, green.newTemplate("nodes", func(t *ippoolv1.IPPoolTemplate) { t.Spec.Metadata.Labels[ippoolv1.NetworkLabel] = blue.namespace }))).To(Succeed())
		green.createClass("nodes")
		withoutManager(running.Source)("--namespace=" + blue.namespace)
		DeferCleanup(must(running.Source.StartAside(ctx, flag, "--namespace="+green.namespace)).Kill)
		green.launch("first")

		gate.Lock()
		DeferCleanup(gate.Unlock)
		Expect(blue.launch("prod").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))
		green.add("prod")
		Eventually(green.slices).Should(HaveKey("prod-nodes"))
		Expect(green.stamped("prod-nodes").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))
	})
})
