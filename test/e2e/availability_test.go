package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var shortLease = []string{"--leader-elect", "--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=500ms"}

// withReplicas runs two managers on a side for the rest of the spec, and returns the function that kills the leader.
func withReplicas(m *lab.ManagementCluster) (killLeader func() bool) {
	GinkgoHelper()
	withoutManager(m)
	replicas := must(m.StartReplicas(ctx, 2, shortLease...))
	DeferCleanup(replicas.Stop)
	Eventually(replicas.Leader).WithArguments(ctx).ShouldNot(BeNil())
	return func() bool { return Expect(must(replicas.Leader(ctx)).Kill()).To(Succeed()) }
}

var _ = Describe("With two managers, killing the leader", Serial, Label("production"), func() {
	It("on both sides in the middle of a move loses nothing", func() {
		killSource, killTarget := withReplicas(running.Source), withReplicas(running.Target)
		s, before := busySite(namespaced)

		t := s.moving().at(1, http.MethodPatch, "clusters", killSource).eagerly().at(3, http.MethodPost, "ipaddressclaims", killTarget).complete()

		t.expectLive(before)
		s.expectEmpty()
	})

	It("in a burst of claims loses nothing", func() {
		kill := withReplicas(running.Source)
		s := clusterSite(namespaced)
		for i := range 30 {
			if i == 15 {
				kill()
			}
			s.request(fmt.Sprint("node-", i), viaIPPool)
		}
		Eventually(stored(s, s.ippoolObject())).Should(And(
			HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(30))),
			HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention(`"10.0.0.10-10.0.0.39"`)))))
	})
})

var _ = Describe("The manager", Serial, Label("production"), func() {
	It("serves a renewed certificate without a restart", func() {
		dir := GinkgoT().TempDir()
		renew := func() *x509.CertPool {
			certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
			Expect(err).NotTo(HaveOccurred())
			Expect(os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600)).To(Succeed())
			Expect(os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600)).To(Succeed())
			return must(cert.NewPoolFromBytes(certificate))
		}
		greet := func(trusted *x509.CertPool) error {
			conn, err := tls.Dial("tcp", running.Target.WebhookAddress(), &tls.Config{RootCAs: trusted, MinVersion: tls.VersionTLS12})
			if err != nil {
				return err
			}
			return conn.Close()
		}
		first := renew()
		withoutManager(running.Target)("--webhook-cert-dir=" + dir)
		Expect(greet(first)).To(Succeed())

		Eventually(greet).WithArguments(renew()).Should(Succeed())
		Expect(greet(first)).NotTo(Succeed())
	})

	It("refuses templates without the feature gate, and wraps pools as ever", func() {
		stamped := bareFleet().launch("prod")
		withoutManager(running.Source)("--feature-gates=ClusterTopology=false")
		stamped.remove(stamped.ippoolObject())
		f := emptyFleet()
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(MatchError(mention("--feature-gates=ClusterTopology=true")))
		f.createPool()
		f.wrap()
	})
})

var _ = Describe("A manager with --namespace and --watch-filter", Serial, Label("production"), func() {
	It("takes on only the IPPools that both select", func() {
		selected, elsewhere := emptySite(namespaced), emptySite(namespaced)
		unlabelled := selected
		unlabelled.ippool, unlabelled.pool.Name = "unlabelled", "unlabelled"
		withoutManager(running.Source)("--namespace="+selected.namespace, "--watch-filter=blue")

		for _, s := range []site{elsewhere, unlabelled, selected} {
			s.createPool()
			ippool := s.ippoolObject()
			if s != unlabelled {
				ippool.Labels = map[string]string{clusterv1.WatchLabel: "blue"}
			}
			Expect(s.Create(ctx, ippool)).To(Succeed())
		}

		selected.expect(ready, isTrue(ippoolv1.ReadyReason))
		for _, s := range []site{elsewhere, unlabelled} {
			Consistently(stored(s, s.poolObject()), "500ms").Should(WithTransform(marksOn, BeEmpty()))
			Expect(get(s, s.ippoolObject())).NotTo(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		}
		Expect(elsewhere.allocate("node", viaIPPool)).To(Equal("10.0.0.10"), "the webhooks serve every namespace")
		Expect(get(elsewhere, elsewhere.claimObject("node")).Labels).To(BeEmpty(), "a copy of the claim would be fenced")
	})

	It("leaves no pool outside its scope blocked on the source or fenced on the target", func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		withoutManager(running.Source)("--namespace=default")
		withoutManager(running.Target)("--namespace=default", "--watch-filter=blue")

		s.moving().eagerly().complete().expectLive(before)
		s.expectEmpty()
	})
})

