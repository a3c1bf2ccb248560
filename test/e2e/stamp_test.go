package e2e

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// poolsNamedBy returns the pools that a Cluster's stand-in objects of a kind name, one entry for each object.
func (f fleet) poolsNamedBy(kind string, path ...string) func() ([]string, error) {
	return func() ([]string, error) {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion("infrastructure.cluster.x-k8s.io/v1")
		list.SetKind(kind)
		err := f.List(ctx, list, client.InNamespace(f.namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: "prod"})
		var named []string
		for _, item := range list.Items {
			pools, _, _ := unstructured.NestedSlice(item.Object, append(path, "addressesFromPools")...)
			named = append(named, fmt.Sprint(pools))
		}
		return named, err
	}
}

func viaTemplate(cluster string) claimOption {
	return func(_ site, claim *ipamv1.IPAddressClaim) {
		claim.Spec.PoolRef = ipamv1.IPPoolReference{APIGroup: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolTemplateKind, Name: "nodes"}
		claim.Spec.ClusterName = cluster
	}
}

var _ = Describe("A Cluster of a sample class", Label("class"), func() {
	It("gets an IPv4 and an IPv6 pool, which its control plane and its workers name", mainJob, func() {
		f := sampleFleet("dual-stack")
		f.generate("prod", 2)
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))

		Eventually(f.poolsNamedBy("StandInMachineTemplate", "spec", "template", "spec")).Should(And(
			HaveLen(2), HaveEach(mention("kind:IPPool name:prod-nodes]", "kind:IPPool name:prod-nodes-v6]"))))
		Eventually(f.ipsOf("prod-nodes")).Should(Equal([]string{"10.30.1.0", "10.30.1.1"}))
		Eventually(f.ipsOf("prod-nodes-v6")).Should(Equal([]string{"fd00:30::100", "fd00:30::101"}))

		Eventually(f.allEvents).Should(ContainElements(
			HaveField("Note", "Created InClusterIPPool prod-nodes 10.30.1.0-10.30.1.31"),
			HaveField("Note", "Created InClusterIPPool prod-nodes-v6 fd00:30::100-fd00:30::1ff")))

		s := f.stamped("prod-nodes")
		Expect(s.slice()).To(ConsistOf("10.30.1.0-10.30.1.31"))
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		for _, obj := range []client.Object{get(s, s.poolObject()), get(s, s.ippoolObject())} {
			Expect(obj.GetLabels()).To(HaveKeyWithValue("tier", "nodes"))
			Expect(obj.GetOwnerReferences()).To(ConsistOf(HaveField("UID", get(s, f.cluster("prod")).UID)))
		}
		Eventually(stored(s, f.template("nodes"))).Should(And(
			HaveField("OwnerReferences", ConsistOf(HaveField("Name", "dual-stack"))),
			HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(255*256-1-32))),
			HaveField("Status.Clusters", ippoolv1.ClusterCounts{Served: new(int32(1)), Waiting: new(int32(0))}),
		))

		By("making a pool unready, which the availability gate passes on")
		s.annotate(s.ippoolObject(), ippoolv1.LedgerAnnotation, "damaged")
		f.expectCluster("prod", isFalse(ippoolv1.IPPoolNotReadyReason, "prod-nodes", "ledger"))
		Eventually(stored(s, f.cluster("prod"))).Should(haveCondition(clusterv1.ClusterAvailableCondition, HaveField("Message", mention("IPPoolsReady"))))
	})

	It("gets a subnet for each MachineDeployment, through claims that name the templates", func() {
		f := sampleFleet("subnets")
		f.generate("prod", 1)
		Eventually(f.ipsOf("prod-frontend")).Should(Equal([]string{"10.31.0.2"}))
		Eventually(f.ipsOf("prod-backend")).Should(Equal([]string{"10.31.4.2"}))
		Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 2).Should(Succeed())
	})

	It("gives a MachinePool's machines IPs from its own slice", func() {
		f := sampleFleet("machine-pool")
		f.generate("prod", 2)
		Eventually(f.ipsOf("prod-batch")).Should(Equal([]string{"10.32.0.2", "10.32.0.3"}))
		Expect(f.poolsNamedBy("StandInMachinePool", "spec")()).To(ConsistOf(mention("kind:IPPoolTemplate name:batch")))
		f.generate("test", 1)
		Eventually(f.ipsOf("test-batch")).Should(Equal([]string{"10.32.0.18"}))
	})
})

