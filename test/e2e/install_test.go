package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

func released(name string) []byte {
	GinkgoHelper()
	return must(os.ReadFile(tools.Release(name)))
}

func coreMetadata() []byte {
	return bytes.Replace(released("metadata.yaml"), []byte("major: 0, minor: 1,"), []byte("major: 1, minor: 14,"), 1)
}

// localRepositories writes clusterctl's repositories, with the release as v0.1.0 and again as v0.1.1,
// and with some components for Cluster API. It returns the configuration file that names them.
func localRepositories(dir string, clusterAPI []byte) string {
	GinkgoHelper()
	write := func(path string, content []byte) string {
		path = filepath.Join(dir, path)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, content, 0o600)).To(Succeed())
		return path
	}
	var ours string
	for _, version := range []string{"v0.1.1", "v0.1.0"} {
		write("ipam-ippool/"+version+"/metadata.yaml", released("metadata.yaml"))
		ours = write("ipam-ippool/"+version+"/ipam-components.yaml", bytes.ReplaceAll(released("ipam-components.yaml"), []byte(":v0.1.0"), []byte(":"+version)))
	}
	write("cluster-api/v1.14.2/metadata.yaml", coreMetadata())
	core := write("cluster-api/v1.14.2/core-components.yaml", clusterAPI)
	return write("clusterctl.yaml", fmt.Appendf(nil, `providers:
- {name: cluster-api, type: CoreProvider, url: %q}
- {name: ippool, type: IPAMProvider, url: %q}
cert-manager: {externallyProvisioned: "true"}`, core, ours))
}

// clusterctlWith returns a function that runs clusterctl on the site, with localRepositories.
func (s site) clusterctlWith(clusterAPI []byte) func(args ...string) {
	config := localRepositories(GinkgoT().TempDir(), clusterAPI)
	return func(args ...string) {
		GinkgoHelper()
		must(tools.RunClusterctl(ctx, append(args, "--config", config, "--kubeconfig", s.Kubeconfig)...))
	}
}

// unpackManager returns the path of the manager in the released image, and checks the image on the way.
func unpackManager() string {
	GinkgoHelper()
	top := must(layout.ImageIndexFromPath(tools.Release("image")))
	index := must(top.ImageIndex(must(top.IndexManifest()).Manifests[0].Digest))
	Expect(validate.Index(index)).To(Succeed())
	entry := must(index.IndexManifest()).Manifests[0]
	Expect(entry.Platform.Architecture).To(Equal(runtime.GOARCH))
	image := must(index.Image(entry.Digest))
	Expect(must(image.ConfigFile()).Config).To(And(HaveField("User", "65532:65532"), HaveField("Entrypoint", ConsistOf("/manager"))))

	content := mutate.Extract(image)
	defer content.Close()
	files := tar.NewReader(content)
	header := must(files.Next())
	Expect(header.Name).To(Equal("manager"))
	path := filepath.Join(GinkgoT().TempDir(), "manager")
	Expect(os.WriteFile(path, must(io.ReadAll(files)), header.FileInfo().Mode())).To(Succeed())
	binary := must(elf.Open(path))
	defer binary.Close()
	Expect(binary.ImportedLibraries()).To(BeEmpty())
	return path
}

