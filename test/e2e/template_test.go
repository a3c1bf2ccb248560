package e2e

import (
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apitypes "k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

type templateChange = func(*ippoolv1.IPPoolTemplate)

func withSpec(json string) templateChange {
	return func(t *ippoolv1.IPPoolTemplate) { t.Spec.Provider.Spec = raw(json) }
}

func withRanges(from ...string) templateChange {
	return func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.From = from }
}

func withVariable(name, path string) templateChange {
	return func(t *ippoolv1.IPPoolTemplate) {
		t.Spec.Variables = append(t.Spec.Variables, ippoolv1.TemplateVariable{Name: name, Path: path})
	}
}

func withKind(kind string) templateChange {
	return func(t *ippoolv1.IPPoolTemplate) { t.Spec.Provider.Kind = kind }
}

func uncarved(t *ippoolv1.IPPoolTemplate) {
	t.Spec.Carve = nil
}

var _ = Describe("An IPPoolTemplate", Label("class"), func() {
	DescribeTable("is refused on apply if it has", func(change templateChange, mentions ...string) {
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes", change))).To(MatchError(mention(mentions...)))
	},
		Entry("a misspelt field", withSpec(`{"prefix":16,"gatway":"10.0.0.1"}`), "spec.provider.spec", `unknown field "spec.gatway"`),
		Entry("a value that the provider refuses", withSpec(`{"prefix":16,"gateway":"10.0.0"}`), "spec.provider.spec", "spec.gateway", "too short"),
		Entry("a prefix in quotes", withSpec(`{"prefix":"16"}`), "spec.provider.spec", "prefix"),
		Entry("a misspelt path", withVariable("gateway", "/spec/gatway"), `unknown field "spec.gatway"`, "spec.variables"),
		Entry("a path outside the spec", withVariable("gateway", "/metadata/name"), "spec.variables[0].path", "/spec/gateway"),
		Entry("a range that runs backwards", withRanges("10.0.0.0/24", "10.0.1.9-10.0.1.1"), "spec.carve.from[1]", "swap"),
		Entry("a range outside the gateway's subnet", withRanges("10.0.0.0/24", "10.1.0.0/24"), "spec.carve.from", "10.1.0.0-10.1.0.255 is outside"),
		Entry("a gateway outside every range's subnet", withSpec(`{"prefix":16,"gateway":"10.1.0.1"}`), "spec.provider.spec.gateway", "not in the subnet"),
		Entry("a kind in the wrong letter case", withKind("inclusterippool"), "spec.provider.kind", "kind InClusterIPPool"),
		Entry("a cluster-scoped kind", withKind(global), "spec.provider.kind", "cluster-scoped"),
		Entry("a kind that is no pool", withKind("IPAddress"), "spec.provider.kind", "is no pool"),
	)

	It("may leave required fields to its variables", func() {
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes", uncarved, withSpec(`{}`), withVariable("net.ranges", "/spec/addresses"), withVariable("net.prefix", "/spec/prefix")))).To(Succeed())
		f.createClass("nodes")
		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.InvalidVariableReason, "has no variable net"))
	})

	It("is warned of if it gives every Cluster the same addresses", func() {
		f := emptyFleet()
		Expect(f.createWithWarnings(f.newTemplate("nodes", uncarved, withSpec(`{"prefix":24,"addresses":["10.0.0.1"]}`)))).To(ConsistOf(mention("use spec.carve")))
	})

	It("takes ranges as people type them, and never lets one be taken away", func() {
		f := bareFleet(withSpec(`{"prefix":64}`), withRanges(" FD00::A ", "fd00::b - FD00::F", "fd00::10/127,"))
		Expect(f.launch("prod").slice()).To(ConsistOf("fd00::a-fd00::11"))
		shrink := client.RawPatch(apitypes.MergePatchType, []byte(`{"spec":{"carve":{"from":["fd00::b-fd00::ff"]}}}`))
		Expect(f.Patch(ctx, f.template("nodes"), shrink)).To(MatchError(mention("spec.carve.from", "only be appended", "put back fd00::a")))
	})
})