var _ = Describe("Stamping", Label("class"), func() {
	It("waits for the template, and while the Cluster is paused", func() {
		f := emptyFleet()
		f.createClass("nodes; storage")
		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.InvalidTemplatesReason, `"nodes;"`))
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
		f.expectCluster("prod", isFalse(ippoolv1.TemplateNotFoundReason, "IPPoolTemplate nodes", "Create it"))

		f.setPaused(f.cluster("prod"), true)
		f.expectCluster("prod", isFalse(ippoolv1.PausedByClusterReason))
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())
		Consistently(f.slices, "1s").Should(BeEmpty())
		f.setPaused(f.cluster("prod"), false)
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
	})

	It("uses the default of a variable although the class arrives after the Cluster", func() {
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes", func(t *ippoolv1.IPPoolTemplate) {
			t.Spec.Variables = []ippoolv1.TemplateVariable{{Name: "gateway", Path: "/spec/gateway"}}
		}))).To(Succeed())
		f.add("prod")
		f.createClass("nodes")

		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(get(f.site, f.stamped("prod-nodes").inClusterPool()).Spec.Gateway).To(Equal("10.0.0.254"))

		By("giving the next Cluster a value that the provider refuses")
		bad := f.cluster("bad")
		bad.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: "gateway"}}
		bad.Spec.Topology.Variables[0].Value.Raw = []byte(`"10.0.0.1\", \"prefix\": \"8"`)
		Expect(f.Create(ctx, bad)).To(Succeed())
		f.expectCluster("bad", isFalse(ippoolv1.RequestFailedReason, "spec.gateway"))
	})

	It("works for a kind that the manager has never heard of", func() {
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Provider.Kind = lazy })
		s := f.launch("prod")
		Expect(s.allocate("node", viaTemplate("prod"))).To(Equal("10.0.0.2"))
		Expect(f.launch("test").allocate("other", viaTemplate("test"))).To(Equal("10.0.0.10"))
		Expect(f.Create(ctx, f.newClaim("stray", viaTemplate("")))).To(MatchError(mention("the claim has none", "spec.clusterName")))
	})

	It("wraps a pool that has the stamped name, and leaves it unowned and unmodified", func() {
		needsControllerManager()
		f := bareFleet()
		s := f.stamped("prod-nodes")
		s.createPoolOf("10.9.0.1-10.9.0.3", 24)
		f.launch("prod")
		s.expect(upToDate, isTrue(ippoolv1.AdoptedReason))
		Expect(get(s, s.ippoolObject()).Spec.ClusterName).To(BeEmpty())

		f.remove(f.cluster("prod"))
		s.expectGone(s.ippoolObject())
		pool := get(s, s.inClusterPool())
		Expect(pool).To(And(HaveField("Generation", int64(1)), HaveField("OwnerReferences", BeEmpty()), HaveField("DeletionTimestamp", BeNil())))
		Expect(marksOn(pool)).To(BeEmpty())
	})

	It("never gives a Cluster the pool of another that arrives at the same name", func() {
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())
		Expect(f.Create(ctx, f.newTemplate("b-nodes"))).To(Succeed())
		f.createClass("nodes, b-nodes")
		s := f.launch("a-b")

		f.add("a")
		f.expectCluster("a", isFalse(ippoolv1.NameConflictReason, "a-b-nodes belongs to Cluster a-b"))
		ofA := func(_ site, claim *ipamv1.IPAddressClaim) { claim.Spec.ClusterName = "a" }
		Expect(f.Create(ctx, s.newClaim("node", viaIPPool, ofA))).To(MatchError(mention("stamped for Cluster a-b")))
		Expect(get(s, s.poolObject()).GetOwnerReferences()).To(ConsistOf(HaveField("Name", "a-b")))
	})

	It("puts a deleted IPPool back, and a deleted pool only when told to", func() {
		f := bareFleet()
		s := f.launch("prod")
		first := get(s, s.ippoolObject())
		Expect(s.Delete(ctx, first)).To(Succeed())
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("UID", Not(Equal(first.UID))))

		s.remove(s.poolObject())
		f.expectCluster("prod", isFalse(ippoolv1.PoolMissingReason, ippoolv1.StampedAnnotation))
		f.annotate(f.cluster("prod"), ippoolv1.StampedAnnotation, "")
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
	})
})

