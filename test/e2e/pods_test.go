package e2e

import (
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

const managerDeployment = "capi-ippool-controller-manager"

func (s site) pods() ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.List(ctx, &pods, client.InNamespace(s.namespace))
	return pods.Items, err
}

func (s site) awaitRollout() {
	GinkgoHelper()
	s.shell("kubectl rollout status --timeout 3m -n "+s.namespace+" deployment/"+managerDeployment, "")
}

// awaitPods waits until the manager's pods are two ready ones of a version, and those before them have ended.
func (s site) awaitPods(version string) {
	GinkgoHelper()
	s.awaitRollout()
	Eventually(s.pods, "2m").Should(And(HaveLen(2), HaveEach(And(HaveField("DeletionTimestamp", BeNil()), HaveField("Status.ContainerStatuses",
		ConsistOf(And(HaveField("Ready", true), HaveField("RestartCount", BeZero())))), HaveField("Spec.Containers", ConsistOf(HaveField("Image", HaveSuffix(":"+version))))))))
}

// servesCertificate checks that a pod's webhook server has a certificate.
func servesCertificate(pod corev1.Pod, certificate []byte) error {
	conn, err := tls.Dial("tcp", pod.Status.PodIP+":9443", &tls.Config{
		RootCAs: must(cert.NewPoolFromBytes(certificate)), ServerName: "capi-ippool-webhook-service." + pod.Namespace + ".svc", MinVersion: tls.VersionTLS12,
	})
	if err != nil {
		return err
	}
	return conn.Close()
}