var _ = Describe("An edit", Label("class"), func() {
	It("that only adds reaches live pools, and any other waits for the Cluster to opt in", func() {
		f := bareFleet(withVariable("gateway", "/spec/gateway"))
		s, other := f.launch("prod"), f.launch("test")
		s.patch(s.poolObject(), `{"spec":{"excludedAddresses":["10.0.0.3"]}}`)

		f.patch(f.template("nodes"), `{"spec":{"metadata":{"labels":{"empty":""}}}}`)
		f.setVariables("prod", `[{"name":"size","value":12}]`)
		Eventually(s.slice).Should(Equal([]string{"10.0.0.2-10.0.0.9", "10.0.0.18-10.0.0.21"}))
		for _, obj := range []client.Object{s.poolObject(), s.ippoolObject(), other.poolObject(), other.ippoolObject()} {
			Eventually(stored(s, obj)).Should(HaveField("GetLabels()", HaveKeyWithValue("empty", "")))
		}
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		before := get(s, s.inClusterPool())

		f.setVariables("prod", `[{"name":"size","value":4},{"name":"gateway","value":"10.0.3.1"}]`)
		f.patch(f.template("nodes"), `{"spec":{"provider":{"spec":{"prefix":20}},"metadata":{"labels":{"empty":"full"}}}}`)
		s.expect(upToDate, isFalse(ippoolv1.UpdatePendingReason,
			`spec.gateway is "10.0.0.254" and is to be "10.0.3.1"`, "spec.prefix is 16 and is to be 20", "the label empty", "never shrinks", ippoolv1.AllowUpdateAnnotation))
		Expect(get(s, s.inClusterPool()).Spec).To(Equal(before.Spec))
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))

		f.annotate(f.cluster("prod"), ippoolv1.AllowUpdateAnnotation, "True")
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		before.Spec.Gateway, before.Spec.Prefix = "10.0.3.1", 20
		Expect(get(s, s.inClusterPool()).Spec).To(Equal(before.Spec))
		Expect(get(s, s.ippoolObject()).Labels).To(HaveKeyWithValue("empty", "full"))
		other.expect(upToDate, isFalse(ippoolv1.UpdatePendingReason))
	})

	It("that puts a gateway outside a slice's subnet reaches no pool, new or live", func() {
		f := bareFleet(withSpec(`{"prefix":24}`), withRanges("10.0.0.0/23"), withVariable("gateway", "/spec/gateway"))
		s := f.launch("prod")
		f.annotate(f.cluster("prod"), ippoolv1.AllowUpdateAnnotation, "true")
		for _, gateway := range []string{"10.0.111.1", "10.0.1.1"} {
			f.setVariables("prod", `[{"name":"gateway","value":"`+gateway+`"}]`)
			s.expect(upToDate, is(metav1.ConditionUnknown, ippoolv1.InvalidVariableReason, gateway+"/24", "not in the subnet"))
			Expect(get(s, s.inClusterPool()).Spec.Gateway).To(Equal("10.0.0.254"))
		}

		f.patch(f.template("nodes"), `{"spec":{"provider":{"spec":{"excludedAddresses":["10.0.0.1"]}}}}`)
		Eventually(stored(s, s.inClusterPool())).Should(HaveField("Spec.ExcludedAddresses", ConsistOf("10.0.0.1")), "a bad variable must not hold an exclusion up")

		typo := f.cluster("typo")
		typo.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: "gateway"}}
		typo.Spec.Topology.Variables[0].Value.Raw = []byte(`"10.0.111.1"`)
		Expect(f.Create(ctx, typo)).To(Succeed())
		f.expectCluster("typo", isFalse(ippoolv1.InvalidVariableReason, "10.0.111.1/24", "Correct the variable"))
		Expect(f.slices()).To(HaveLen(1))
		f.setVariables("typo", `[{"name":"gateway","value":"10.0.1.1"}]`)
		Eventually(f.stamped("typo-nodes").slice).Should(ConsistOf("10.0.1.2-10.0.1.9"))
	})

	It("that excludes IPs reaches live pools at once, and warns of one that is in use until that is released", func() {
		f := bareFleet()
		s := f.launch("prod")
		Expect(s.allocate("node")).To(Equal("10.0.0.2"))
		exclusions := func() []string { return get(s, s.inClusterPool()).Spec.ExcludedAddresses }

		Expect(s.warningsOf(func(s site) {
			s.patch(f.template("nodes"), `{"spec":{"provider":{"spec":{"excludedAddresses":["10.0.0.2 - 10.0.0.3"]}}}}`)
		})).To(ConsistOf(mention("10.0.0.2 is in use")))
		Eventually(exclusions).Should(ConsistOf("10.0.0.3"))
		s.expect(upToDate, isFalse(ippoolv1.UpdatePendingReason, "10.0.0.2", "once it is released"))
		s.awaitProvider()
		Expect(s.allocate("next")).To(Equal("10.0.0.4"))

		By("releasing the IP with a claim queued right behind")
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.awaitProvider()
		Expect(s.Delete(ctx, s.claimObject("node"))).To(Succeed())
		for i := range 4 {
			s.request(fmt.Sprint("eager-", i))
		}
		s.setPaused(s.ippoolObject(), false)
		s.expectGone(s.claimObject("node"))
		Eventually(s.allocations).Should(HaveEach(Not(BeEmpty())))
		Expect(s.allocations()).NotTo(ContainElement("10.0.0.2"))
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		Expect(exclusions()).To(ConsistOf("10.0.0.2", "10.0.0.3"))

		By("picking an excluded IP, as a provider does whose cache is behind")
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.awaitProvider()
		s.request("stale")
		address := s.addressObject("stale")
		address.Spec = ipamv1.IPAddressSpec{ClaimRef: ipamv1.IPAddressClaimReference{Name: "stale"}, PoolRef: s.pool, Address: "10.0.0.3", Prefix: new(int32(16))}
		Expect(controllerutil.SetControllerReference(get(s, s.claimObject("stale")), address, s.Scheme())).To(Succeed())
		Expect(s.Create(ctx, address)).To(Succeed())
		Expect(address.Spec.Address).To(Equal("10.0.0.9"))
	})

	It("never reaches the spec of a pool that something else manages", func() {
		f := bareFleet(uncarved, withSpec(`{"prefix":24,"addresses":["10.0.0.1 - 10.0.0.4"]}`))
		s, managed := f.launch("prod"), f.launch("test")
		managed.annotate(managed.poolObject(), clusterv1.ManagedByAnnotation, "terraform")
		f.annotate(f.cluster("test"), ippoolv1.AllowUpdateAnnotation, "")

		f.patch(f.template("nodes"), `{"spec":{"provider":{"spec":{"addresses":["10.0.0.1-10.0.0.6"]}}}}`)

		Eventually(s.slice).Should(Equal([]string{"10.0.0.1-10.0.0.4", "10.0.0.5-10.0.0.6"}))
		managed.expect(upToDate, isFalse(ippoolv1.ManagedExternallyReason, "spec.addresses"))
		Expect(get(managed, managed.inClusterPool()).Generation).To(BeEquivalentTo(1))
	})

	It("that takes the template or the annotation away deletes no pool", func() {
		f := bareFleet()
		s := f.launch("prod")
		f.remove(f.template("nodes"))
		s.expect(upToDate, is(metav1.ConditionUnknown, ippoolv1.TemplateNotFoundReason, "does not exist"))
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))

		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "")
		s.expect(upToDate, is(metav1.ConditionUnknown, ippoolv1.TemplateNotFoundReason, "no longer names"))
		f.expectCluster("prod", BeZero())
		Expect(s.allocate("node", viaTemplate("prod"))).To(Equal("10.0.0.2"))
	})
})

