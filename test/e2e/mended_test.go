package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apitypes "k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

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