var _ = Describe("The release", Label("production"), func() {
	It("has a checksum for each file", func() {
		sums := string(released("checksums.txt"))
		for _, file := range must(os.ReadDir(tools.Release(""))) {
			if !file.IsDir() && file.Name() != "checksums.txt" {
				Expect(sums).To(ContainSubstring("%x  %s\n", sha256.Sum256(released(file.Name())), file.Name()))
			}
		}
	})

	It("is installed, upgraded and deleted by clusterctl", func() {
		dir := GinkgoT().TempDir()
		bare, stop, err := lab.StartBare(filepath.Join(dir, "cluster"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		s := site{Cluster: bare, namespace: "capi-ippool-system"}
		clusterctl := s.clusterctlWith(must(os.ReadFile(filepath.Join(tools.ClusterAPI, "components.yaml"))))

		By("telling a user of the plugin what is not installed")
		for _, args := range [][]string{{"status"}, {"who", "10.0.0.1"}, {"check"}, {"adopt"}, {"pause", "a"}, {"resume", "a"}, {"release"}} {
			Expect(s.kubectl(args...)).To(exitWith(1, "CRD is not installed", "--context"), args[0])
		}

		s.installStandIns("cert-manager.io", "Issuer", "Certificate")
		clusterctl("init", "--core", "cluster-api:v1.14.2", "--bootstrap", "-", "--control-plane", "-", "--ipam", "ippool:v0.1.0")

		deployment := get(s, &appsv1.Deployment{ObjectMeta: s.named("capi-ippool-controller-manager")})
		pod := deployment.Spec.Template
		Expect(deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
		Expect(pod.Spec.Containers).To(ConsistOf(And(HaveField("Image", "localhost/ippool-manager:v0.1.0"), HaveField("SecurityContext.RunAsUser", BeNil()))))
		Expect(pod.Spec.SecurityContext).To(And(HaveField("RunAsUser", BeNil()), HaveField("RunAsGroup", BeNil()), HaveField("FSGroup", BeNil())), "OpenShift picks them")
		Expect(get(s, &policyv1.PodDisruptionBudget{ObjectMeta: s.named(deployment.Name)}).Spec.Selector).To(Equal(deployment.Spec.Selector))
		By("having its pod admitted under the restricted profile")
		pod.Name, pod.Namespace = "manager", s.namespace
		Expect(s.Create(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, client.DryRunAll)).To(Succeed())
		pod.Spec.SecurityContext = nil
		Expect(s.Create(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, client.DryRunAll)).To(MatchError(ContainSubstring("restricted")))

		clusterctl("upgrade", "apply", "--ipam", "ippool:v0.1.1")
		Expect(get(s, deployment).Spec.Template.Spec.Containers[0].Image).To(Equal("localhost/ippool-manager:v0.1.1"))
		webhooks := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-mutating-webhook-configuration"}}
		Expect(get(s, webhooks).Annotations).To(HaveKeyWithValue("cert-manager.io/inject-ca-from", "capi-ippool-system/capi-ippool-webhook"))

		s.expectPolicies(3)

		clusterctl("delete", "--ipam", "ippool")
		s.expectPolicies(0)
		s.expectGone(deployment)
		s.expectGone(webhooks)
		Expect(s.has(&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ippools.cluster.x-k8s.io"}})).To(BeTrue())
	})

	It("has an image whose manager passes a move with the Deployment's own arguments", Serial, func() {
		binary := unpackManager()
		Expect(exec.Command(binary, "--version").Output()).To(HavePrefix("ippool-manager v0.1.0 ("))
		objects := must(yaml.ToUnstructured(released("ipam-components.yaml")))
		var deployment appsv1.Deployment
		i := slices.IndexFunc(objects, func(obj unstructured.Unstructured) bool { return obj.GetKind() == "Deployment" })
		Expect(apiruntime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &deployment)).To(Succeed())
		Expect(deployment.Spec.Template.Spec.ServiceAccountName).To(Equal("capi-ippool-manager"), "the lab runs it as that")
		args := deployment.Spec.Template.Spec.Containers[0].Args
		for _, side := range []*lab.ManagementCluster{running.Source, running.Target} {
			withoutManager(side)
			Expect(side.StartBinary(ctx, binary, args...)).To(Succeed())
		}

		s, before := busySite(namespaced)
		s.moving().eagerly().complete().expectLive(before)
		s.expectEmpty()
	})

	It("can be taken out with its CRDs, which deletes no pool and changes no IP", Label("class", "plugin"), func() {
		needsControllerManager()
		m := must(lab.StartOne(ctx, GinkgoT().TempDir()))
		DeferCleanup(m.Stop)
		f := emptyFleet().on(m.Cluster)
		Expect(f.EnsureNamespace(ctx, f.namespace)).To(Succeed())
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())
		f.createClass("nodes")
		s, idle := f.launch("prod"), f.launch("idle")
		ip := s.allocate("node", viaTemplate("prod"))
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		Expect(s.kubectl("release")).To(exitWith(3, "would stamp its IPPool again"))

		Expect(m.KillManager()).To(Succeed())
		for _, webhooks := range []client.Object{&admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}} {
			Expect(s.DeleteAllOf(ctx, webhooks, client.MatchingLabels{"cluster.x-k8s.io/provider": "ipam-ippool"})).To(Succeed())
		}
		crds := []client.Object{
			&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ippools.cluster.x-k8s.io"}},
			&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ippooltemplates.cluster.x-k8s.io"}},
			&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ipaddressclaimtemplates.cluster.x-k8s.io"}},
			&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ipreservations.cluster.x-k8s.io"}},
			&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ipslices.cluster.x-k8s.io"}},
		}
		for _, crd := range crds {
			Expect(s.Delete(ctx, crd)).To(Succeed())
		}
		Expect(s.kubectl("release", "-A")).To(exitWith(0, "depend on the redirect", "node", "InClusterIPPool prod-nodes"))
		for _, crd := range crds {
			s.expectGone(crd)
		}

		Consistently(stored(idle, idle.poolObject())).Should(WithTransform(marksOn, BeEmpty()))
		Expect(s.awaitIP("node")).To(Equal(ip))
		s.expectServing()
		Expect(s.kubectl("adopt", "--apply")).To(exitWith(1, "IPPool CRD is not installed"))
		Expect(s.kubectl("check")).To(exitWith(3, "ClaimStaysBehind"))

		By("serving as the target of a check")
		Expect(clusterSite(namespaced).kubectl("check", "--to-kubeconfig", m.Kubeconfig)).To(exitWith(3, "MissingCRD", "IPPool.cluster.x-k8s.io", "NoManager"))

		By("having a Cluster API that is too old")
		Expect(s.Patch(ctx, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ipaddressclaims." + ipamGroup}},
			client.RawPatch(types.JSONPatchType, []byte(`[{"op":"test","path":"/spec/versions/2/name","value":"v1beta2"},{"op":"replace","path":"/spec/versions/2/served","value":false}]`)))).To(Succeed())
		Eventually(s.kubectl).WithArguments("check").Should(exitWith(1, "upgrade Cluster API"))
	})
})
