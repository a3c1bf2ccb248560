package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

const departedSlice = "10.0.0.2-10.0.0.9"

func forAllNamespaces(t *ippoolv1.IPPoolTemplate) {
	t.Spec.AllowedNamespaces = &metav1.LabelSelector{}
}

func (f fleet) reserved() (string, error) {
	template, err := stored(f.site, f.template("nodes"))()
	return template.Annotations[ippoolv1.ReservedAnnotation], err
}

// departedFleet returns a fleet whose template reserves departedSlice for a Cluster that has moved away.
func departedFleet() fleet {
	GinkgoHelper()
	f := bareFleet(forAllNamespaces)
	leaving := f.tenant()
	leaving.launch("prod")
	Eventually(f.reserved).Should(Equal(departedSlice))
	leaving.move()
	// clusterctl leaves a class that it does not delete paused.
	f.removePause(f.classObject())
	f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, departedSlice))
	return f
}

var _ = Describe("A slice that has moved away", Label("class"), func() {
	It("stays reserved however its template is applied again", func() {
		f := departedFleet()
		manifest := func(reserved ...string) *ippoolv1.IPPoolTemplate {
			t := f.newTemplate("nodes", forAllNamespaces)
			for _, list := range reserved {
				t.Annotations = map[string]string{ippoolv1.ReservedAnnotation: list}
			}
			return t
		}
		for i, apply := range []func(){
			func() {
				Expect(f.kubectlFile("replace", manifest())).To(mention("were kept", "kubectl ippool unreserve"))
			},
			func() { f.kubectlFile("replace", manifest("10.0.3.0/24")) },
			func() { f.kubectlFile("apply", manifest("10.0.3.0/25")) },
			func() { f.kubectlFile("apply", manifest()) },
			func() { f.kubectlFile("apply --server-side --force-conflicts", manifest("10.0.3.0/26")) },
			func() { f.kubectlFile("apply --field-manager ci", manifest("10.0.3.0/27")) },
			func() { f.dropAnnotations(f.template("nodes")) },
			func() { f.kubectlFile("replace --force", manifest()) },
		} {
			// kubectl replace fails if the manager writes between its read and its write. The status is the manager's last.
			Eventually(stored(f.site, f.template("nodes"))).Should(And(
				HaveField("OwnerReferences", HaveLen(1)), HaveField("Status.Clusters.Served", HaveValue(BeEquivalentTo(i))),
				HaveField("Annotations", HaveKeyWithValue(ippoolv1.ReservedAnnotation, HavePrefix(fmt.Sprint("10.0.0.2-10.0.0.", 9+8*i)))),
				haveCondition(ippoolv1.SlicesReclaimedCondition, HaveField("Message", mention(departedSlice)))))
			apply()
			Expect(f.launch(fmt.Sprint("new-", i)).slice()).To(ConsistOf(fmt.Sprintf("10.0.0.%d-10.0.0.%d", 10+8*i, 17+8*i)), "way %d", i)
		}
		Eventually(f.reserved).Should(Equal("10.0.0.2-10.0.0.73, 10.0.3.0-10.0.3.255"))
	})

	It("is inherited by a template of another name on the same range", func() {
		f := departedFleet()
		f.remove(f.template("nodes"))
		Expect(f.Create(ctx, f.newTemplate("renamed"))).To(Succeed())
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "renamed")
		f.add("new")
		Eventually(f.stamped("new-renamed").slice).Should(ConsistOf("10.0.0.10-10.0.0.17"))
		Eventually(stored(f.site, f.template("renamed"))).Should(haveCondition(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, departedSlice)))
	})

	It("is kept from the target's template too, which is copied with the list and given a half of the range", func() {
		f := departedFleet()
		t := f.on(target)
		copied := f.newTemplate("nodes", forAllNamespaces)
		copied.Annotations = map[string]string{ippoolv1.ReservedAnnotation: must(f.reserved())}
		Expect(t.Create(ctx, copied)).To(Succeed())
		f.annotate(f.template("nodes"), ippoolv1.ReservedAnnotation, departedSlice+", 10.0.2.0/23")
		t.annotate(t.template("nodes"), ippoolv1.ReservedAnnotation, "10.0.0.0/23")

		Expect(f.launch("here").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))
		Expect(t.launch("there").slice()).To(ConsistOf("10.0.2.0-10.0.2.7"))
	})

	It("stays reserved when the manager's damaged ConfigMap is deleted", Serial, func() {
		f := departedFleet()
		store := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: lab.ManagerNamespace, Name: "ippool-slices"}}
		f.patch(store, `{"data":{"slices":"{"}}`)
		f.add("new")
		f.expectCluster("new", isFalse(ippoolv1.RequestFailedReason, "ippool-slices", "damaged"))
		f.expectTemplate(ready, isFalse(ippoolv1.RequestFailedReason, "delete it"))

		Expect(f.Delete(ctx, store)).To(Succeed())
		Eventually(f.stamped("new-nodes").slice).Should(ConsistOf("10.0.0.10-10.0.0.17"))
		f.expectTemplate(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("is freed by kubectl ippool unreserve, which asks first and spares live slices", Label("plugin"), func() {
		f := departedFleet()
		f.launch("live")
		Eventually(f.reserved).Should(Equal("10.0.0.2-10.0.0.17"))
		Expect(f.kubectl("unreserve", "nodes", "10.0.0.0/24", "--yes")).To(exitWith(3, "10.0.0.10-10.0.0.17 belongs to IPPool", "live-nodes"))
		Expect(f.kubectl("unreserve", "nodes", departedSlice)).To(exitWith(3, "will free "+departedSlice, "Nothing was changed"))
		Expect(f.kubectl("unreserve", "cippt/Nodes", "10.0.0.2", "-", "10.0.0.5,", "--dry-run")).To(exitWith(0, "will free 10.0.0.2-10.0.0.5"))
		Expect(f.kubectl("unreserve", "nodes", "10.0.1.0/24", "--yes")).To(exitWith(0, "reserves none of these"))
		Expect(f.kubectl("unreserve", "nodes", "10.0.0.9-10.0.0.2")).To(exitWith(2, "RANGE", "swap"))
		Expect(f.kubectl("unreserve", "typo", departedSlice)).To(exitWith(1, `no IPPoolTemplate "typo"`))
		Expect(f.reserved()).To(Equal("10.0.0.2-10.0.0.17"))

		advice := meta.FindStatusCondition(get(f.site, f.template("nodes")).Status.Conditions, ippoolv1.SlicesReclaimedCondition).Message
		Expect(f.shell(strings.Replace(commandIn(advice, "free it with"), "RANGE", departedSlice, 1), " Yes\n")).To(mention("has freed " + departedSlice))
		f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
		Expect(f.launch("heir").slice()).To(ConsistOf(departedSlice))
	})
})