var _ = DescribeTable("A provider's snippet fits that provider's CRD", Label("class"), func(provider string) {
	s := emptySite(namespaced)
	Expect(s.ApplyYAML(ctx, "", must(os.ReadFile(filepath.Join(tools.ProviderCRDs, provider+".yaml"))))).To(Succeed())
	objects := must(yaml.ToUnstructured(must(tools.Sample("providers", provider+".yaml"))))
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	for i := range objects {
		objects[i].SetNamespace(s.namespace)
		Eventually(s.Create).WithArguments(ctx, &objects[i], strict).Should(Succeed())
	}
	Expect(&objects[0]).To(WithTransform((*unstructured.Unstructured).MarshalJSON, MatchRegexp(`"name":"nodes"`)))
}, Entry("vSphere", "vsphere"), Entry("Metal3", "metal3"))

var _ = Describe("A Cluster that waits for a broken template gets its pool", Serial, Label("class"), func() {
	It("once the template's kind is installed", func() {
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Provider.Kind = "TardyPool" })
		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.KindNotInstalledReason, "TardyPool"))
		f.awaitCalm("prod")

		crd := standin.CRD(schema.GroupVersionKind{Group: ipamGroup, Version: "v1", Kind: "TardyPool"})
		Expect(f.Create(ctx, crd)).To(Succeed())
		DeferCleanup(f.remove, crd)
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
	})

	It("once the template's reservations can be read", func() {
		f := bareFleet()
		By("damaging them while the webhook is not installed")
		config := get(f.site, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-validating-webhook-configuration"}})
		damage := func(text string, options ...client.PatchOption) error {
			return f.Patch(ctx, f.template("nodes"), client.RawPatch(apitypes.MergePatchType,
				[]byte(`{"metadata":{"annotations":{"`+ippoolv1.ReservedAnnotation+`":"`+text+`"}}}`)), options...)
		}
		f.remove(config)
		Eventually(func() error { return damage("10.0.0") }).Should(Succeed())
		config.ResourceVersion = ""
		Expect(f.Create(ctx, config)).To(Succeed())
		Eventually(func() error { return damage("10.0", client.DryRunAll) }).Should(MatchError(mention("is no IP address")))

		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.InvalidTemplateReason, ippoolv1.ReservedAnnotation))
		f.awaitCalm("prod")
		f.annotate(f.template("nodes"), ippoolv1.ReservedAnnotation, "10.0.0.2")
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(f.stamped("prod-nodes").slice()).To(ConsistOf("10.0.0.3-10.0.0.10"))
	})
})

// awaitCalm waits until Cluster API has made its changes to a new Cluster, each of which would wake the manager.
func (f fleet) awaitCalm(cluster string) {
	GinkgoHelper()
	Eventually(stored(f.site, f.cluster(cluster))).Should(And(
		HaveField("Status.Initialization.InfrastructureProvisioned", HaveValue(BeTrue())),
		HaveField("Status.Initialization.ControlPlaneInitialized", HaveValue(BeTrue()))))
}
