package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apitypes "k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	sigsyaml "sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var capacity = Label("capacity")

// withCarve replaces a template's spec.carve.
func withCarve(yaml string) templateChange {
	return func(t *ippoolv1.IPPoolTemplate) {
		t.Spec.Carve = &ippoolv1.Carve{}
		Expect(sigsyaml.UnmarshalStrict([]byte("{"+yaml+"}"), t.Spec.Carve)).To(Succeed())
	}
}

// byTheBook runs the commands in docs/capacity.md that have some words. replace has further placeholders, each with its value.
func (s site) byTheBook(words string, replace ...string) {
	GinkgoHelper()
	s.shell(strings.NewReplacer(append(replace, "NAMESPACE", s.namespace)...).Replace(documented("capacity.md", "sh", words)), "")
}

// addWith creates a Cluster that has a variable, whose value is JSON.
func (f fleet) addWith(name, variable, value string) {
	GinkgoHelper()
	cluster := f.cluster(name)
	cluster.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: variable}}
	cluster.Spec.Topology.Variables[0].Value.Raw = []byte(value)
	Expect(f.Create(ctx, cluster)).To(Succeed())
}

func (f fleet) patchTemplate(carve string) error {
	return f.Patch(ctx, f.template("nodes"), client.RawPatch(apitypes.MergePatchType, must(sigsyaml.YAMLToJSON([]byte("spec: {carve: {"+carve+"}}")))))
}

func haveLayout(slice string, prefix int, gateway string) OmegaMatcher {
	return HaveField("Spec", And(HaveField("Addresses", ConsistOf(slice)), HaveField("Prefix", prefix), HaveField("Gateway", gateway)))
}