var _ = Describe("A move of a class", Label("class", "move"), func() {
	It("keeps every IP and slice, stamps nothing twice, and leaves the target able to carve", mainJob, func() {
		f := sampleFleet("dual-stack")
		f.generate("prod", 2)
		f.generate("test", 1)
		Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 3).Should(Succeed())
		ips, slices := must(f.allocations()), must(f.slices())
		Expect(ips).To(HaveLen(6))

		t := f.move()

		t.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		t.expectCluster("test", isTrue(ippoolv1.ReadyReason))
		Expect(t.allocations()).To(Equal(ips))
		Expect(t.slices()).To(Equal(slices))
		Expect(f.slices()).To(BeEmpty())
		t.stamped("prod-nodes").expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		t.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
		t.generate("new", 0)
		Eventually(t.stamped("new-nodes").slice).Should(ConsistOf("10.30.1.64-10.30.1.95"))
	})

	It("stamps no second pool on the source when it is killed while deleting", func() {
		f := bareFleet()
		s := f.launch("prod")
		ip := s.allocate("node", viaTemplate("prod"), ownedByCluster)

		// The Cluster and the class's templates are deleted in random order, after all that the Cluster owns.
		m := s.moving().eagerly()
		m.hooks = append(m.hooks, func(req lab.Request) bool {
			next := req.Is(http.MethodPatch, "clusters") || req.Method == http.MethodPatch && strings.Contains(req.Path, "templates/")
			return !next || s.has(s.poolObject())
		})
		m.interrupt()
		s.rollBack()
		f.removePause(f.classObject())

		f.expectCluster("prod", isFalse(ippoolv1.PoolMissingReason, "finish it"))
		Expect(f.slices()).To(BeEmpty())
		t := f.move()
		t.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(t.awaitIP("node")).To(Equal(ip))
	})

	It("that is called off leaves its slices reserved on the target", func() {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("prod")
		s.moving().eagerly().killedAt(1, http.MethodDelete, "ippools").interrupt()
		t, copied := f.on(target), s.on(target)
		copied.expect(paused, isTrue(ippoolv1.ArrivingReason))

		t.discard(t.cluster("prod"))

		copied.expectEmpty()
		t.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, "10.0.0.2-10.0.0.9"))
	})

	It("in another namespace needs allowedNamespaces, and keeps slices reserved on both sides", func() {
		classes := bareFleet()
		leaving, staying := classes.tenant(), classes.tenant()
		leaving.add("prod")
		leaving.expectCluster("prod", isFalse(ippoolv1.NamespaceNotAllowedReason, "allowedNamespaces"))
		classes.patch(classes.template("nodes"), `{"spec":{"allowedNamespaces":{"matchExpressions":[{"key":"banned","operator":"DoesNotExist"}]}}}`)
		leaving.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		ip := leaving.allocate("node", viaTemplate("prod"))
		Expect(staying.launch("prod").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))
		Eventually(classes.listed).Should(Equal("10.0.0.2-10.0.0.17"))

		arrived := leaving.move()

		By("serving the Cluster on the target before its template is there")
		arrived.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(arrived.awaitIP("node")).To(Equal(ip))
		// clusterctl leaves a class that it does not delete paused.
		classes.removePause(classes.classObject())
		classes.move()
		arrived.stamped("prod-nodes").expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		By("carving nothing there while the source goes on for its tenant")
		arrived.add("new")
		arrived.expectCluster("new", isFalse(ippoolv1.ExhaustedReason, "carves the same range"))
		Expect(classes.split("nodes", 8, "--yes")).To(exitWith(0))
		Eventually(arrived.stamped("new-nodes").slice).Should(ConsistOf("10.0.3.248-10.0.3.255"))
		By("keeping the slice that left reserved on the source, until the operator frees it")
		classes.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, "10.0.0.2-10.0.0.9", "IPReservation"))
		Expect(staying.launch("second").slice()).NotTo(ContainElement(HavePrefix("10.0.0.2-")))
		classes.shell("kubectl delete ipreservations -l "+ippoolv1.MovedFromLabel+"="+leaving.namespace, "")
		classes.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
		Expect(staying.launch("third").slice()).To(ConsistOf("10.0.0.2-10.0.0.9"))

		staying.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: staying.namespace}}, `{"metadata":{"labels":{"banned":""}}}`)
		staying.stamped("third-nodes").expect(upToDate, is(metav1.ConditionUnknown, ippoolv1.NamespaceNotAllowedReason))
	})
})

var _ = Describe("A misspelt name", Label("class"), func() {
	It("of a Cluster, of a class's annotation or of a namespace is pointed out", func() {
		f := emptyFleet()
		f.createPool()
		ippool := f.ippoolObject()
		ippool.Spec.ClusterName = "nosuch"
		Expect(f.createWithWarnings(ippool)).To(ConsistOf(mention("spec.clusterName", "no Cluster nosuch")))

		f.createClass("")
		f.patch(f.classObject(), `{"metadata":{"annotations":{%q:null,"ippool.cluster.x-k8s.io/template":"nodes"}}}`, ippoolv1.TemplatesAnnotation)
		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.InvalidTemplatesReason, "Rename it to "+ippoolv1.TemplatesAnnotation))
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
		f.expectCluster("prod", isFalse(ippoolv1.TemplateNotFoundReason))
		Expect(f.kubectl("status")).To(exitWith(0, "Cluster prod is waiting: IPPoolTemplate nodes"))
		Expect(f.kubectl("status", "-n", "misspelt")).To(exitWith(1, `namespace "misspelt" does not exist`))
	})
})
