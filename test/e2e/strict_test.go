package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

var _ = Describe("A strict cluster", func() {
	It("is what the lab is: only who may delete an object may change its owners", func() {
		s := emptySite(namespaced)
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: editor}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: editor}, rules: [{apiGroups: [""], resources: [configmaps], verbs: [patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: editor},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: editor}, subjects: [{kind: ServiceAccount, name: editor}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: owned}}`))).To(Succeed())
		editor := must(s.As(ctx, client.ObjectKey{Namespace: s.namespace, Name: "editor"}, filepath.Join(GinkgoT().TempDir(), "kubeconfig")))
		own := client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"a","uid":"a"}]}}`))
		Eventually(editor.Patch).WithArguments(ctx, &corev1.ConfigMap{ObjectMeta: s.named("owned")}, own).Should(MatchError(mention("a resource you can't delete")))
	})

	It("finds no webhook rule for every group", func() {
		var (
			mutating   admissionv1.MutatingWebhookConfigurationList
			validating admissionv1.ValidatingWebhookConfigurationList
		)
		for _, list := range []client.ObjectList{&mutating, &validating} {
			Expect(source.List(ctx, list, client.MatchingLabels{clusterv1.ProviderNameLabel: "ipam-ippool"})).To(Succeed())
			Expect(list).To(HaveField("Items", ConsistOf(HaveField("Webhooks", HaveEach(HaveField("Rules", HaveEach(HaveField("APIGroups", Not(ContainElement("*"))))))))))
		}
	})

	It("without a Cluster API that is new enough has the manager exit, and say what it needs", func() {
		bare, stop, err := lab.StartBare(GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		// Cluster API v1.10 has its kinds at v1beta1 alone. This CRD stands in for it.
		Expect(bare.Create(ctx, standin.CRD(schema.GroupVersionKind{Group: clusterv1.GroupVersion.Group, Version: "v1beta1", Kind: clusterv1.ClusterKind}))).To(Succeed())

		output, err := exec.Command(tools.Manager, "--kubeconfig", bare.Kubeconfig, "--health-addr=0", "--diagnostics-address=0").CombinedOutput()

		Expect(err).To(MatchError("exit status 1"))
		Expect(string(output)).To(mention("does not serve clusters.cluster.x-k8s.io at v1beta2", "Cluster API v1.11 or later"))
	})
})