// The specs share one node, and each goes on from the installation that the last has left.
var _ = Describe("The manager as pods", Label("pods"), Serial, Ordered, ContinueOnFailure, func() {
	var s site
	helmUpgrade := func(args ...string) {
		GinkgoHelper()
		must(helm(append([]string{"upgrade", "ippool", chart(), "-n", s.namespace, "--kubeconfig", s.Kubeconfig}, args...)...))
	}
	BeforeAll(func() {
		m := must(lab.StartWithNode(ctx, filepath.Join(running.Dir, "pods"), tools.Release("image"), filepath.Join(tools.OldRelease, "image")))
		DeferCleanup(m.Stop)
		Expect(m.TagImage(ctx, "localhost/ippool-manager:v0.1.0", "localhost/ippool-manager:v0.1.1")).To(Succeed())
		s = site{Cluster: m.Cluster, namespace: lab.ManagerNamespace}
		s.shell(strings.NewReplacer("helm ", tools.Helm+" ", "out/ippool-0.1.0", tools.OldRelease+"/ippool-0.1.0-old").Replace(documented("install.md", "sh", "helm install")), "")
		s.awaitPods("v0.1.0-old")
	})
	JustAfterEach(func() {
		if CurrentSpecReport().Failed() {
			Expect(os.CopyFS(must(os.MkdirTemp(running.Dir, "pod-logs-")), os.DirFS("/var/log/pods"))).To(Succeed())
		}
	})

	It("is upgraded by Helm from the last release, and loses no more than the calls that its pods drop as they stop", func() {
		t := startTraffic(s.Cluster)
		helmUpgrade()
		s.awaitPods("v0.1.0")

		t.expectServed()
		for _, refusal := range t.refusals {
			Expect(refusal).To(MatchError(MatchRegexp("failed calling webhook.*(connection refused|connection reset|broken pipe|EOF|closed)")))
		}
	})

	It("is restarted ten times during 2,000 claims with none refused and none unguarded", func() {
		t := startTraffic(s.Cluster)
		for restart := int64(1); restart <= 10; restart++ {
			s.shell("kubectl rollout restart -n "+s.namespace+" deployment/"+managerDeployment, "")
			s.awaitRollout()
			t.goOn(200*restart - t.made.Load())
		}
		s.awaitPods("v0.1.0")

		t.expectUndisturbed()
	})

	It("has one pod evicted at a time, unnoticed", func() {
		t, pods := startTraffic(s.Cluster), must(s.pods())
		evict := func(pod *corev1.Pod) error { return s.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{}) }
		Expect(evict(&pods[0])).To(Succeed())
		Eventually(stored(s, &appsv1.Deployment{ObjectMeta: s.named(managerDeployment)})).Should(HaveField("Status.UnavailableReplicas", BeEquivalentTo(1)))
		By("asking as kubectl drain does, until the disruption budget allows the next")
		Eventually(evict).WithArguments(&pods[1]).Should(Succeed())
		s.awaitPods("v0.1.0")

		t.expectUndisturbed()
	})

	It("has its certificate renewed by cert-manager, unnoticed", func() {
		t, secret := startTraffic(s.Cluster), &corev1.Secret{ObjectMeta: s.named("capi-ippool-webhook-cert")}
		old := get(s, secret).Data[corev1.TLSCertKey]
		By("setting the condition that cmctl renew sets")
		s.shell(fmt.Sprintf(`kubectl patch certificate capi-ippool-webhook -n %s --subresource status --type json -p '[{"op": "add", "path": "/status/conditions/-",
			"value": {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered", "lastTransitionTime": "'$(date -u +%%FT%%TZ)'"}}]'`, s.namespace), "")
		Eventually(stored(s, secret)).ShouldNot(HaveField("Data", HaveKeyWithValue(corev1.TLSCertKey, old)))
		for _, pod := range must(s.pods()) {
			Eventually(servesCertificate, "2m").WithArguments(pod, get(s, secret).Data[corev1.TLSCertKey]).Should(Succeed())
		}

		t.expectUndisturbed()
	})

	It("is upgraded by Helm to a later release, unnoticed", func() {
		t := startTraffic(s.Cluster)
		helmUpgrade("--set", "image.tag=v0.1.1")
		s.awaitPods("v0.1.1")

		t.expectUndisturbed()
	})

	It("is the target of a move, and the source of the move back", func() {
		shared := target
		target = s.Cluster
		DeferCleanup(func() { target = shared })
		home, before := busySite(namespaced)

		away := home.moving().complete()
		away.expectLive(before)
		home.expectEmpty()

		Eventually(away.CheckProvisioned).WithArguments(ctx, away.namespace, 0).Should(Succeed())
		Expect(away.moveByPlugin("--yes")).To(exitWith(0))
		home.expectLive(before)
		away.expectEmpty()
	})

	It("is installed and upgraded by clusterctl, with no claim stranded and no IP changed or given twice", func() {
		must(helm("uninstall", "ippool", "-n", s.namespace, "--kubeconfig", s.Kubeconfig))
		Eventually(s.pods, "2m").Should(BeEmpty())
		// Cluster API runs as a process, so clusterctl gets a stand-in that has no components.
		clusterctl := s.clusterctlWith([]byte("{apiVersion: v1, kind: Namespace, metadata: {name: capi-system}}"))
		clusterctl("init", "--core", "cluster-api:v1.14.2", "--bootstrap", "-", "--control-plane", "-", "--ipam", "ippool:v0.1.0")
		s.awaitPods("v0.1.0")

		By("claiming from a pool that is alone, and from two with one range. Claims on the last name it, and so need no manager")
		alone, t := startTraffic(s.Cluster), startTraffic(s.Cluster)
		overlapping := newSite(s.Cluster, namespaced).startTrafficOn(t.namespace)
		clusterctl("upgrade", "apply", "--ipam", "ippool:v0.1.1")
		s.awaitPods("v0.1.1")

		alone.expectServed()
		t.expectServed()
		overlapping.expectServed()
		ips := sets.New(slices.Collect(maps.Values(must(t.allocations())))...)
		Expect(must(overlapping.allocations())).To(HaveEach(Not(Satisfy(ips.Has))))
	})
})
