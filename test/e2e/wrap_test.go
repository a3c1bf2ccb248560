package e2e

import (
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("An IPPool", func() {
	It("turns Ready from the sample manifests, and a pause leaves the pool's spec intact despite v1alpha1", mainJob, func() {
		s := emptySite(namespaced)
		s.ippool, s.pool.Name = "system-pool", "system-in-cluster-pool"
		for _, sample := range must(filepath.Glob(filepath.Join(tools.Repository, "config", "samples", "*.yaml"))) {
			Expect(s.ApplyYAML(ctx, s.namespace, must(os.ReadFile(sample)))).To(Succeed())
		}
		Expect(get(s, s.ippoolObject()).Spec.ProviderRef.APIVersion).To(HaveSuffix("/v1alpha1"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(s.awaitIP("vip")).To(Equal("10.20.0.10"))
		Eventually(stored(s, s.ippoolObject())).Should(And(
			HaveField("Status.ObservedGeneration", int64(1)),
			HaveField("Status.Addresses", ippoolv1.AddressCounts{Total: new(int64(241)), Used: new(int64(1)), Free: new(int64(240))}),
			HaveField("Status.Claims", ippoolv1.ClaimCounts{Bound: new(int32(1)), Pending: new(int32(0))}),
		))

		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.setPaused(s.ippoolObject(), false)
		s.expect(paused, isFalse(ippoolv1.NotPausedReason))

		pool := get(s, &inclusterv1.InClusterIPPool{ObjectMeta: s.named(s.pool.Name)})
		Expect(pool.Spec.ExcludedAddresses).To(ConsistOf("10.20.0.100-10.20.0.103"))
		Expect(pool.Generation).To(BeEquivalentTo(1))
		Eventually(s.events).Should(ContainElements(ippoolv1.ReadyReason, ippoolv1.PausedBySpecReason, ippoolv1.NotPausedReason))
	})

	It("has a CRD that clusterctl moves, with the columns that an operator needs", func() {
		crd := get(site{Cluster: source}, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ippools.cluster.x-k8s.io"}})
		Expect(crd.Labels).To(And(HaveKey(clusterctlv1.ClusterctlMoveHierarchyLabel), HaveKeyWithValue("cluster.x-k8s.io/v1beta2", "v1beta1")))
		Expect(crd.Spec.Names.ShortNames).To(ConsistOf("cipp"))
		var columns []string
		for _, column := range crd.Spec.Versions[0].AdditionalPrinterColumns {
			columns = append(columns, column.Name)
		}
		Expect(columns).To(ContainElements("Kind", "Pool", "Ready", "Paused", "Total", "Used", "Free", "Age"))
	})

	It("caps the counts of an IPv6 /64", func() {
		s := emptySite(namespaced)
		s.createPoolOf("fd00:1::/64", 64)
		s.wrap()
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Total", HaveValue(Equal(ippoolv1.MaxAddressCount))))
	})

	DescribeTable("refuses a change to what it wraps", func(patch, complaint string) {
		s := wrappedSite(namespaced)
		Expect(s.Patch(ctx, s.ippoolObject(), client.RawPatch("application/merge-patch+json", []byte(patch)))).To(MatchError(mention(complaint, "immutable")))
		By("changing the version, which is ignored")
		s.patch(s.ippoolObject(), `{"spec":{"providerRef":{"apiVersion":"ipam.cluster.x-k8s.io/v9"}}}`)
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	},
		Entry("the name", `{"spec":{"providerRef":{"name":"other"}}}`, "spec.providerRef"),
		Entry("the kind", `{"spec":{"providerRef":{"kind":"GlobalInClusterIPPool"}}}`, "spec.providerRef"),
		Entry("the group", `{"spec":{"providerRef":{"apiVersion":"ipam.metal3.io/v1alpha2"}}}`, "spec.providerRef"),
		Entry("the Cluster", `{"spec":{"clusterName":"prod"}}`, "spec.clusterName"),
	)

	It("takes its marks and its pause off when it is deleted, and leaves the addresses alone", func() {
		s := clusterSite(namespaced)
		before := s.fill(func() {
			s.allocate("direct")
			s.allocate("redirected", viaIPPool)
		})
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		Expect(marksOn(get(s, s.claimObject("direct")))).NotTo(BeEmpty())

		s.remove(s.ippoolObject())

		Expect(marksOn(get(s, s.poolObject()))).To(BeEmpty())
		Expect(marksOn(get(s, s.claimObject("direct")))).To(BeEmpty())
		Expect(marksOn(get(s, s.claimObject("redirected")))).To(ConsistOf(ippoolv1.RedirectedFromAnnotation))
		Expect(s.allocations()).To(Equal(before))
		s.expectServing(before)
	})

	It("writes nothing at rest, nor after a restart", Serial, func() {
		s := clusterSite(namespaced)
		s.allocateMany("node", 2, viaIPPool)
		s.allocate("vip")
		Eventually(stored(s, s.ippoolObject())).Should(And(
			HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(87))),
			HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(3))),
			HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention("10.0.0.10-10.0.0.12", "prod")))))
		s.awaitRecord("vip")
		versions := func() []string {
			return []string{get(s, s.ippoolObject()).ResourceVersion, get(s, s.poolObject()).GetResourceVersion(), get(s, s.claimObject("vip")).ResourceVersion}
		}
		before := versions()

		withoutManager(running.Source)("--sync-period=1s")

		Consistently(versions, "3s").Should(Equal(before))
	})

	It("counts every claim after a restart, although they are listed in pages", Serial, func() {
		const count = 520
		s := wrappedSite(namespaced)
		DeferCleanup(func() {
			Expect(s.DeleteAllOf(ctx, &ipamv1.IPAddressClaim{}, client.InNamespace(s.namespace))).To(Succeed())
		})
		// The provider leaves a claim alone whose Cluster does not exist.
		for i := range count - 1 {
			s.request(fmt.Sprint("node-", i), viaIPPool, withClusterName)
		}
		restart := withoutManager(running.Source)
		s.request("the-last", withClusterName)
		restart()

		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims.Pending", HaveValue(BeEquivalentTo(count))))
	})
})

var _ = Describe("A new IPPool", func() {
	DescribeTable("is refused with the fix if its providerRef", func(spoil func(*ippoolv1.IPPoolSpec), mentions ...string) {
		s := emptySite(namespaced)
		s.createPool()
		wrong := s.ippoolObject()
		spoil(&wrong.Spec)
		Expect(s.Create(ctx, wrong)).To(MatchError(mention(mentions...)))
		s.wrap()
	},
		Entry("has its kind in the wrong letter case", func(spec *ippoolv1.IPPoolSpec) { spec.ProviderRef.Kind = "InclusterIpPool" },
			"spec.providerRef.kind", "letter case", "kind InClusterIPPool"),
		Entry("names a ConfigMap", func(spec *ippoolv1.IPPoolSpec) {
			spec.ProviderRef.APIVersion, spec.ProviderRef.Kind = "v1", "ConfigMap"
		},
			"spec.providerRef.apiVersion", "IPAM provider's pool"),
		Entry("has no version", func(spec *ippoolv1.IPPoolSpec) { spec.ProviderRef.APIVersion = ipamGroup },
			"spec.providerRef.apiVersion", "group/version"),
		Entry("has a space after the name", func(spec *ippoolv1.IPPoolSpec) { spec.ProviderRef.Name += " " },
			"spec.providerRef.name", "without spaces"),
	)
})