var _ = Describe("A manager with --namespace", Serial, Label("production"), func() {
	It("sees the other namespaces of a cluster-scoped pool", func() {
		s, other := newSite(source, global), newSite(source, global)
		other.pool = s.pool
		withoutManager(running.Source)("--namespace=" + s.namespace)
		Expect(other.EnsureNamespace(ctx, other.namespace)).To(Succeed())
		s.createPool()
		s.wrap()
		s.setPaused(s.ippoolObject(), true)
		Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))

		other.createOrphan("imported", "10.0.0.42")
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Used", HaveValue(BeEquivalentTo(1))))
	})
})

// scaleDownProvider does to a stand-in for the manager's Deployment what clusterctl upgrade does first.
func (s site) scaleDownProvider() {
	GinkgoHelper()
	Expect(s.ApplyYAML(ctx, s.namespace, []byte(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: stand-in, labels: {cluster.x-k8s.io/provider: ipam-ippool}},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: localhost/none}]}}}}`))).To(Succeed())
	s.patch(&appsv1.Deployment{ObjectMeta: s.named("stand-in")}, `{"spec":{"replicas":0}}`)
}

var _ = Describe("An IPAM provider's Deployment that is scaled to zero", Serial, Label("production"), func() {
	It("pauses the pools that need the guard, and only those, until the API server reaches a new manager", func() {
		s, alone := wrappedSite(namespaced), wrappedSite(namespaced)
		unwrapped := emptySite(namespaced)
		unwrapped.createPool()
		unwrapped.putOn(s.namespace, unwrapped.poolObject())
		s.expect(ippoolv1.OverlappingCondition, HaveField("Status", metav1.ConditionTrue))
		Expect(s.allocate("live")).To(Equal("10.0.0.10"))

		s.scaleDownProvider()
		Expect(get(s, s.poolObject())).To(bePaused())
		Expect(get(unwrapped, unwrapped.poolObject())).To(bePaused())
		s.expect(paused, isTrue(ippoolv1.ScaledDownReason))
		restart := withoutManager(running.Source)
		s.request("waits")
		unwrapped.request("waits")
		Expect(alone.allocate("served")).To(Equal("10.0.0.10"))
		Expect(unwrapped.addresses()).To(BeEmpty())

		By("starting a manager whose webhooks the API server cannot reach")
		aside := must(running.Source.StartAside(ctx))
		DeferCleanup(aside.Kill)
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims.Pending", HaveValue(BeEquivalentTo(1))))
		Expect(get(s, s.poolObject())).To(bePaused())

		restart()
		Expect([]string{s.awaitIP("waits"), unwrapped.awaitIP("waits")}).To(ConsistOf("10.0.0.11", "10.0.0.12"))
		s.expect(paused, isFalse(ippoolv1.NotPausedReason))
		Expect(marksOn(get(unwrapped, unwrapped.poolObject()))).To(BeEmpty())
	})

	It("pauses a pool outside the manager's scope too, which release frees if no manager comes back", func() {
		restart, s := withoutManager(running.Source), emptySite(namespaced)
		restart("--namespace=elsewhere")
		s.createPool()
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		DeferCleanup(s.Delete, ctx, s.reserve(s.namespace, "10.0.0.10"))
		Expect(s.allocate("live")).To(Equal("10.0.0.11"))

		s.scaleDownProvider()
		Expect(marksOn(get(s, s.poolObject()))).To(ConsistOf(ippoolv1.ScaledDownLabel, clusterv1.PausedAnnotation))

		Expect(running.Source.KillManager()).To(Succeed())
		Expect(s.kubectl("release")).To(exitWith(0))
		s.awaitProvider()
		Expect(s.allocate("next")).To(Equal("10.0.0.12"))
	})
})
