package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	sigsyaml "sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// shell runs a command line with the real kubectl and the released plugin on PATH, and returns what it prints.
func (s site) shell(command, input string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.Symlink(pluginPath(), filepath.Join(dir, "kubectl-ippool"))).To(Succeed())
	cmd := exec.Command("sh", "-c", command)
	cmd.Env = append(os.Environ(), "HOME="+dir, "KUBECONFIG="+s.Kubeconfig, "PATH="+strings.Join([]string{dir, tools.Kubernetes, os.Getenv("PATH")}, ":"))
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	GinkgoWriter.Printf("$ %s\n%s", command, output)
	Expect(err).NotTo(HaveOccurred(), string(output))
	return string(output)
}

// kubectlFile runs a verb such as replace on the manifest of obj, as it would be in Git.
func (s site) kubectlFile(verb string, obj client.Object) string {
	GinkgoHelper()
	obj.GetObjectKind().SetGroupVersionKind(must(s.GroupVersionKindFor(obj)))
	return s.shell("kubectl "+verb+" --validate=false -f -", string(must(sigsyaml.Marshal(obj))))
}

// follow runs the command that a condition's message gives after some words, just as it stands there.
func (s site) follow(conditionType, after string) {
	GinkgoHelper()
	s.shell(commandIn(must(s.condition(conditionType)()).Message, after), "")
}

func commandIn(message, after string) string {
	GinkgoHelper()
	found := regexp.MustCompile(regexp.QuoteMeta(after) + `.*?: (kubectl .*)`).FindStringSubmatch(message)
	Expect(found).To(HaveLen(2), "no command after %q in %q", after, message)
	return found[1]
}

// runbook returns the one block of commands in docs/move.md that has some words, for a move of the site's pool.
func (s site) runbook(words string) string {
	GinkgoHelper()
	return strings.NewReplacer("NAMESPACE", s.namespace, "NAME", s.ippool, "POOL", s.pool.Name, "SOURCE", source.Kubeconfig, "TARGET", target.Kubeconfig).
		Replace(documented("move.md", "sh", words))
}

// documented returns the one block of code on a page of the docs that is in that language and has some words.
func documented(page, language, words string) string {
	GinkgoHelper()
	var blocks []string
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile(filepath.Join(tools.Repository, "docs", page)))), -1) {
		if strings.Contains(block[1], words) {
			blocks = append(blocks, block[1])
		}
	}
	Expect(blocks).To(HaveLen(1), "the blocks in %s with %q", page, words)
	return blocks[0]
}

