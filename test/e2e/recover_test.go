package e2e

import (
	"net/http"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// recoverMove runs kubectl ippool recover on a move from the site to the other side.
func (s site) recoverMove(args ...string) outcome {
	GinkgoHelper()
	return s.kubectl(append([]string{"recover", "--to-kubeconfig", s.moving().destination().Kubeconfig}, args...)...)
}

// finishByRecover does what recover --finish says until it says that the namespace is on the target.
func (s site) finishByRecover() site {
	GinkgoHelper()
	out := s.recoverMove("--finish", "--yes")
	Expect(out).To(exitWith(0))
	if command := regexp.MustCompile(`clusterctl move .*`).FindString(out.Stderr); command != "" {
		Expect(command).To(mention("-n "+s.namespace, "--kubeconfig '"+s.Kubeconfig+"'"))
		s.moving().eagerly().complete()
		out = s.recoverMove("--finish", "--yes")
	}
	Expect(out).To(exitWith(0, "is on the target"))
	return s.moving().destination()
}

// killedAfter runs the plugin with args, and cuts it off from both sides after that many writes. It reports whether it got that far.
func (s site) killedAfter(writes int, args ...string) (killed bool) {
	GinkgoHelper()
	killed, err := lab.RunUntil(ctx, s.Cluster, s.moving().destination().Cluster, writes, pluginPath(), append(args, "--namespace", s.namespace, "--yes")...)
	Expect(err).NotTo(HaveOccurred())
	return killed
}

// emptyMachineSet is what a rollout leaves, for a moment, of the old Machines.
const emptyMachineSet = `apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineSet
metadata: {name: old}
spec:
  clusterName: prod
  replicas: 0
  template:
    spec:
      clusterName: prod
      bootstrap: {dataSecretName: none}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInMachineTemplate, name: old}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachineTemplate
metadata: {name: old}
spec: {template: {spec: {}}}`

var _ = Describe("kubectl ippool recover", Label("move", "plugin"), func() {
	It("aborts a move that was killed while copying, although it is killed itself again and again", func() {
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(2, http.MethodPost, "ipaddresses").interrupt()
		Expect(s.shell(s.runbook("recover -n NAMESPACE --kubeconfig SOURCE --to-kubeconfig TARGET\n"), "")).To(mention("stage Copying", "remove Cluster prod on the target"))

		By("refusing, and changing nothing")
		copies := must(t.allocations())
		Expect(t.recoverMove("--abort", "--yes")).To(exitWith(3, "swapped"))
		Expect(s.kubectl("recover", "--to-kubeconfig", s.Kubeconfig, "--abort")).To(exitWith(2, "one cluster"))
		Expect(s.kubectl("recover")).To(exitWith(2, "--to-kubeconfig is missing"))
		Expect(s.recoverMove("--abort", "--finish")).To(exitWith(2, "give one"))
		Expect(s.recoverMove("--abort")).To(exitWith(3, "add --yes"))
		Expect(s.recoverMove("--abort", "--dry-run", "-o", "json")).To(exitWith(0, `"stage": "Copying"`, `"unpause Cluster prod on the source"`))
		Expect(t.allocations()).To(Equal(copies))

		for writes := 2; s.killedAfter(writes, "recover", "--abort"); writes = 2*writes + 1 {
			Expect(t.serves()).To(BeFalse())
		}
		t.expectEmpty()
		t.expectGone(t.clusterObject())
		s.expectLive(before)
		Expect(s.recoverMove("--abort")).To(exitWith(0, "stage NotStarted", "is on the source"))
		Expect(t.recoverMove()).To(exitWith(0, "stage Moved"))
	})

	It("finishes a move of a class that was killed while deleting, without clusterctl and without unpausing the source", func() {
		f := sampleFleet("dual-stack")
		f.generate("prod", 2)
		Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 2).Should(Succeed())
		s := f.stamped("prod-nodes")
		before := must(s.allocations())
		t := s.moving().eagerly().killedAt(2, http.MethodDelete, "ipaddresses").interrupt()
		Expect(s.recoverMove("--abort", "--yes")).To(exitWith(3, "stage Deleting", "cannot serve again"))
		Expect(t.recoverMove("--finish", "--yes")).To(exitWith(3, "swapped"))

		Expect(s.killedAfter(7, "recover", "--finish")).To(BeTrue())
		Expect(s.shell(s.runbook("--finish"), "yes\n")).To(And(mention("is on the target"), Not(mention("clusterctl move", "unpause Cluster prod on the source"))))
		t.expectLive(before)
		Expect(get(t, f.classObject())).NotTo(bePaused())
		Expect(s.shell("kubectl get cluster-api -o name -n "+s.namespace, "")).NotTo(MatchRegexp(`(?m)^(cluster|clusterclass|machine\w*|ip\w+|inclusterippool)\.`))
		Expect(s.recoverMove("--finish")).To(exitWith(0, "stage Moved"))
	})

	It("takes an object for moved only if its owner takes it along", func() {
		s, before := busySite(namespaced)
		owner, child := &corev1.ConfigMap{ObjectMeta: s.named("owner")}, &corev1.ConfigMap{ObjectMeta: s.named("child")}
		owner.Labels = map[string]string{clusterctlv1.ClusterctlMoveLabel: ""}
		Expect(s.Create(ctx, owner)).To(Succeed())
		Expect(controllerutil.SetOwnerReference(owner, child, s.Scheme())).To(Succeed())
		Expect(s.Create(ctx, child)).To(Succeed())
		t := s.moving().eagerly().killedAt(2, http.MethodDelete, "ipaddresses").interrupt()
		Expect([]bool{t.has(owner), t.has(child)}).To(HaveExactElements(true, false))

		Expect(s.recoverMove("--finish", "--yes")).To(And(exitWith(0, "remove ConfigMap owner", "is on the target"), HaveField("Stdout", Not(mention("child")))))
		t.expectLive(before)
	})

	It("has clusterctl run again if the source has changed since, and check says so once", func() {
		s, before := busySite(namespaced)
		s.moving().eagerly().killedAt(2, http.MethodDelete, "ipaddresses").interrupt()
		s.rollBack()
		s.expect(paused, isTrue(ippoolv1.MoveInterruptedReason))
		check := s.kubectl("check")
		Expect(check).To(And(exitWith(3), HaveField("Stdout", Not(mention("paused-")))))
		Expect(strings.Count(check.Stdout, "kubectl ippool recover")).To(Equal(1))

		Expect(s.recoverMove()).To(exitWith(0, "another run of clusterctl"))
		s.finishByRecover().expectLive(before)
		s.expectEmpty()
	})

	It("finishes a move that stuck on a MachineSet which was deleted after clusterctl had listed it", func() {
		s, before := busySite(namespaced)
		Expect(s.ApplyYAML(ctx, s.namespace, []byte(emptyMachineSet))).To(Succeed())
		old := &clusterv1.MachineSet{ObjectMeta: s.named("old")}
		Eventually(stored(s, old)).Should(HaveField("Status.Replicas", Not(BeNil())))
		Expect(s.shell("kubectl get machinesets.cluster.x-k8s.io -n "+s.namespace, "")).To(mention("old"))

		output, err := s.moving().eagerly().
			at(1, http.MethodPatch, "clusters", func() bool { s.remove(old); return true }).
			killedAt(3, http.MethodGet, "machinesets/old").run()
		Expect(err).To(MatchError(lab.ErrKilled), output)
		Expect(output).To(mention(`\"old\" not found`))

		Expect(s.recoverMove()).To(exitWith(0, "stage Copying"))
		s.finishByRecover().expectLive(before)
		s.expectEmpty()
	})

	It("refuses unrelated pools of one name, and a Cluster that runs on both sides", func() {
		s, before := busySite(namespaced)
		t := s.on(target)
		t.createPool()
		t.wrap()
		t.allocate("own")
		Expect(s.recoverMove("--abort", "--yes")).To(exitWith(3, "is no copy of the source's"))
		t.remove(t.claimObject("own"))
		t.createCluster()
		Expect(s.recoverMove("--finish", "--yes")).To(exitWith(3, "Cluster prod is on both sides"))
		Expect(s.allocations()).To(Equal(before))
		Expect(get(t, t.clusterObject())).To(HaveField("DeletionTimestamp", BeNil()))
	})

	It("unpauses a source whose move was blocked", func() {
		s, before := busySite(namespaced)
		s.tieDown()
		before["tied"] = s.awaitIP("tied")
		s.moving().killedAt(1, http.MethodGet, "ippools/"+s.ippool).interrupt()
		s.expect(movable, HaveField("Status", BeEquivalentTo("False")))
		Eventually(s.recoverMove).Should(exitWith(0, "stage Blocked"))
		Expect(s.shell(s.runbook("--abort"), "y\n")).To(mention("is on the source"))
		Expect(get(s, &clusterv1.Cluster{ObjectMeta: s.named("prod")}).Spec.Paused).To(HaveValue(BeFalse()))
		s.expectLive(before)
	})

	It("does not call a move blocked that allow-move has let through", func() {
		s, _ := busySite(namespaced)
		s.tieDown()
		s.moving().killedAt(1, http.MethodGet, "ippools/"+s.ippool).interrupt()
		Eventually(s.recoverMove).Should(exitWith(0, "stage Blocked"))
		s.annotate(s.ippoolObject(), ippoolv1.AllowMoveAnnotation, "true")
		Expect(s.recoverMove()).To(exitWith(0, "stage Paused"))
	})
})
