package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	apitypes "k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("An IPAddressClaimTemplate", Label("vip"), func() {
	It("gives a Cluster with no IP in its manifest a VIP and more addresses, which a move keeps", mainJob, func() {
		f := sampleFleet("vip")
		f.ippool, f.pool.Name = "vips", "vips"
		vips := f.watchControlPlanes()
		f.generate("prod", 1)

		cluster, claims := f.awaitAddresses("prod"), must(f.allocations())
		ip := claims["prod-api"]
		Expect(claims).To(And(HaveLen(5), HaveEach(HavePrefix("127.30.0."))))
		whole := And(haveVariable("controlPlaneIpAddr", strconv.Quote(ip)), haveAddresses("api", ip),
			HaveField("Spec.ControlPlaneEndpoint", clusterv1.APIEndpoint{Host: ip, Port: 6443}),
			haveAddresses("ingress", strings.Join([]string{claims["prod-ingress-0"], claims["prod-ingress-1"], claims["prod-ingress-2"], claims["prod-ingress-3"]}, ",")))
		Expect(cluster).To(whole)
		Eventually(vips).Should(ConsistOf(ip))
		Expect(get(f.site, f.claimObject("prod-api"))).To(And(
			HaveField("Labels", HaveKeyWithValue(clusterv1.ClusterNameLabel, "prod")), HaveField("OwnerReferences", ConsistOf(HaveField("UID", cluster.UID)))))
		Eventually(stored(f.site, f.claimTemplate("api", claimSpec{}))).Should(And(
			haveCondition(ready, isTrue(ippoolv1.ReadyReason)), HaveField("Status.Clusters", ippoolv1.ClusterCounts{Served: new(int32(1)), Waiting: new(int32(0))})))
		Expect(f.kubectl("who", ip)).To(exitWith(0, "prod-api", "IPAddressClaimTemplate api"))
		Expect(f.kubectl("status")).To(exitWith(0, "CLAIM TEMPLATE", "ingress"))

		Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 1).Should(Succeed())
		t := f.move()
		t.expectLive(claims)
		Expect(t.awaitAddresses("prod")).To(whole)
		f.expectEmpty()
		t.generate("new", 0)
		Expect(slices.Collect(maps.Values(claims))).NotTo(ContainElement(t.awaitAddresses("new").Spec.ControlPlaneEndpoint.Host))
	})

	It("fills a list with IPv6 addresses from the Cluster's own stamped pool", func() {
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes", func(t *ippoolv1.IPPoolTemplate) {
			t.Spec.Provider.Spec, t.Spec.Carve = raw(`{"prefix":64}`), &ippoolv1.Carve{From: []string{"fd00::10-fd00::ff"}, AddressCount: 2}
		}))).To(Succeed())
		Expect(f.Create(ctx, f.claimTemplate("ingress", claimSpec{Variable: " ingress ", Count: new(int32(2)),
			PoolRef: ipamv1.IPPoolReference{APIGroup: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolTemplateKind, Name: "nodes"}}))).To(Succeed())
		f.createVIPClass(" Ingress,\n", `
  - {name: ingress, required: true, schema: {openAPIV3Schema: {type: array, minItems: 2, uniqueItems: true, items: {type: string, format: ipv6}}}}`)
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
		f.add("prod")

		cluster, claims := f.awaitAddresses("prod"), must(f.allocations())
		Expect(claims).To(ConsistOf("fd00::10", "fd00::11"))
		Expect(cluster).To(haveVariable("ingress", fmt.Sprintf("[%q,%q]", claims["prod-ingress-0"], claims["prod-ingress-1"])))
	})

	It("gives a Cluster without a class its endpoint from an unwrapped pool, and the addresses that an add-on reads", func() {
		f := emptyFleet()
		f.createPoolOf(vipRange, 16)
		sample := must(yaml.ToUnstructured(must(tools.Sample("vips", "metallb.yaml"))))
		sample[0].SetNamespace(f.namespace)
		Expect(f.Create(ctx, &sample[0])).To(Succeed())
		f.patch(&sample[0], `{"spec":{"poolRef":%s}}`, must(json.Marshal(f.pool)))
		Expect(f.Create(ctx, f.claimTemplate("api", claimSpec{PoolRef: f.pool, ControlPlaneEndpoint: &ippoolv1.ControlPlaneEndpoint{Port: 443}}))).To(Succeed())
		cluster := f.classless("prod", "api,\n  ingress,")
		Expect(f.Create(ctx, cluster)).To(Succeed())
		Expect(cluster).To(beHeld())
		f.createInfrastructure("prod", "{}")

		cluster = f.awaitAddresses("prod")
		claims := must(f.allocations())
		Expect(cluster.Spec.ControlPlaneEndpoint).To(Equal(clusterv1.APIEndpoint{Host: claims["prod-api"], Port: 443}))
		// This stands in for the Helm add-on provider, which has splitList from Sprig.
		text, _, _ := unstructured.NestedString(sample[1].Object, "spec", "valuesTemplate")
		var values strings.Builder
		Expect(must(template.New("").Funcs(template.FuncMap{"splitList": func(at, list string) []string { return strings.Split(list, at) }}).Parse(text)).
			Execute(&values, struct{ Cluster any }{must(runtime.DefaultUnstructuredConverter.ToUnstructured(cluster))})).To(Succeed())
		Expect(strings.Fields(values.String())).To(And(HaveLen(1+2*8), ContainElement(claims["prod-ingress-7"]+"/32")))
	})

	It("appends when its count is raised, releases nothing when that is lowered, and lets an IP be given up", func() {
		f := vipFleet(vipRange)
		ingress := f.claimTemplate("ingress", claimSpec{Variable: "ingress", Count: new(int32(1))})
		Expect(f.Create(ctx, ingress)).To(Succeed())
		f.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "api, ingress")
		f.add("prod")
		f.awaitAddresses("prod")
		f.awaitBuilt("prod")
		f.addMachine()

		f.patch(ingress, `{"spec":{"count":2}}`)
		Eventually(f.allocations).Should(HaveKeyWithValue("prod-ingress-1", "127.1.0.12"))
		first := must(f.allocations())["prod-ingress-0"]
		Eventually(stored(f.site, f.cluster("prod"))).Should(haveVariable("ingress", fmt.Sprintf(`[%q,"127.1.0.12"]`, first)))
		Eventually(stored(f.site, f.claimObject("prod-ingress-1"))).Should(HaveField("Labels", HaveKey(clusterv1.ClusterNameLabel)))
		f.patch(ingress, `{"spec":{"count":1}}`)
		Eventually(stored(f.site, ingress)).Should(HaveField("Status.ObservedGeneration", ingress.Generation))
		Consistently(stored(f.site, f.cluster("prod")), "1s").Should(haveAddresses("ingress", first+",127.1.0.12"))
		Expect(f.Delete(ctx, f.claimObject("prod-ingress-0"))).To(MatchError(mention("uses the IP "+first, "take it out of the Cluster's variable")))

		f.setVariables("prod", `[{"name":"ingress","value":["127.1.0.12"]}]`)
		Eventually(stored(f.site, f.cluster("prod"))).Should(haveAddresses("ingress", "127.1.0.12"))
		f.remove(f.claimObject("prod-ingress-0"))
		Consistently(f.allocations, "1s").Should(HaveLen(2))
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
	})

	It("leaves live Clusters as they are when their class names it, and pins the VIPs that lie in the pool", func() {
		f := vipSite(vipRange)
		f.createVIPClass("", vipVariables)
		vips, before := f.watchControlPlanes(), map[string]*clusterv1.Cluster{}
		for name, vip := range map[string]string{"inside": "127.1.0.10", "outside": "127.1.0.200", "named": "localhost"} {
			Expect(f.Create(ctx, f.clusterWith(name, fmt.Sprintf(`[{"name":"vip","value":%q}]`, vip)))).To(Succeed())
			before[name] = f.awaitBuilt(name)
		}
		Expect(f.Create(ctx, f.claimTemplate("api", claimSpec{Variable: "vip"}))).To(Succeed())
		Expect(f.Create(ctx, f.claimTemplate("ingress", claimSpec{Variable: "ingress", Count: new(int32(1))}))).To(Succeed())
		f.setPaused(f.cluster("inside"), true)
		f.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "ingress, api")

		By("passing over the pool's first IP, which is a VIP that has no claim yet")
		Expect(f.awaitIP("outside-ingress-0")).NotTo(Equal("127.1.0.10"))
		Expect(f.allocations()).NotTo(ContainElement("127.1.0.10"))
		f.patch(f.cluster("inside"), `{"spec":{"paused":null}}`)
		for name, was := range before {
			f.expectCluster(name, isFalse(ippoolv1.AddressNotUsedReason))
			Expect(get(f.site, was).Spec).To(Equal(was.Spec), "a change of the spec could roll machines")
		}
		Eventually(f.allocations).Should(And(HaveLen(4), HaveKeyWithValue("inside-api", "127.1.0.10")))
		claims := must(f.allocations())
		Expect(vips()).To(ConsistOf("127.1.0.10", "127.1.0.200", "localhost"))

		By("pinning a VIP once the pool has grown over it, and taking a variable that the operator sets as advised")
		f.patch(f.poolObject(), `{"spec":{"addresses":["127.1.0.10-127.1.0.250"]}}`)
		Eventually(f.allocations).Should(HaveKeyWithValue("outside-api", "127.1.0.200"))
		f.expectCluster("inside", isFalse(ippoolv1.AddressNotUsedReason, "set the variable ingress to "+claims["inside-ingress-0"], ippoolv1.SkipAnnotation))
		f.setVariables("inside", fmt.Sprintf(`[{"name":"ingress","value":[%q]}]`, claims["inside-ingress-0"]))
		f.expectCluster("inside", And(isTrue(ippoolv1.ReadyReason), HaveField("Message", "")))
		f.patch(f.claimTemplate("ingress", claimSpec{}), `{"spec":{"count":2}}`)
		f.expectCluster("inside", isTrue(ippoolv1.ReadyReason, "a list of its own", "1 of 2"))
		f.annotate(f.cluster("named"), ippoolv1.SkipAnnotation, "ingress")
		f.expectCluster("named", isTrue(ippoolv1.ReadyReason))
	})

	It("lets a Cluster change to a class without its variable", func() {
		f := vipFleet(vipRange)
		f.add("prod")
		f.awaitAddresses("prod")
		f.awaitBuilt("prod")
		other := f
		other.class.Name = "other"
		other.createVIPClass("", "\n  - {name: address, required: true, schema: {openAPIV3Schema: {type: string}}}")
		cluster := f.cluster("prod")
		f.patch(cluster, `{"spec":{"topology":{"classRef":{"name":"other"},"variables":[{"name":"address","value":"127.1.0.10"}]}}}`)
		Expect(cluster).To(And(HaveField("Spec.Topology.Variables", HaveLen(1)), haveAddresses("api", "127.1.0.10")))
	})

	It("holds a new Cluster whose own VIP is taken, and says what to do when a live Cluster's VIP is edited", func() {
		f := vipFleet(vipRange)
		f.allocate("other", pinnedTo("127.1.0.50"))
		Expect(f.Create(ctx, f.clusterWith("prod", `[{"name":"vip","value":"127.1.0.50"}]`))).To(Succeed())
		f.expectCluster("prod", isFalse(ippoolv1.WaitingForPinReason, "127.1.0.50", "claim other"))
		Expect(get(f.site, f.cluster("prod"))).To(beHeld())

		f.setVariables("prod", `[{"name":"vip","value":"127.1.0.51"}]`)
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.51"))
		f.awaitBuilt("prod")
		f.addMachine()

		f.setVariables("prod", `[{"name":"vip","value":"localhost"}]`)
		f.expectCluster("prod", isFalse(ippoolv1.AddressChangedReason, "spec.controlPlaneEndpoint has 127.1.0.51"))
		Expect(f.Delete(ctx, f.claimObject("prod-api"))).To(MatchError(mention("uses the IP 127.1.0.51")))
		f.patch(f.cluster("prod"), `{"spec":{"controlPlaneEndpoint":{"host":"127.1.0.52"},"topology":{"variables":[{"name":"vip","value":"127.1.0.52"}]}}}`)
		f.expectCluster("prod", isFalse(ippoolv1.AddressChangedReason, "now has 127.1.0.52", "claim has 127.1.0.51"))
		Expect(f.kubectl("check")).To(exitWith(3, "Cluster prod", ippoolv1.AddressChangedReason))
		f.followCluster("prod", "have the new one claimed")
		Eventually(f.allocations).Should(HaveKeyWithValue("prod-api", "127.1.0.52"))
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.52"))
	})

	It("serves the Clusters of other namespaces that it allows, from their own pools", func() {
		f := vipFleet(vipRange)
		tenant := f.tenant()
		Expect(tenant.Create(ctx, tenant.cluster("prod"))).To(MatchError(mention("spec.allowedNamespaces", tenant.namespace)))
		advice := []string{"each Cluster's own namespace", "GlobalInClusterIPPool"}
		Expect(f.warningsOf(func(s site) { s.patch(f.apiTemplate(), `{"spec":{"allowedNamespaces":{}}}`) })).To(ConsistOf(mention(advice...)))
		tenant.add("prod")
		tenant.expectCluster("prod", isFalse(ippoolv1.PoolNotFoundReason))
		Eventually(stored(f.site, f.apiTemplate())).Should(haveCondition(ready, isFalse(ippoolv1.PoolNotFoundReason, advice...)))

		tenant.createPoolOf("127.2.0.10-127.2.0.19", 16)
		tenant.wrap()
		Expect(tenant.awaitAddresses("prod")).To(haveVIP("127.2.0.10"))
		Eventually(stored(f.site, f.apiTemplate())).Should(haveCondition(ready, isTrue(ippoolv1.ReadyReason, advice...)))
	})

	It("serves them all from one cluster-scoped pool, as the docs say", Serial, func() {
		needsControllerManager()
		f := emptyFleet()
		f.pool.Kind = global
		f.createPoolOf(vipRange, 16)
		DeferCleanup(func() { Eventually(f.Delete).WithArguments(ctx, f.poolObject()).Should(Succeed()) })
		Expect(f.createWithWarnings(f.claimTemplate("api", claimSpec{PoolRef: f.pool, Variable: "vip", AllowedNamespaces: &metav1.LabelSelector{}}))).To(BeEmpty())
		f.createVIPClass("api", vipVariables)
		for _, ip := range []string{"127.1.0.10", "127.1.0.11"} {
			tenant := f.tenant()
			tenant.add("prod")
			Expect(tenant.awaitAddresses("prod")).To(haveAddresses("api", ip))
			// Every later move would copy the pool.
			DeferCleanup(tenant.remove, tenant.cluster("prod"))
		}
	})

	It("can be written only by somebody who could make its claims", func() {
		f := vipSite(vipRange)
		editor := f.user("editor")
		Expect(editor.Create(ctx, f.apiTemplate())).To(MatchError(mention("needs the right to create ipaddressclaims.ipam.cluster.x-k8s.io in namespace " + f.namespace)))
		f.grant(editor, "create", "ipaddressclaims")
		Expect(editor.Create(ctx, f.apiTemplate())).To(Succeed())
		Expect(editor.Create(ctx, f.claimTemplate("all", claimSpec{AllowedNamespaces: &metav1.LabelSelector{}}))).To(MatchError(mention("spec.allowedNamespaces", "across the cluster")))
	})

	It("has its mistakes refused on apply, with the field and the fix, and shown in a condition otherwise", func() {
		f := vipFleet(vipRange)
		count, endpoint := new(int32(2)), &ippoolv1.ControlPlaneEndpoint{}
		create := func(spec claimSpec) error { return f.Create(ctx, f.claimTemplate("more", spec), client.DryRunAll) }
		Expect(create(claimSpec{Count: count, ControlPlaneEndpoint: endpoint})).To(MatchError(mention("spec.count", "remove count")))
		Expect(create(claimSpec{Count: new(int32(65))})).To(MatchError(mention("spec.count", "64")))
		Expect(create(claimSpec{Variable: "{{ .vip }}"})).To(MatchError(mention("spec.variable", "bare name")))
		Expect(create(claimSpec{PoolRef: ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: "IPAddress", Name: "pool"}})).To(MatchError(mention("spec.poolRef", "is no pool")))
		for variable, fix := range map[string]string{"VIP": "write vip", "none": "Define it", "size": "of type integer", "ingress": "spec.count", "vip.host": "no variable vip.host"} {
			Expect(f.Patch(ctx, f.apiTemplate(), client.RawPatch(apitypes.MergePatchType, fmt.Appendf(nil, `{"spec":{"variable":%q}}`, variable)))).To(MatchError(mention("spec.variable", fix)))
		}

		Expect(f.Create(ctx, f.claimTemplate("list", claimSpec{Variable: "vip", Count: count}))).To(Succeed())
		Expect(f.Create(ctx, f.claimTemplate("twin", claimSpec{ControlPlaneEndpoint: endpoint}))).To(Succeed())
		for claims, fix := range map[string]string{"api; list": "is no name", "list": "of type array", "api, twin": "both set spec.controlPlaneEndpoint"} {
			Expect(f.ApplyYAML(ctx, f.namespace, f.vipClass(claims, vipVariables))).To(MatchError(mention(ippoolv1.ClaimsAnnotation, fix)))
		}
		Expect(f.Create(ctx, f.classless("prod", "list"))).To(MatchError(mention(ippoolv1.ClaimsAnnotation, "without a class")))
		Expect(f.Create(ctx, f.claimTemplate("ingress", claimSpec{Variable: "ingress", Count: count}))).To(Succeed())
		Expect(f.warningsOf(func(s site) { s.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "api, ingress, later") })).To(
			ContainElements(mention("ingress", "is optional", "Make it required"), mention("later", "not found")))

		By("losing its pool")
		f.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "api")
		f.remove(f.ippoolObject())
		f.add("prod")
		missing := isFalse(ippoolv1.PoolNotFoundReason, "IPPool pool does not exist")
		f.expectCluster("prod", missing)
		Eventually(stored(f.site, f.apiTemplate())).Should(And(haveCondition(ready, missing), HaveField("Status.Clusters.Waiting", HaveValue(BeEquivalentTo(1)))))
		f.wrap()
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.10"))
	})
})