var _ = Describe("The runbook's advice", Label("move"), func() {
	It("brings over an IP that stayed behind, by copying its claim and its address", func() {
		s, before := busySite(namespaced)
		t := s.moving().at(1, http.MethodPatch, "clusters", func() bool { before["late"] = s.allocateUnlisted("late"); return true }).
			eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "missing: "+before["late"]))

		s.shell(strings.NewReplacer("CLAIM", "late", "ADDRESS", "late").Replace(s.runbook("patch --local")), "")
		t.shell(t.runbook(`"paused":false`), "")
		t.expectLive(before)
	})

	It("removes the copies of a move that was called off, and the next move is whole", func() {
		needsControllerManager()
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		s.shell(s.runbook(`"paused":false`), "")
		s.expectLive(before)

		t.shell(t.runbook("delete namespace"), "")
		Eventually(stored(t, t.clusterObject())).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		Expect(get(t, t.poolObject())).To(bePaused())
		Eventually(t.addresses).Should(HaveEach(HaveField("DeletionTimestamp", Not(BeNil()))))
		// The command reports the objects that go while it runs.
		t.shell(t.runbook("api-resources")+"true", "")
		t.expectGone(t.namespaceObject())

		s.moving().eagerly().complete().expectLive(before)
	})

	It("finishes the deletion in which clusterctl was killed", func() {
		s, before := busySite(namespaced)
		m, deleted := s.moving().eagerly(), false
		m.hooks = append(m.hooks, func(req lab.Request) bool {
			proceed := !deleted
			deleted = req.Is(http.MethodDelete, "ipaddresses")
			return proceed
		})
		m.interrupt()
		Expect(s.addresses()).To(ContainElement(HaveField("DeletionTimestamp", Not(BeNil()))))

		s.shell(s.runbook("delete-for-move"), "")
		Expect(s.addresses()).To(HaveLen(len(before) - 1))
		s.rollBack()
		s.expect(paused, And(isTrue(ippoolv1.MoveInterruptedReason), HaveField("Message", Not(mention("paused-")))))
		s.moving().eagerly().complete().expectLive(before)
	})

	It("makes an address without a claim or an owner move", func() {
		s, before := busySite(namespaced)
		s.createOrphan("printer", "10.0.0.10")
		s.expect(movable, isFalse(ippoolv1.AddressStaysBehindReason, "printer", clusterctlv1.ClusterctlMoveLabel))
		s.label(s.addressObject("printer"), clusterctlv1.ClusterctlMoveLabel)
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		Expect(get(s, s.addressObject("printer")).OwnerReferences).NotTo(BeEmpty(), "clusterctl could delete the pool first, and stick")

		t := s.moving().eagerly().complete()
		t.expect(ready, isTrue(ippoolv1.OrphanedAddressesReason, "printer (10.0.0.10)"))
		t.expectServing(before, lab.Allocations{"printer": "10.0.0.10"})
	})

	It("makes a claim movable that has lost its address on a paused pool, by restoring that or letting the pool serve", func() {
		s, before := busySite(namespaced)
		s.awaitRecord("vip-1")
		s.awaitRecord("vip-2")
		addresses := s.export(addressKind)
		s.annotate(s.poolObject(), clusterv1.PausedAnnotation, "maintenance")
		s.awaitProvider()
		s.loseAddress("vip-1")
		s.loseAddress("vip-2")
		s.expect(movable, isFalse(ippoolv1.AddressMissingReason, "vip-1, vip-2"))

		Expect(s.Create(ctx, &addresses[slices.IndexFunc(addresses, func(a unstructured.Unstructured) bool { return a.GetName() == "vip-1" })])).To(Succeed())
		Eventually(stored(s, s.addressObject("vip-1"))).Should(HaveField("OwnerReferences", Not(BeEmpty())), "clusterctl would leave it behind")
		s.removePause(s.poolObject())
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		s.moving().eagerly().complete().expectLive(before)
	})

	It("ends a hold by copying the ledger again, and by restoring a fenced claim's address", func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		t, ledger := s.on(target), s.export(ippoolKind)[0]
		Expect(t.EnsureNamespace(ctx, t.namespace)).To(Succeed())
		ledger.SetAnnotations(map[string]string{ippoolv1.LedgerAnnotation: "{"})
		Expect(t.Create(ctx, &ledger)).To(Succeed())
		for _, kind := range s.kinds()[:3] {
			for _, obj := range s.export(kind) {
				Expect(t.Create(ctx, &obj)).To(Succeed())
			}
		}
		t.expect(paused, isTrue(ippoolv1.LedgerUnreadableReason, "Copy the annotation "+ippoolv1.LedgerAnnotation))

		s.shell(s.runbook("ledger=$("), "")
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "0 of 5 addresses"))
		s.restoreAsBackupToolsDo(t)
		t.expectLive(before)
	})

	It("keeps check from passing a target whose copies are half deleted, and release --force changes no IP there", Label("plugin"), func() {
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		s.rollBack()
		s.expectLive(before)
		t.awaitProvider()
		Expect(t.Delete(ctx, t.claimObject("named"))).To(Succeed())
		Expect(s.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(3, "DeletedOnTarget", "named", "Removing the copies"))

		Expect(t.kubectl("release")).To(exitWith(3, "add --force"))
		Expect(t.kubectl("release", "--force")).To(exitWith(0))
		Expect(t.allocations()).To(Equal(before))
	})

	It("makes a claim move by removing the reference to an owner that does not", func() {
		s, before := busySite(namespaced)
		s.tieDown()
		before["tied"] = s.awaitIP("tied")
		s.patch(s.claimObject("tied"), `{"metadata":{"ownerReferences":null}}`)
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		s.moving().eagerly().complete().expectLive(before)
	})

	It("gives a stamped pool whose IPPool a restore did not bring a new one, once it is unpaused", Label("class"), func() {
		f := bareFleet()
		s := f.launch("prod")
		ip := s.allocate("node", viaTemplate("prod"))
		Eventually(stored(s, f.cluster("prod"))).Should(haveAnnotation(ippoolv1.StampedAnnotation))
		s.annotate(s.poolObject(), clusterv1.PausedAnnotation, "restore")
		s.expect(paused, isTrue(ippoolv1.PausedExternallyReason))
		s.remove(s.ippoolObject())
		f.expectCluster("prod", isFalse(ippoolv1.PoolMissingReason, "remove the cluster.x-k8s.io/paused annotation"))

		s.removePause(s.poolObject())
		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		s.expectLive(lab.Allocations{"node": ip})
	})
})
