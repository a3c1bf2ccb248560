package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("The Ready condition names the cause, and heals once that is fixed, for", func() {
	It("a full pool that more addresses would not help, and one that is stamped", func() {
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.AddressCount = 1 })
		f.createPoolOf("10.9.0.7", 32)
		f.wrap()
		f.request("single")
		f.expect(ready, isFalse(ippoolv1.ExhaustedReason, "spec.allocateReservedIPAddresses to true"))
		f.patch(f.poolObject(), `{"spec":{"allocateReservedIPAddresses":true}}`)
		Expect(f.awaitIP("single")).To(Equal("10.9.0.7"))

		s := f.launch("prod")
		s.allocate("first")
		s.request("second")
		s.expect(ready, isFalse(ippoolv1.ExhaustedReason, "IPPoolTemplate nodes", "addressCountVariable"))
		f.setVariables("prod", `[{"name":"size","value":2}]`)
		s.awaitIP("second")
	})

	It("a missing pool", func() {
		s := emptySite(namespaced)
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.expect(ready, isFalse(ippoolv1.PoolNotFoundReason, s.pool.Name, "Create it in namespace "+s.namespace))
		s.request("early", viaIPPool)

		s.createPool()
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(s.awaitIP("early")).To(Equal("10.0.0.10"))
	})

	It("a second IPPool on one pool", func() {
		first := wrappedSite(namespaced)
		second := first
		second.ippool = "another"
		ippool := second.ippoolObject()
		ippool.Spec.Paused = new(true)
		Expect(second.Create(ctx, ippool)).To(Succeed())
		second.expect(ready, isFalse(ippoolv1.AlreadyWrappedReason, "IPPool pool already wraps", "Delete one"))
		first.expectLive(must(first.allocations()))

		first.remove(first.ippoolObject())
		second.expect(ready, isTrue(ippoolv1.ReadyReason))
		second.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
	})

	It("an exhausted pool with claims waiting", func() {
		s := emptySite(namespaced)
		s.createPoolOf("10.0.0.10", 24)
		s.wrap()
		s.allocate("first", viaIPPool)
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Free", HaveValue(BeZero())))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		s.request("starved", viaIPPool)
		s.expect(ready, isFalse(ippoolv1.ExhaustedReason, "starved", "Add addresses"))

		s.patch(s.poolObject(), `{"spec":{"addresses":["10.0.0.10-10.0.0.11"]}}`)
		Expect(s.awaitIP("starved")).To(Equal("10.0.0.11"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("a policy that refuses the manager's writes", Serial, func() {
		s := wrappedSite(namespaced)
		refused := s.refuseFinalizers()
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Total", Not(BeNil())))
		version := get(s, s.ippoolObject()).ResourceVersion

		Expect(s.Create(ctx, refused.ippoolObject())).To(Succeed())
		refused.expect(ready, isFalse(ippoolv1.RequestFailedReason, "finalizers are against policy"))
		Expect(s.kubectl("status", refused.ippool)).To(exitWith(0, ippoolv1.RequestFailedReason, "finalizers are against policy"))
		Expect(s.kubectl("resume", refused.ippool, "--timeout=1s")).To(exitWith(1, "took no effect", "finalizers are against policy"))
		Consistently(stored(s, s.ippoolObject())).Should(HaveField("ResourceVersion", version), "the other IPPool is left alone")
		Eventually(s.series).Should(HaveKey("ippool_condition " + refused.ippool + " RequestFailed False Ready"))

		s.liftPolicy()
		refused.expect(ready, isFalse(ippoolv1.AlreadyWrappedReason))
	})

	It("a claim that was stored while the webhook was not installed, until the manager has created it again", Serial, func() {
		s := wrappedSite(namespaced)
		admits := func() bool {
			claim := s.newClaim("probe", viaIPPool)
			Expect(s.Create(ctx, claim, client.DryRunAll)).To(Succeed())
			return claim.Spec.PoolRef == s.ippoolRef()
		}
		config := get(s, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-mutating-webhook-configuration"}})
		s.remove(config)
		Eventually(admits).Should(BeTrue())
		s.createCluster()
		s.request("owned", viaIPPool, func(s site, claim *ipamv1.IPAddressClaim) {
			claim.Finalizers = []string{"example.com/protection"}
			Expect(controllerutil.SetControllerReference(get(s, s.clusterObject()), claim, s.Scheme())).To(Succeed())
		})
		Expect(serverSideApply(s, s.claimManifest("v1beta2"))).To(Succeed())
		s.expect(ready, isFalse(ippoolv1.StrandedClaimsReason, "node", "owned"))
		s.annotate(s.claimObject("owned"), "example.com/still", "writable")
		Consistently(stored(s, s.claimObject("node"))).Should(HaveField("UID", get(s, s.claimObject("node")).UID))

		config.ResourceVersion = ""
		Expect(s.Create(ctx, config)).To(Succeed())

		Expect(s.awaitIP("node")).NotTo(Equal(s.awaitIP("owned")))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(get(s, s.claimObject("owned"))).To(And(
			HaveField("Finalizers", ContainElement("example.com/protection")), HaveField("OwnerReferences", HaveLen(1)), haveAnnotation("example.com/still")))
		Expect(serverSideApply(s, s.claimManifest("v1beta2"))).To(Succeed())
	})
})

// refuseFinalizers returns the site with another IPPool, to which a policy keeps the manager from adding its finalizer.
func (s site) refuseFinalizers() site {
	GinkgoHelper()
	refused := s
	refused.ippool = "refused"
	s.enforcePolicy(`{apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [ippools], resourceNames: [refused]}`,
		`{expression: "!has(object.metadata.finalizers)", message: finalizers are against policy}`)
	Eventually(func() error {
		probe := refused.ippoolObject()
		probe.Finalizers = []string{ippoolv1.Finalizer}
		return s.Create(ctx, probe, client.DryRunAll)
	}).Should(MatchError(ContainSubstring("against policy")))
	return refused
}
