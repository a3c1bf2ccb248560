package e2e

import (
	"net/http"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// restore runs clusterctl move --from-directory.
func (s site) restore(dir string) {
	GinkgoHelper()
	output, err := runClusterctl(lab.Move{Namespace: s.namespace, To: s.Cluster, Directory: dir})
	Expect(err).NotTo(HaveOccurred(), output)
}

// resumeRestored ends the hold of a restored pool whose Clusters have no API server.
func (s site) resumeRestored() {
	GinkgoHelper()
	s.expect(paused, isTrue(ippoolv1.RestoredReason))
	Expect(s.kubectl("resume", s.ippool, "--force", "--yes")).To(exitWith(0, "resumed"))
}

// useAsWorkloadCluster makes another API server that of the site's Cluster, with a Node for each IP.
func (s site) useAsWorkloadCluster(workload *lab.Cluster, ips lab.Allocations) {
	GinkgoHelper()
	for name, ip := range ips {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.namespace + "-" + name}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}}}
		Expect(workload.Create(ctx, node)).To(Succeed())
		DeferCleanup(workload.Delete, ctx, node)
	}
	kubeconfig := &corev1.Secret{ObjectMeta: s.named(standin.ClusterName + "-kubeconfig"), Data: map[string][]byte{"value": must(os.ReadFile(workload.Kubeconfig))}}
	Expect(s.Create(ctx, kubeconfig)).To(Succeed())
}

var _ = Describe("A pool that is restored", Label("move", "plugin"), func() {
	It("keeps its IPs and waits, and then hands out none that the source has since the backup", func() {
		s := emptySite(namespaced)
		s.createPoolOf("10.80.0.10-10.80.0.99", 24)
		s.wrap()
		s.createCluster()
		before := s.fill(func() { s.allocateMany("node", 2, ownedByCluster) })
		backUp, restore, _ := strings.Cut(strings.NewReplacer("NAMESPACE", s.namespace, "DIR", GinkgoT().TempDir()+"/backup",
			"SOURCE", source.Kubeconfig, "TARGET", target.Kubeconfig).Replace(documented("restore.md", "sh", "--to-directory")), "\n")
		s.awaitMovable()
		s.shell(backUp, "")
		late := s.allocate("late", ownedByCluster)

		t := s.on(target)
		t.shell(restore, "")
		t.expect(paused, isTrue(ippoolv1.RestoredReason, "kubectl ippool resume"))
		t.request("new")
		Consistently(t.addresses).Should(HaveLen(len(before)))
		Expect(t.kubectl("resume", t.ippool, "--yes")).To(exitWith(3, "Cannot read the Nodes of Cluster "+t.namespace+"/prod", "add --force"))

		t.useAsWorkloadCluster(source, must(s.allocations()))
		Expect(t.kubectl("resume", t.ippool)).To(exitWith(3, late+" will be reserved", "Nothing was changed"))
		Expect(t.shell(strings.NewReplacer("NAMESPACE", t.namespace, "NAME", t.ippool).Replace(documented("restore.md", "sh", "ippool resume")), "yes\n")).To(mention("resumed"))
		Expect(t.awaitIP("new")).To(Equal("10.80.0.13"))
		Expect(t.reservedOn(t.namespace)()).To(Equal(late))
		Expect(t.kubectl("who", late)).To(exitWith(0, "Nodes had these IPs"))
	})

	It("waits although the backup was slow enough to find the ledger frozen", func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		dir, pausedCluster := GinkgoT().TempDir(), false
		output, err := runClusterctl(lab.Move{Namespace: s.namespace, From: s.Cluster, Directory: dir, Before: func(req lab.Request) bool {
			defer GinkgoRecover()
			if pausedCluster = pausedCluster || req.Is(http.MethodPatch, "clusters"); pausedCluster && req.Is(http.MethodGet, "ippools/"+s.ippool) {
				Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
			}
			return true
		}})
		Expect(err).NotTo(HaveOccurred(), output)
		s.expectLive(before)
		Eventually(s.reservations).Should(BeEmpty())

		t := s.on(target)
		t.restore(dir)
		Expect(get(t, t.ippoolObject()).Annotations[ippoolv1.LedgerAnnotation]).To(mention(`"held":true`))
		t.resumeRestored()
		t.expectLive(before)
	})

	It("runs no program that a Cluster's kubeconfig names, and serves once its pause is removed", func() {
		s, before := busySite(namespaced)
		t := s.on(target)
		t.restore(s.backUp())
		t.expect(paused, isTrue(ippoolv1.RestoredReason))
		Expect(t.Create(ctx, &corev1.Secret{ObjectMeta: t.named("prod-kubeconfig"), StringData: map[string]string{
			"value": "{apiVersion: v1, kind: Config, users: [{name: admin, user: {exec: {command: 'true', apiVersion: client.authentication.k8s.io/v1}}}]}",
		}})).To(Succeed())
		Expect(t.kubectl("resume", t.ippool, "--yes")).To(exitWith(3, "runs a program or reads a file"))
		t.overrideHold()
		t.expectLive(before)
	})
})
