package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	"sigs.k8s.io/cluster-api/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// installStandIns creates schemaless CRDs for the kinds of programs that need pods.
func (s site) installStandIns(group string, kinds ...string) {
	GinkgoHelper()
	for _, kind := range kinds {
		name := schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind}
		Expect(s.Create(ctx, standin.CRD(name))).To(Succeed())
		Eventually(s.RESTMapper().RESTMapping).WithArguments(name.GroupKind()).ShouldNot(BeNil())
	}
}

func chart() string {
	return tools.Release("ippool-0.1.0.tgz")
}

func helm(args ...string) (string, error) {
	cmd := exec.Command(tools.Helm, args...)
	cmd.Env = append(os.Environ(), "HOME="+GinkgoT().TempDir())
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return string(output), nil
}

var _ = Describe("The Helm chart", extra, func() {
	It("has the objects of kustomize, and no others", func() {
		want := slices.DeleteFunc(append(manifestsWith(optionalRights...), monitoringManifests()...), func(obj unstructured.Unstructured) bool { return obj.GetKind() == "Namespace" })
		Expect(helm("template", chart())).NotTo(ContainSubstring("kind: ClusterRole, name: capi-ippool-"), "no optional role is bound")
		got := must(yaml.ToUnstructured([]byte(must(helm("template", chart(), "-n", lab.ManagerNamespace,
			"--set", "rights.credentials=true,rights.owners=true,rights.poolGroups=true", "--set", "monitoring.enabled=true,image.repository=ippool-manager,image.tag=dev,image.pullPolicy=null")))))

		Expect(got).To(HaveLen(len(want)))
		for _, obj := range want {
			i := slices.IndexFunc(got, func(o unstructured.Unstructured) bool {
				return o.GetKind() == obj.GetKind() && o.GetName() == obj.GetName()
			})
			Expect(i).NotTo(Equal(-1), obj.GetName())
			unstructured.RemoveNestedField(got[i].Object, "metadata", "annotations", "helm.sh/resource-policy")
			if len(got[i].GetLabels()) == 0 {
				got[i].SetLabels(nil)
			}
			if obj.GetKind() != "Deployment" {
				Expect(got[i]).To(BeComparableTo(obj))
				continue
			}
			// As types, an empty field is the same as none.
			var fromChart, fromKustomize appsv1.Deployment
			Expect(sigsyaml.UnmarshalStrict(must(got[i].MarshalJSON()), &fromChart)).To(Succeed())
			Expect(sigsyaml.UnmarshalStrict(must(obj.MarshalJSON()), &fromKustomize)).To(Succeed())
			Expect(must(sigsyaml.Marshal(fromChart))).To(MatchYAML(must(sigsyaml.Marshal(fromKustomize))))
		}
	})

	It("names a value that is misspelt or of the wrong type", func() {
		Expect(helm("template", chart(), "--set", "replicaCount=3")).Error().To(MatchError(mention("replicaCount")))
		Expect(helm("template", chart(), "--set", "extraArgs=--v=4")).Error().To(MatchError(mention("extraArgs", "array")))
	})

	It("is installed, upgraded and uninstalled by Helm, which leaves the CRDs", func() {
		bare, stop, err := lab.StartBare(GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		s := site{Cluster: bare, namespace: "ipam"}
		s.installStandIns("cert-manager.io", "Issuer", "Certificate")
		s.installStandIns("monitoring.coreos.com", "ServiceMonitor", "PrometheusRule")
		follow := func(words string) {
			GinkgoHelper()
			s.shell(strings.NewReplacer("helm ", tools.Helm+" ", "out/", tools.Release("")+"/", lab.ManagerNamespace, s.namespace).Replace(documented("install.md", "sh", words)), "")
		}
		deployment := &appsv1.Deployment{ObjectMeta: s.named("capi-ippool-controller-manager")}
		webhooks := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-mutating-webhook-configuration"}}
		dashboard := &corev1.ConfigMap{ObjectMeta: s.named("capi-ippool-dashboard")}

		follow("helm install")
		Expect(get(s, deployment).Spec.Template.Spec.Containers).To(ConsistOf(HaveField("Image", "localhost/ippool-manager:v0.1.0")))
		Expect(get(s, webhooks)).To(And(
			HaveField("Annotations", HaveKeyWithValue("cert-manager.io/inject-ca-from", "ipam/capi-ippool-webhook")),
			HaveField("Webhooks", HaveEach(HaveField("ClientConfig.Service.Namespace", "ipam")))))
		Expect(s.has(dashboard)).To(BeFalse())

		values := filepath.Join(GinkgoT().TempDir(), "values.yaml")
		Expect(os.WriteFile(values, []byte(documented("install.md", "yaml", "extraArgs")), 0o600)).To(Succeed())
		must(helm("upgrade", "ippool", chart(), "-n", s.namespace, "--kubeconfig", s.Kubeconfig, "-f", values, "--set", "image.tag=v0.1.1"))
		upgraded := get(s, deployment).Spec
		Expect(upgraded.Replicas).To(HaveValue(BeEquivalentTo(3)))
		Expect(upgraded.Template.Spec.NodeSelector).To(HaveKey("node-role.kubernetes.io/control-plane"))
		Expect(upgraded.Template.Spec.Containers).To(ConsistOf(And(
			HaveField("Image", HaveSuffix(":v0.1.1")), HaveField("Resources.Limits", HaveKey(corev1.ResourceMemory)),
			HaveField("Args", Equal([]string{"--leader-elect", "--ippool-concurrency=20"})))))
		Expect(get(s, dashboard).Labels).To(And(HaveKeyWithValue("release", "prometheus"), HaveKey("grafana_dashboard")))

		s.expectPolicies(3)

		must(helm("uninstall", "ippool", "-n", s.namespace, "--kubeconfig", s.Kubeconfig))
		s.expectPolicies(0)
		s.expectGone(deployment)
		s.expectGone(webhooks)
		for _, crd := range []string{"ippools.cluster.x-k8s.io", "ippooltemplates.cluster.x-k8s.io", "ipaddressclaimtemplates.cluster.x-k8s.io", "ipreservations.cluster.x-k8s.io", "ipslices.cluster.x-k8s.io"} {
			Expect(get(s, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crd}}).DeletionTimestamp).To(BeNil())
		}
		follow("helm install")
		Expect(s.has(deployment)).To(BeTrue())
	})
})
