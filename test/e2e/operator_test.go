package e2e

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// installCore has the operator install Cluster API itself, which it must have before any other provider.
func (s site) installCore() {
	GinkgoHelper()
	s.namespace = "capi-system"
	Expect(s.EnsureNamespace(ctx, s.namespace)).To(Succeed())
	var components bytes.Buffer
	compressor := gzip.NewWriter(&components)
	must(compressor.Write(must(os.ReadFile(filepath.Join(tools.ClusterAPI, "components.yaml")))))
	Expect(compressor.Close()).To(Succeed())
	release := &corev1.ConfigMap{
		ObjectMeta: s.named("v1.14.2"), Data: map[string]string{"metadata": string(coreMetadata())}, BinaryData: map[string][]byte{"components": components.Bytes()},
	}
	release.Labels, release.Annotations = map[string]string{"provider-components": "core"}, map[string]string{"provider.cluster.x-k8s.io/compressed": "true"}
	Expect(s.Create(ctx, release)).To(Succeed())
	Expect(s.ApplyYAML(ctx, s.namespace, []byte(`apiVersion: operator.cluster.x-k8s.io/v1alpha2
kind: CoreProvider
metadata: {name: cluster-api}
spec: {version: v1.14.2, fetchConfig: {selector: {matchLabels: {provider-components: core}}}}`))).To(Succeed())
	s.declareAvailable("CoreProvider", "cluster-api", "capi-controller-manager")
}

// declareAvailable stands in for the pods of a provider's Deployment, and waits until the operator calls the provider ready.
func (s site) declareAvailable(kind, name, deployment string) {
	GinkgoHelper()
	provider := &unstructured.Unstructured{}
	provider.SetGroupVersionKind(schema.GroupVersionKind{Group: "operator.cluster.x-k8s.io", Version: "v1alpha2", Kind: kind})
	provider.SetNamespace(s.namespace)
	provider.SetName(name)
	has := func(condition string) OmegaMatcher {
		return HaveField("Object", HaveKeyWithValue("status", HaveKeyWithValue("conditions",
			ContainElement(And(HaveKeyWithValue("type", condition), HaveKeyWithValue("status", "True"))))))
	}
	Eventually(stored(s, provider), "3m").Should(has("ProviderInstalled"))
	available := client.RawPatch("application/merge-patch+json", []byte(`{"status":{"conditions":[{"type":"Available","status":"True"}]}}`))
	Expect(s.Status().Patch(ctx, &appsv1.Deployment{ObjectMeta: s.named(deployment)}, available)).To(Succeed())
	Eventually(stored(s, provider)).Should(has("Ready"))
}

// upgradeByOperator offers the release again as v0.1.1, with another message in a policy, and waits for that message.
func (s site) upgradeByOperator() {
	GinkgoHelper()
	release := get(s, &corev1.ConfigMap{ObjectMeta: s.named("v0.1.0")})
	Expect(release.Data["components"]).To(ContainSubstring("one is running"))
	next := &corev1.ConfigMap{ObjectMeta: s.named("v0.1.1"), Data: release.Data}
	next.Labels = release.Labels
	next.Data["components"] = strings.ReplaceAll(next.Data["components"], "one is running", "one is up")
	Expect(s.Create(ctx, next)).To(Succeed())
	s.shell(`kubectl patch ipamproviders.operator.cluster.x-k8s.io ippool --type merge -p '{"spec":{"version":"v0.1.1"}}' -n `+s.namespace, "")
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-reserved-address"}}
	Eventually(stored(s, policy), "3m").Should(HaveField("Spec.Validations", ContainElement(HaveField("MessageExpression", ContainSubstring("one is up")))))
}

var _ = Describe("The Cluster API operator", extra, func() {
	It("installs, upgrades and removes the release by the commands and the manifest in the docs", func() {
		cluster, stop, err := lab.StartOperator(ctx, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		s := site{Cluster: cluster, namespace: lab.ManagerNamespace}
		s.installStandIns("cert-manager.io", "Issuer", "Certificate")
		s.installCore()

		s.shell("set -e\n"+strings.ReplaceAll(documented("install.md", "sh", "provider-components"), "out/", tools.Release("")+"/"), "")
		s.shell("kubectl apply -f -", documented("install.md", "yaml", "kind: IPAMProvider"))

		const name = "capi-ippool-controller-manager"
		s.declareAvailable("IPAMProvider", "ippool", name)
		Expect(get(s, &appsv1.Deployment{ObjectMeta: s.named(name)}).Spec.Template.Spec.Containers).To(ConsistOf(And(
			HaveField("Image", "localhost/ippool-manager:v0.1.0"), HaveField("Args", ConsistOf("--leader-elect")))))
		Expect(get(s, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ippools.cluster.x-k8s.io"}}).Labels).To(HaveKey(clusterctlv1.ClusterctlLabel))
		Expect(s.has(&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-mutating-webhook-configuration"}})).To(BeTrue())
		s.expectPolicies(3)

		By("applying the policies of the next release")
		s.upgradeByOperator()
		s.expectPolicies(3)

		By("removing the provider and its policies")
		s.shell("set -e\n"+documented("install.md", "sh", "kubectl delete ipamproviders"), "")
		s.expectPolicies(0)
	})
})
