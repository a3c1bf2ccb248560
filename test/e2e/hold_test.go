package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("A Cluster that needs addresses", Label("vip"), func() {
	DescribeTable("is built with them in whichever order Rancher Fleet applies", func(order ...string) {
		f := vipSite(vipRange)
		seen, fleetAgent := f.watchControlPlanes(), client.FieldOwner("fleetagent")
		for _, next := range order {
			switch next {
			case "Cluster":
				Expect(f.Create(ctx, f.clusterWith("prod", `[{"name":"net","value":{}}]`), fleetAgent)).To(Succeed())
			case "class":
				class := string(f.vipClass("api", variable("net", false, "{type: object, properties: {vip: {type: string}, ranges: {type: string, default: 10.9.9.1-10.9.9.9}}}")))
				Expect(f.ApplyYAML(ctx, f.namespace, []byte(strings.Replace(class, "annotations: {", "annotations: {"+ippoolv1.TemplatesAnnotation+": nodes, ", 1)))).To(Succeed())
			case "VIP":
				Expect(f.Create(ctx, f.claimTemplate("api", claimSpec{Variable: "net.vip"}), fleetAgent)).To(Succeed())
			case "range":
				Expect(f.Create(ctx, f.newTemplate("nodes", withOutputs("net.ranges", "Ranges")), fleetAgent)).To(Succeed())
			default:
				f.expectCluster("prod", isFalse(next))
				Consistently(seen, "1s").Should(BeEmpty())
			}
		}
		f.awaitAddresses("prod")
		Eventually(seen).Should(ConsistOf("map[ranges:10.0.0.1-10.0.0.8 vip:127.1.0.10]"))
	},
		Entry(nil, "Cluster", ippoolv1.WaitingForVariablesReason, "class", ippoolv1.TemplateNotFoundReason, "VIP", ippoolv1.TemplateNotFoundReason, "range"),
		Entry(nil, "class", "range", "Cluster", ippoolv1.TemplateNotFoundReason, "VIP"),
		Entry(nil, "VIP", "range", "Cluster", "class"),
	)

	It("is let go once its class has come and names no template", func() {
		f := emptyFleet()
		f.add("prod")
		f.createClass("")
		Expect(f.awaitBuilt("prod")).NotTo(bePaused())
		f.expectCluster("prod", BeZero())
	})

	It("and has no class gets the VIP that its infrastructure cluster has, which may come later", func() {
		f := vipSite(vipRange)
		Expect(f.Create(ctx, f.claimTemplate("api", claimSpec{ControlPlaneEndpoint: &ippoolv1.ControlPlaneEndpoint{}}))).To(Succeed())
		Expect(f.Create(ctx, f.classless("prod", "api"))).To(Succeed())
		f.expectCluster("prod", isFalse(ippoolv1.WaitingForAddressReason, "StandInCluster prod does not exist yet"))
		f.createInfrastructure("prod", "{controlPlaneEndpoint: {host: 127.1.0.50, port: 443}}")
		Expect(f.awaitAddresses("prod").Spec.ControlPlaneEndpoint).To(Equal(clusterv1.APIEndpoint{Host: "127.1.0.50", Port: 443}))
		Expect(f.allocations()).To(Equal(lab.Allocations{"prod-api": "127.1.0.50"}))
	})

	It("keeps them when it is rebased onto a class that has them in other variables", func() {
		f := vipSite(vipRange)
		other := f
		other.class.Name = "other"
		for class, suffix := range map[fleet]string{f: "", other: "2"} {
			Expect(f.Create(ctx, f.claimTemplate("api"+suffix, claimSpec{Variable: "vip" + suffix + ".host"}))).To(Succeed())
			Expect(f.Create(ctx, f.newTemplate("nodes"+suffix, withOutputs("ranges"+suffix, "Ranges")))).To(Succeed())
			class.createVIPClass("api"+suffix, variable("vip"+suffix, false, hostAndPort)+variable("ranges"+suffix, true, text))
			f.annotate(class.classObject(), ippoolv1.TemplatesAnnotation, "nodes"+suffix)
		}
		seen := f.watchControlPlanes()
		f.add("prod")
		f.awaitAddresses("prod")
		cluster := f.awaitBuilt("prod")

		f.patch(cluster, `{"spec":{"topology":{"classRef":{"name":"other"},"variables":null}}}`)
		Expect(cluster).To(And(haveVariable("vip2", `{"host":"127.1.0.10"}`), haveVariable("ranges2", `"10.0.0.1-10.0.0.8"`)))
		Eventually(stored(f.site, cluster)).Should(And(haveAddresses("api2", "127.1.0.10"), haveAnnotation(ippoolv1.RangesAnnotation("nodes2"))))
		f.awaitAddresses("prod")
		Expect(f.allocations()).To(HaveLen(1))
		Expect(f.has(f.sliceObject("prod-nodes2"))).To(BeFalse())
		Expect(seen()).To(ConsistOf("map[host:127.1.0.10]"))

		By("being rebased onto one whose template has another pool")
		f.patch(f.claimTemplate("api", claimSpec{}), `{"spec":{"poolRef":{"name":"elsewhere"}}}`)
		Expect(f.Patch(ctx, cluster, mergePatch(`{"spec":{"topology":{"classRef":{"name":"bare"},"variables":null}}}`))).To(
			MatchError(mention("variable vip.host", "Set it in the same update", "127.1.0.10 from api2")))
	})

	It("has the range in its list claimed, so that the next gets other IPs", func() {
		f := vipSite(vipRange)
		Expect(f.Create(ctx, f.claimTemplate("lb", claimSpec{Variable: "ranges", Count: new(int32(2))}))).To(Succeed())
		f.createVIPClass("lb", variable("ranges", true, texts))
		Expect(f.Create(ctx, f.clusterWith("prod", withRange("127.1.0.10-127.1.0.12")))).To(Succeed())
		f.add("next")
		Expect(f.awaitAddresses("prod")).To(And(haveRange("127.1.0.10-127.1.0.12"), haveAddresses("lb", "127.1.0.10,127.1.0.11,127.1.0.12")))
		f.awaitAddresses("next")
		Expect(f.ipsOf(f.pool.Name)()).To(Equal([]string{"127.1.0.10", "127.1.0.11", "127.1.0.12", "127.1.0.13", "127.1.0.14"}))
	})

	It("takes its turn with others at a pool that is too small for all, and gives back what it no longer needs", func() {
		f := vipSite("127.1.0.10-127.1.0.22")
		template := f.claimTemplate("lb", claimSpec{Count: new(int32(4))})
		Expect(f.Create(ctx, template)).To(Succeed())
		f.createVIPClass("lb", variable("size", false, text))
		// Its provider then finds all claims at once, and serves them in any order.
		f.annotate(f.poolObject(), clusterv1.PausedAnnotation, "")
		for i := range 8 {
			f.add(fmt.Sprint("c", i))
		}
		f.expectCluster("c7", HaveField("Status", metav1.ConditionFalse))
		f.removePause(f.poolObject())
		expectServed := func(count int) {
			GinkgoHelper()
			Eventually(stored(f.site, template)).Should(HaveField("Status.Clusters.Served", HaveValue(BeEquivalentTo(count))))
		}
		expectServed(3)
		f.expectCluster("c7", isFalse(ippoolv1.ExhaustedReason, "those that came before it"))
		Eventually(f.allocations).Should(HaveLen(4 * 4))

		f.patch(template, `{"spec":{"count":1}}`)
		expectServed(4)
		Eventually(f.allocations).Should(HaveLen(3*4 + 5))
	})

	It("can be applied twice on the server side with an empty VIP", func() {
		f := vipFleet(vipRange)
		for range 2 {
			f.kubectlFile("apply --server-side", f.clusterWith("prod", `[{"name":"vip","value":""}]`))
			Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.10"))
		}
	})

	DescribeTable("is not the first to show a schema that keeps it from having them", func(required bool, schema, fault string) {
		f := vipSite(vipRange)
		Expect(f.Create(ctx, f.apiTemplate())).To(Succeed())
		f.createVIPClass("api", variable("vip", required, schema))
		Eventually(stored(f.site, f.apiTemplate())).Should(haveCondition(ready, isFalse(ippoolv1.InvalidVariableReason, fault)))
		if required {
			Expect(f.Create(ctx, f.cluster("prod"))).To(MatchError(mention(fault)))
			Expect(f.Create(ctx, f.clusterWith("prod", `[{"name":"vip","value":"127.1.0.20"}]`))).To(Succeed())
			Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.20"))
		}
	},
		Entry("for being immutable", true, `{type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}`, `accept a change from "240.0.0.1"`),
		Entry("for refusing the placeholder", true, `{type: string, pattern: "^127"}`, "Make it optional"),
		Entry("for refusing every IP", false, `{type: string, pattern: "^https"}`, "does not accept 127.1.0.10"),
	)

	It("is warned if a MachineDeployment overrides the variable of its subnet", func() {
		f := sampleFleet("subnets")
		f.patch(f.classObject(), `{"spec":{"variables":[{"name":"rack","required":false,"schema":{"openAPIV3Schema":{"type":"string"}}}]}}`)
		Expect(f.Create(ctx, f.newTemplate("racks", func(t *ippoolv1.IPPoolTemplate) {
			t.Spec.Carve.AddressCountVariable, t.Spec.Carve.SubnetVariable = "", "rack"
		}))).To(Succeed())
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "racks")
		Eventually(stored(f.site, f.classObject())).Should(HaveField("Status.Variables", ContainElement(HaveField("Name", "rack"))))
		f.add("prod")
		advice := []string{"MachineDeployment workers overrides the variable rack", "second IPPoolTemplate"}
		Expect(f.warningsOf(func(s site) {
			s.patch(f.cluster("prod"), `{"spec":{"topology":{"workers":{"machineDeployments":[{"class":%q,"name":"workers","replicas":0,"variables":{"overrides":[{"name":"rack","value":"b"}]}}]}}}}`,
				get(f.site, f.classObject()).Spec.Workers.MachineDeployments[0].Class)
		})).To(ContainElement(mention(advice...)))
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason, advice...))
	})
})
