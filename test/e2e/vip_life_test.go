package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apitypes "k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("A Cluster that gets its VIP from a template", Label("vip"), func() {
	DescribeTable("keeps it when its manifest is applied again", func(verb string) {
		f := vipFleet(vipRange)
		vips := f.watchControlPlanes()
		f.kubectlFile(verb, f.clusterWith("prod", `[{"name":"size","value":1}]`))
		f.awaitAddresses("prod")
		built := f.awaitBuilt("prod")

		again := f.clusterWith("prod", `[{"name":"size","value":2}]`)
		if verb == "create" {
			// This is a PUT that cannot conflict with Cluster API's own writes. Cluster API does not let it drop the references.
			again.Spec.InfrastructureRef, again.Spec.ControlPlaneRef = built.Spec.InfrastructureRef, built.Spec.ControlPlaneRef
			Expect(f.Patch(ctx, again, client.RawPatch(apitypes.JSONPatchType,
				fmt.Appendf(nil, `[{"op":"remove","path":"/metadata/annotations"},{"op":"replace","path":"/spec","value":%s}]`, must(json.Marshal(again.Spec)))))).To(Succeed())
		} else {
			f.kubectlFile(verb, again)
		}
		Expect(get(f.site, again)).To(And(haveVIP("127.1.0.10"), haveVariable("size", "2"), Not(bePaused()), haveAnnotation(ippoolv1.ClaimedAnnotation)))
		Eventually(vips).Should(ConsistOf("127.1.0.10"))
	}, Entry("on the server side", "apply --server-side"), Entry("on the client side", "apply"), Entry("by a replacement", "create"))

	It("comes up by one sync of Flux, which applies it before its template, and shows no drift", neighbour, func() {
		f := vipSite(vipRange)
		f.createVIPClass("api", vipVariables)
		vips, r := f.watchControlPlanes(), f.repository()
		r.commit(f.apiTemplate(), f.clusterWith("prod", `[{"name":"size","value":1}]`))
		must(r.sync())
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.10"))
		f.awaitBuilt("prod")
		Expect(r.sync()).To(mention("prod unchanged"))

		r.commit(f.clusterWith("prod", `[{"name":"size","value":2}]`))
		must(r.sync())
		Expect(get(f.site, f.cluster("prod"))).To(And(haveVIP("127.1.0.10"), haveVariable("size", "2")))
		Eventually(vips).Should(ConsistOf("127.1.0.10"))
	})

	It("waits for a full pool and says so, stays held whoever unpauses it, and can be deleted meanwhile", func() {
		needsControllerManager()
		f := vipFleet("127.1.0.10")
		f.allocate("other")
		vips := f.watchControlPlanes()
		for _, name := range []string{"prod", "doomed"} {
			f.add(name)
			f.expectCluster(name, isFalse(ippoolv1.ExhaustedReason, name+"-api", "Add addresses"))
		}
		Eventually(f.allEvents).Should(ContainElement(And(HaveField("Regarding.Name", "prod"), HaveField("Reason", ippoolv1.ExhaustedReason), HaveField("Type", "Warning"))))
		f.removePause(f.cluster("prod"))
		Expect(f.dropAnnotations(f.cluster("prod"))).To(beHeld())
		Expect(f.kubectl("status")).To(exitWith(0, "Cluster prod is held", "no free address"))
		Expect(f.kubectl("check")).To(exitWith(3, "Cluster prod", "ClusterHeld"))

		f.remove(f.cluster("doomed"))
		f.expectGone(f.claimObject("doomed-api"))
		Expect(vips()).To(BeEmpty())
		f.patch(f.poolObject(), `{"spec":{"addresses":["127.1.0.10-127.1.0.11"]}}`)
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.11"))
		Eventually(vips).Should(ConsistOf("127.1.0.11"))
	})

	It("stays held when the pause that it was created with is removed", func() {
		f := vipFleet(vipRange)
		vips, cluster := f.watchControlPlanes(), f.cluster("prod")
		cluster.Annotations = map[string]string{clusterv1.PausedAnnotation: "mine"}
		Expect(f.Create(ctx, cluster)).To(Succeed())
		f.expectCluster("prod", isFalse(ippoolv1.PausedByClusterReason))
		f.removePause(cluster)
		Expect(cluster).To(beHeld())
		Eventually(vips).Should(ConsistOf("127.1.0.10"))
	})

	DescribeTable("releases it only once its Machines are gone", func(propagation metav1.DeletionPropagation) {
		needsControllerManager()
		f := vipFleet(vipRange)
		f.add("prod")
		f.awaitAddresses("prod")
		f.awaitBuilt("prod")
		letGo := f.addMachine()

		Expect(f.Delete(ctx, f.cluster("prod"), client.PropagationPolicy(propagation))).To(Succeed())
		Eventually(stored(f.site, &clusterv1.Machine{ObjectMeta: f.named("prod-machine")})).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		Consistently(f.allocations).Should(Equal(lab.Allocations{"prod-api": "127.1.0.10"}))
		letGo()
		f.expectGone(f.cluster("prod"))
		Eventually(f.addresses).Should(BeEmpty())
	}, Entry("in the background", metav1.DeletePropagationBackground), Entry("in the foreground", metav1.DeletePropagationForeground))

	Describe("in a restore", Label("move"), func() {
		var f, t fleet
		var kinds []schema.GroupVersionKind
		BeforeEach(func() {
			f = vipFleet(vipRange)
			f.fill(func() {
				f.add("prod")
				f.awaitAddresses("prod")
			})
			f.awaitBuilt("prod")
			f.awaitRecord("prod-api")
			f.awaitMovable()
			t = f.on(target)
			kinds = slices.Insert(f.kinds(), 4, ippoolv1.GroupVersion.WithKind(ippoolv1.IPAddressClaimTemplateKind))
		})
		expectRestored := func() {
			GinkgoHelper()
			cluster := t.awaitAddresses("prod")
			Expect(cluster).To(haveVIP("127.1.0.11"))
			Eventually(t.allocations).Should(Equal(lab.Allocations{"prod-api": "127.1.0.11"}))
			Eventually(stored(t.site, t.claimObject("prod-api"))).Should(HaveField("OwnerReferences", ConsistOf(HaveField("UID", cluster.UID))))
		}
		awaitLedger := func() {
			GinkgoHelper()
			Eventually(stored(f.site, f.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention(`"ranges":"127.1.0.11"`, `"prod"`))))
		}

		It("has it again from a directory", func() {
			awaitLedger()
			t.restore(f.backUp())
			t.resumeRestored()
			expectRestored()
		})

		It("has it again from a backup tool, and owns its claim again", func() {
			awaitLedger()
			f.restoreKinds(t.site, kinds)
			t.resumeRestored()
			expectRestored()
		})

		It("waits for its claim while the pool is paused, and then gets a new one with the same IP", func() {
			t.createPoolOf(vipRange, 16)
			t.annotate(t.poolObject(), clusterv1.PausedAnnotation, "")
			Expect(t.Create(ctx, t.ippoolObject())).To(Succeed())
			t.expect(paused, isTrue(ippoolv1.PausedExternallyReason))
			f.restoreKinds(t.site, slices.DeleteFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind == claimKind || kind == addressKind }))
			t.expectCluster("prod", isFalse(ippoolv1.ClaimMissingReason, "127.1.0.11", "finish it"))
			Expect(get(t.site, t.cluster("prod"))).NotTo(bePaused())
			Expect(t.allocations()).To(BeEmpty())
			t.removePause(t.poolObject())
			expectRestored()
		})
	})

	It("keeps it for as long as the docs say, when its class stops naming the template", func() {
		f := vipFleet(vipRange)
		Expect(f.Create(ctx, f.claimTemplate("ingress", claimSpec{Variable: "ingress", Count: new(int32(1))}))).To(Succeed())
		f.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "api, ingress")
		f.add("prod")
		before := f.awaitAddresses("prod")
		f.awaitBuilt("prod")
		released := f.kubectl("release", "--dry-run")
		Expect(released).To(exitWith(0, "copy their values", "variable ingress", fmt.Sprintf(`{"host":%q,"port":6443}`, before.Spec.ControlPlaneEndpoint.Host)))
		Expect(released.Stdout).To(MatchRegexp(`variable vip +%q`, before.Spec.ControlPlaneEndpoint.Host))
		Expect(released.Stdout + released.Stderr).NotTo(ContainSubstring("depend on the redirect"))

		f.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "")
		f.expectCluster("prod", BeZero())
		onlyVIP := fmt.Sprintf(`[{"name":"vip","value":%q}]`, before.Spec.ControlPlaneEndpoint.Host)
		f.setVariables("prod", onlyVIP)
		Expect(get(f.site, before).Spec.Topology.Variables).To(ConsistOf(before.Spec.Topology.Variables))
		f.shell(strings.NewReplacer("NAMESPACE", f.namespace, "CLUSTER", "prod").Replace(documented("addresses.md", "sh", "claimed-")), "")
		f.setVariables("prod", onlyVIP)
		Expect(get(f.site, before).Spec.Topology.Variables).To(HaveLen(1))
		Expect(f.allocations()).To(HaveLen(2))
		f.addMachine()
		Expect(f.Delete(ctx, f.claimObject("prod-ingress-0"))).To(MatchError(mention("has Machines")))
	})

	It("gets it from a manager that was killed after any step, and is never built without it meanwhile", Serial, func() {
		needsControllerManager()
		f, plain := vipFleet(vipRange), vipSite(vipRange)
		plain.createVIPClass("", vipVariables)
		Expect(f.Create(ctx, f.claimTemplate("own", claimSpec{}))).To(Succeed())
		vips := f.watchControlPlanes()
		f.add("filled")
		f.awaitAddresses("filled")
		f.annotate(f.poolObject(), clusterv1.PausedAnnotation, "")
		f.awaitProvider()
		f.add("claimed")
		f.expectCluster("claimed", isFalse(ippoolv1.WaitingForAddressReason, "is paused"))
		for _, name := range []string{"held", "doomed"} {
			cluster := f.cluster(name)
			cluster.Spec.Paused = new(true)
			Expect(f.Create(ctx, cluster)).To(Succeed())
		}

		restart := withoutManager(running.Source)
		f.patch(f.claimObject("filled-api"), `{"metadata":{"labels":{%q:null}}}`, clusterv1.ClusterNameLabel)
		f.removePause(f.poolObject())
		Expect(f.awaitIP("claimed-api")).To(Equal("127.1.0.11"))
		f.setPaused(f.cluster("held"), false)
		f.setPaused(f.cluster("doomed"), false)

		By("creating Clusters that have nothing to do with templates, and no others")
		Expect(plain.Create(ctx, plain.clusterWith("classed", `[{"name":"vip","value":"127.1.0.5"}]`))).To(Succeed())
		plain.createCluster()
		Expect(f.Create(ctx, f.cluster("refused"))).To(MatchError(mention("vip", "required")))
		Expect(f.Create(ctx, f.classless("refused", "own"))).To(MatchError(mention("hold-cluster")))
		unpause := client.RawPatch(apitypes.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PausedAnnotation))
		Expect(f.Patch(ctx, f.cluster("held"), unpause)).To(MatchError(mention("hold-cluster")))

		By("deleting a held Cluster as the plugin advises")
		Eventually(stored(f.site, f.cluster("doomed"))).Should(HaveField("Finalizers", Not(BeEmpty())))
		f.shell(commandIn(f.kubectl("release", "--dry-run").Stderr, "doomed stays paused"), "")
		f.expectGone(f.cluster("doomed"))

		restart("--feature-gates=ClusterTopology=false")
		for name, ip := range map[string]string{"filled": "127.1.0.10", "claimed": "127.1.0.11", "held": "127.1.0.12"} {
			Expect(f.awaitAddresses(name)).To(haveVIP(ip))
			Eventually(stored(f.site, f.claimObject(name+"-api"))).Should(HaveField("Labels", HaveKeyWithValue(clusterv1.ClusterNameLabel, name)))
		}
		Expect(f.allocations()).To(HaveLen(3))
		Eventually(vips).Should(ConsistOf("127.1.0.10", "127.1.0.11", "127.1.0.12"))
		Eventually(f.series).Should(HaveKeyWithValue("ippool_claim_template_clusters api served", 3.0))
	})
})