var _ = Describe("The slice of a Cluster that is deleted while its template is gone", Label("class"), func() {
	It("is free for the next template", func() {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("old")
		Eventually(f.reserved).Should(Equal("10.0.0.2-10.0.0.9"))
		f.remove(f.template("nodes"))
		f.remove(f.cluster("old"))
		s.expectEmpty()
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())
		Expect(f.launch("new").slice()).To(ConsistOf("10.0.0.2-10.0.0.9"))
	})
})

// expectDisjoint waits for the namespace's pools, and checks that each has eight addresses of its own.
func (f fleet) expectDisjoint(count int) {
	GinkgoHelper()
	Eventually(f.slices).Should(HaveLen(count))
	var all iprange.Set
	for _, slice := range must(f.slices()) {
		Expect(slice.Count()).To(BeEquivalentTo(8))
		all = all.Union(slice)
	}
	Expect(all.Count()).To(BeEquivalentTo(count*8), "some slices overlap")
}

var _ = Describe("Two managers that both carve give disjoint slices", Label("class"), Serial, func() {
	It("when a leader that had stalled comes back", func() {
		withoutManager(running.Source)
		// The deadline is how long the old leader goes on after it has come back.
		replicas := must(running.Source.StartReplicas(ctx, 2, shortLease...))
		DeferCleanup(replicas.Stop)
		Eventually(replicas.Leader).WithArguments(ctx).ShouldNot(BeNil())
		f := bareFleet()
		f.launch("first")
		stalled := must(replicas.Leader(ctx))
		others := &lab.Replicas{All: slices.DeleteFunc(slices.Clone(replicas.All), func(r *lab.Replica) bool { return r == stalled })}

		Expect(syscall.Kill(stalled.PID(), syscall.SIGSTOP)).To(Succeed())
		Eventually(others.Leader).WithArguments(ctx).ShouldNot(BeNil())
		Expect(syscall.Kill(stalled.PID(), syscall.SIGCONT)).To(Succeed())
		var created sync.WaitGroup
		for i := range 10 {
			created.Go(func() { defer GinkgoRecover(); f.add(fmt.Sprint("c", i)) })
		}
		created.Wait()

		f.expectDisjoint(11)
		stalled.Abandon()
	})

	It("from two templates of one network, although one does not see the other's pools", func() {
		var gate sync.RWMutex
		flag, stop, err := running.Source.LagWatches(&gate, "inclusterippools", "ippooltemplates")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		blue := bareFleet()
		green := emptyFleet()
		Expect(green.Create(ctx, green.newTemplate("nodes", func(t *ippoolv1.IPPoolTemplate) { t.Spec.Metadata.Labels[ippoolv1.NetworkLabel] = blue.namespace }))).To(Succeed())
		green.createClass("nodes")
		withoutManager(running.Source)("--namespace=" + blue.namespace)
		DeferCleanup(must(running.Source.StartAside(ctx, flag, "--namespace="+green.namespace)).Kill)
		green.launch("first")

		gate.Lock()
		DeferCleanup(gate.Unlock)
		Expect(blue.launch("prod").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))
		green.add("prod")
		Eventually(green.slices).Should(HaveKey("prod-nodes"))
		Expect(green.stamped("prod-nodes").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))
	})
})