var _ = Describe("A template with subnets", capacity, func() {
	It("gets a second one and retires it as the docs say, and leaves its slices alone", func() {
		needsControllerManager()
		f := bareFleet(withSpec(`{"prefix":24,"gateway":"10.20.1.1"}`), withCarve("from: [10.20.1.0/24], addressCount: 250"))
		first := f.launch("first")
		before := get(first, first.inClusterPool()).Spec
		f.add("second")
		f.expectCluster("second", isFalse(ippoolv1.ExhaustedReason, "add a subnet"))

		manifest := documented("capacity.md", "yaml", "rack-b") + "  metadata: {labels: {" + ippoolv1.NetworkLabel + ": " + f.namespace + "}}"
		f.shell(strings.NewReplacer("NAMESPACE", f.namespace, "nodes.yaml", "-").Replace(documented("capacity.md", "sh", "kubectl apply")), manifest)
		second := f.stamped("second-nodes")
		Eventually(stored(second, second.inClusterPool())).Should(haveLayout("10.21.0.2-10.21.0.33", 24, "10.21.0.1"))
		f.expectCluster("second", isTrue(ippoolv1.ReadyReason))
		Eventually(func() string { return f.kubectl("status").Stdout }).Should(MatchRegexp(`nodes +default +250 +0 +3 +0\nnodes +rack-b +32 +0 +221 +6\n`))

		By("closing it")
		f.byTheBook("closed")
		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.RoomForClusters", HaveValue(BeZero())))
		f.add("third")
		f.expectCluster("third", isFalse(ippoolv1.ExhaustedReason))
		Expect(second.allocate("node")).To(Equal("10.21.0.2"))
		second.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		Expect(f.patchTemplate("subnets: null")).To(MatchError(mention("spec.carve.subnets", "rack-b has the slices 10.21.0.2-10.21.0.33", "closed: true")))

		By("removing it once its last Cluster is gone")
		second.remove(second.claimObject("node"))
		f.remove(f.cluster("second"))
		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.Subnets", ContainElement(And(HaveField("Name", "rack-b"), HaveField("Free", HaveValue(BeEquivalentTo(253)))))))
		Expect(f.patchTemplate("subnets: null")).To(Succeed())
		Expect(get(first, first.inClusterPool()).Spec).To(Equal(before))
	})

	It("lets carve.from become a closed subnet, from which a Cluster is drained into a second template's pool", func() {
		f := bareFleet(withCarve("from: [10.0.0.0/24], addressCount: 8"))
		s := f.launch("prod")
		s.allocate("old", viaTemplate("prod"))
		Expect(f.patchTemplate("from: null, subnets: [{name: old, from: [10.0.0.0/24], prefix: 16, gateway: 10.0.0.1, closed: true}, {name: new, from: [10.1.0.0/24], prefix: 24}]")).To(Succeed())
		Expect(f.Create(ctx, f.newTemplate("spare", withCarve("subnets: [{name: new, from: [10.1.0.0/24], prefix: 24}], addressCount: 8, addressCountVariable: size")))).To(Succeed())
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes, spare")
		f.stamped("prod-spare").expect(ready, isTrue(ippoolv1.ReadyReason))

		s.byTheBook("redirectTo", "OLD", "prod-nodes", "NEW", "prod-spare")
		s.expect(drained, isFalse(ippoolv1.DrainingReason))
		Expect(s.allocate("new", viaTemplate("prod"))).To(Equal("10.1.0.1"))
		s.remove(s.claimObject("old"))
		s.expect(drained, isTrue(ippoolv1.DrainedReason))
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		Expect(f.launch("later").slice()).To(ConsistOf("10.1.0.9-10.1.0.16"))
	})

	It("says to open one when all are closed, and serves the waiting Cluster then", func() {
		const subnet = "subnets: [{name: a, from: [10.1.0.0/24], prefix: 24, closed: %t}]"
		f := bareFleet(withCarve("addressCount: 8, " + fmt.Sprintf(subnet, true)))
		f.add("prod")
		advice := isFalse(ippoolv1.ExhaustedReason, "Every subnet is closed", "set closed to false")
		f.expectCluster("prod", advice)
		f.expectTemplate(ready, advice)

		Expect(f.patchTemplate(fmt.Sprintf(subnet, false))).To(Succeed())
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
	})

	It("gives a Cluster the IPv6 subnet that its variable names, however that is spelled", func() {
		f := bareFleet(withSpec(`{}`), withCarve(`addressCount: 8, subnetVariable: site, subnets: [
			{name: east, from: ["fd00:1::/64"], prefix: 64, gateway: "fd00:1::1"},
			{name: west, from: [" FD00:2::10 - fd00:2::1f,"], prefix: 112, gateway: " FE80::1"},
			{name: gone, from: ["fd00:3::/64"], prefix: 64, closed: true}]`))
		f.addWith("chosen", "site", `" West "`)
		chosen, unset := f.stamped("chosen-nodes"), f.launch("unset")
		Eventually(stored(chosen, chosen.inClusterPool())).Should(haveLayout("fd00:2::10-fd00:2::17", 112, "fe80::1"))
		Expect(get(unset, unset.inClusterPool())).To(haveLayout("fd00:1::2-fd00:1::9", 64, "fd00:1::1"))
		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.RoomForClusters", HaveValue(BeEquivalentTo(1))))

		f.addWith("misspelt", "site", `"wets"`)
		f.expectCluster("misspelt", isFalse(ippoolv1.InvalidVariableReason, "no such subnet", "east, west"))
		f.setVariables("misspelt", `[{"name":"site","value":"gone"}]`)
		f.expectCluster("misspelt", isFalse(ippoolv1.InvalidVariableReason, "closed"))
		f.setVariables("misspelt", `[{"name":"site","value":"west"}]`)
		f.expectCluster("misspelt", isTrue(ippoolv1.ReadyReason))
		f.addWith("late", "site", `"west"`)
		f.expectCluster("late", isFalse(ippoolv1.ExhaustedReason, "(west)"))
	})

	const rack = "{name: a, from: [10.1.0.0/24], prefix: 24}"
	DescribeTable("is refused on apply if it has", func(carve string, mentions ...string) {
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes", withCarve("addressCount: 8, "+carve)))).To(MatchError(mention(mentions...)))
	},
		Entry("two that overlap", "subnets: ["+rack+", {name: b, from: [10.1.0.128/25], prefix: 24}]", "spec.carve.subnets[1].from", "in subnet a too"),
		Entry("one that overlaps carve.from", "from: [10.1.0.9], subnets: ["+rack+"]", "spec.carve.subnets[0].from", "10.1.0.9 is in subnet default too"),
		Entry("two families", "subnets: ["+rack+", {name: b, from: ['fd00::/64'], prefix: 64}]", "spec.carve.subnets[1].from", "one template for each family"),
		Entry("a gateway outside its subnet", "subnets: [{name: a, from: [10.1.0.0/24], prefix: 24, gateway: 10.2.0.1}]", "spec.carve.subnets[0].gateway", "correct the gateway"),
		Entry("a prefix that is too long", "subnets: [{name: a, from: [10.1.0.0/24], prefix: 64}]", "spec.carve.subnets[0].prefix", "from 1 to 31"),
		Entry("keepFree above the maximum", "subnets: ["+rack+"], keepFree: 9, maxAddressCount: 8", "spec.carve.keepFree", "lower it"),
		Entry("keepFree without a maximum", "subnets: ["+rack+"], keepFree: 2", "spec.carve.maxAddressCount", "needs a limit"),
	)
})

var _ = Describe("A Cluster with an address count of 0", capacity, func() {
	It("gets no pool until it asks for one, and keeps that when it goes back to 0", func() {
		f := bareFleet()
		f.addWith("dhcp", "size", "0")
		f.expectCluster("dhcp", isTrue(ippoolv1.ReadyReason))
		Expect(f.launch("prod").slice()).To(ConsistOf("10.0.0.2-10.0.0.9"))
		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.Clusters", Equal(ippoolv1.ClusterCounts{Served: new(int32(1)), Waiting: new(int32(0))})))
		Expect(f.slices()).To(HaveLen(1))

		f.setVariables("dhcp", `[{"name":"size","value":2}]`)
		s := f.stamped("dhcp-nodes")
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		ip := s.allocate("node", viaTemplate("dhcp"))

		f.setVariables("dhcp", `[{"name":"size","value":0}]`)
		s.expect(upToDate, isFalse(ippoolv1.UpdatePendingReason, "never shrinks"))
		f.annotate(f.cluster("dhcp"), ippoolv1.AllowUpdateAnnotation, "true")
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		f.expectCluster("dhcp", isTrue(ippoolv1.ReadyReason))
		Expect(s.slice()).To(ConsistOf("10.0.0.10-10.0.0.11"))
		Expect(s.awaitIP("node")).To(Equal(ip))
	})
})
