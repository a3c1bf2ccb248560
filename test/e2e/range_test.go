package e2e

import (
	"fmt"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apitypes "k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// withOutputs takes pairs of a variable and its value.
func withOutputs(pairs ...string) templateChange {
	return func(t *ippoolv1.IPPoolTemplate) {
		t.Spec.Provider, t.Spec.Carve.AddressCountVariable = ippoolv1.ProviderTemplate{}, ""
		for pair := range slices.Chunk(pairs, 2) {
			t.Spec.Outputs = append(t.Spec.Outputs, ippoolv1.Output{Variable: pair[0], Value: ippoolv1.OutputValue(pair[1])})
		}
	}
}

const texts = "{type: array, items: {type: string}}"

// rangeFleet returns a fleet whose template "nodes" gives each Cluster 8 addresses in the variable ranges.
func rangeFleet(changes ...templateChange) fleet {
	GinkgoHelper()
	f := emptyFleet()
	Expect(f.Create(ctx, f.newTemplate("nodes", append(changes, withOutputs("ranges", "Ranges"))...))).To(Succeed())
	f.createVIPClass("", variable("ranges", false, texts))
	f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
	return f
}

func (f fleet) sliceObject(name string) *ippoolv1.IPSlice {
	return &ippoolv1.IPSlice{ObjectMeta: f.named(name)}
}

func withRange(addresses string) string {
	return fmt.Sprintf(`[{"name":"ranges","value":[%q]}]`, addresses)
}

func haveRange(addresses string) OmegaMatcher {
	return haveVariable("ranges", fmt.Sprintf("[%q]", addresses))
}

var _ = Describe("An IPPoolTemplate with outputs", Label("class"), func() {
	It("fills every value, which a move keeps and reserves, and which a move back and a deletion free", Label("move"), func() {
		needsControllerManager()
		f := emptyFleet()
		for _, t := range []*ippoolv1.IPPoolTemplate{
			f.newTemplate("nodes", withOutputs("net.list", "Ranges", "net.text", "Ranges", "net.gateway", "Gateway", "net.prefix", "Prefix"), func(t *ippoolv1.IPPoolTemplate) {
				t.Spec.Carve = &ippoolv1.Carve{AddressCount: 4, Subnets: []ippoolv1.Subnet{{Name: "a", From: []string{"10.0.0.0-10.0.0.3", "10.0.0.20-10.0.0.21"}, Prefix: 24, Gateway: "10.0.0.1"}}}
			}),
			f.newTemplate("lb", withOutputs("lb[0].start", "First", "lb[0].end", "Last"), withRanges("10.0.1.1-10.0.1.4", "10.0.1.10-10.0.1.99")),
			f.newTemplate("block", withOutputs("block", "CIDR"), withRanges("fd00::3-fd00::ff")),
		} {
			Expect(f.Create(ctx, t)).To(Succeed())
		}
		f.createVIPClass("", variable("block", true, "{type: string, format: cidr}")+
			variable("net", true, "{type: object, required: [list, text, gateway, prefix], properties: {list: "+texts+", text: {type: string}, gateway: {type: string, format: ipv4}, prefix: {type: integer, minimum: 1}}}")+
			variable("lb", true, "{type: array, minItems: 1, items: {type: object, required: [start, end], properties: {start: {type: string}, end: {type: string}}}}"))
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes, lb, block")
		f.add("prod")
		whole := And(haveVariable("block", `"fd00::8/125"`), haveVariable("lb", `[{"start":"10.0.1.10","end":"10.0.1.17"}]`), haveVariable("net",
			`{"list":["10.0.0.2-10.0.0.3","10.0.0.20-10.0.0.21"],"text":"10.0.0.2-10.0.0.3,10.0.0.20-10.0.0.21","gateway":"10.0.0.1","prefix":24}`))
		Expect(f.awaitAddresses("prod")).To(whole)
		Expect(f.slices()).To(BeEmpty(), "no pool is stamped")
		f.kubectlFile("apply", f.cluster("prod"))
		Expect(get(f.site, f.cluster("prod"))).To(whole)

		move := func(from fleet, to *lab.Cluster) fleet {
			GinkgoHelper()
			Eventually(from.CheckProvisioned).WithArguments(ctx, f.namespace, 0).Should(Succeed())
			Expect(from.kubectl("check", "--to-kubeconfig", to.Kubeconfig)).To(exitWith(0))
			output, err := runClusterctl(lab.Move{Namespace: f.namespace, From: from.Cluster, To: to})
			Expect(err).NotTo(HaveOccurred(), output)
			Expect(from.on(to).awaitAddresses("prod")).To(whole)
			for _, ip := range []string{"10.0.0.21", "10.0.1.17", "fd00::f"} {
				Expect(from.kubectl("who", ip)).To(exitWith(0, "Pool prod-", "has moved"))
			}
			return from.on(to)
		}
		move(move(f, target), source)

		f.add("next")
		f.expectCluster("next", isFalse(ippoolv1.ExhaustedReason, "needs 4 addresses"))
		f.expectTemplate(ready, isFalse(ippoolv1.ExhaustedReason))
		f.remove(f.cluster("prod"))
		Expect(f.awaitAddresses("next")).To(And(haveVariable("block", `"fd00::10/125"`), HaveField("Annotations", HaveKeyWithValue(ippoolv1.RangesAnnotation("nodes"), "10.0.0.2-10.0.0.3,10.0.0.20-10.0.0.21"))))
	})

	It("takes the range that a Cluster comes with, keeps it from all others, and says who has one", func() {
		needsControllerManager()
		f := rangeFleet()
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "")
		Expect(f.Create(ctx, f.clusterWith("live", withRange("10.0.0.1 - 10.0.0.12")))).To(Succeed())
		f.awaitBuilt("live")
		f.setPaused(f.cluster("live"), true)
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
		f.add("prod")
		Expect(f.awaitAddresses("prod")).To(haveRange("10.0.0.13-10.0.0.20"))
		f.setPaused(f.cluster("live"), false)
		Expect(f.awaitAddresses("live")).To(haveRange("10.0.0.1 - 10.0.0.12"))

		Expect(f.Create(ctx, f.clusterWith("twin", withRange("10.0.0.12/30")))).To(Succeed())
		f.expectCluster("twin", isFalse(ippoolv1.RangeTakenReason, "10.0.0.12 is in IPSlice live-nodes of Cluster live", "take the range out"))
		Expect(get(f.site, f.cluster("twin"))).To(beHeld())
		f.setVariables("twin", "null")
		Expect(f.awaitAddresses("twin")).To(haveRange("10.0.0.21-10.0.0.28"))

		By("having a pool that overlaps them")
		f.createPoolOf("10.0.0.10-10.0.0.99", 24)
		Expect(f.allocate("plain")).To(Equal("10.0.0.29"))
		f.wrap()
		f.request("pinned", pinnedTo("10.0.0.14"))
		f.expect(ready, HaveField("Message", mention("in the range of Cluster prod")))

		By("having a range made longer, and another replaced")
		f.setVariables("live", `[{"name":"ranges","value":["10.0.0.1-10.0.0.12","10.9.0.1-10.9.0.2"]}]`)
		Eventually(stored(f.site, f.sliceObject("live-nodes"))).Should(HaveField("Spec.Addresses", ContainElement("10.9.0.1-10.9.0.2")))
		f.awaitBuilt("prod")
		f.addMachine()
		Expect(f.Delete(ctx, f.sliceObject("prod-nodes"))).To(MatchError(mention("has Machines")))
		f.setVariables("prod", withRange("10.0.2.1-10.0.2.8"))
		f.expectCluster("prod", isFalse(ippoolv1.AddressChangedReason, "its slice has 10.0.0.13-10.0.0.20"))
		f.followCluster("prod", "have the new one taken")
		Expect(f.awaitAddresses("prod")).To(haveRange("10.0.2.1-10.0.2.8"))
		Expect(f.awaitIP("pinned")).To(Equal("10.0.0.14"))
	})

	It("serves Clusters that come at once without an overlap, lets one skip it, and grows a range with the count", func() {
		f := rangeFleet(withRanges("10.0.0.1-10.0.0.80"))
		skipping := f.cluster("skipping")
		skipping.Annotations = map[string]string{ippoolv1.SkipAnnotation: "Nodes,"}
		Expect(f.Create(ctx, skipping)).To(Succeed())
		Expect(skipping).NotTo(bePaused())
		for i := range 5 {
			f.add(fmt.Sprint("c", i))
		}
		expectApart := func(each int) {
			GinkgoHelper()
			Eventually(func() (all iprange.Set) {
				for i := range 5 {
					all = all.Union(must(iprange.Parse(topology.ParsePath("ranges").Texts(get(f.site, f.cluster(fmt.Sprint("c", i))))...)))
				}
				return all
			}).Should(WithTransform(iprange.Set.Count, BeEquivalentTo(5*each)))
		}
		expectApart(8)
		f.patch(f.template("nodes"), `{"spec":{"carve":{"addressCount":10}}}`)
		expectApart(10)
		Eventually(stored(f.site, f.template("nodes"))).Should(And(
			HaveField("Status.Clusters", ippoolv1.ClusterCounts{Served: new(int32(5)), Waiting: new(int32(0))}), HaveField("Status.RoomForClusters", HaveValue(BeEquivalentTo(3)))))
	})

	It("is found unsafe to move onto a target that has the same range, and reserved by a move that recover finishes", Label("move", "plugin"), func() {
		f := rangeFleet()
		f.add("prod")
		f.awaitAddresses("prod")
		Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 0).Should(Succeed())
		t := f.on(target)
		t.createPoolOf("10.0.0.8-10.0.0.9", 24)
		Expect(f.moveByPlugin("--yes")).To(exitWith(3, ippoolv1.RangeTakenReason, "10.0.0.8 is in InClusterIPPool"))
		t.remove(t.poolObject())

		deleted := false
		_, err := runClusterctl(lab.Move{Namespace: f.namespace, From: source, To: target, Before: func(req lab.Request) bool {
			// It is killed after its first deletion, which is the slice's only now and then.
			proceed := !deleted
			deleted = deleted || req.Method == http.MethodDelete
			return proceed
		}})
		Expect(err).To(MatchError(lab.ErrKilled))
		Expect(f.recoverMove("--finish", "--yes")).To(exitWith(0))
		Expect(t.awaitAddresses("prod")).To(haveRange("10.0.0.1-10.0.0.8"))
		Expect(f.kubectl("who", "10.0.0.8")).To(exitWith(0, "Pool prod-nodes has moved"))
	})

	It("shows on itself what does not fit a class", func() {
		f := rangeFleet()
		Expect(f.Patch(ctx, f.template("nodes"), mergePatch(`{"spec":{"outputs":[{"variable":"Ranges","value":"Ranges"}]}}`))).To(MatchError(mention("spec.outputs", "write ranges")))
		Expect(f.Create(ctx, f.newTemplate("both", func(t *ippoolv1.IPPoolTemplate) { t.Spec.Outputs = []ippoolv1.Output{{Variable: "a", Value: "Ranges"}} }))).To(MatchError(mention("either provider")))
		Expect(f.user("editor").Create(ctx, f.newTemplate("all", withOutputs("a", "Ranges"), forAllNamespaces))).To(MatchError(mention("create ipslices.cluster.x-k8s.io across the cluster")))
		f.patch(f.classObject(), `{"spec":{"variables":[{"name":"ranges","required":false,"schema":{"openAPIV3Schema":{"type":"string","format":"cidr"}}}]}}`)
		f.expectTemplate(ready, isFalse(ippoolv1.InvalidVariableReason, "does not accept 10.0.0.1-10.0.0.8"))
	})
})

func mergePatch(json string) client.Patch {
	return client.RawPatch(apitypes.MergePatchType, []byte(json))
}
