package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	formats "github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

const departedSlice = "10.0.0.2-10.0.0.9"

func forAllNamespaces(t *ippoolv1.IPPoolTemplate) {
	t.Spec.AllowedNamespaces = &metav1.LabelSelector{}
}

// listed returns the slices in the ledger of the fleet's template.
func (f fleet) listed() (string, error) {
	template, err := stored(f.site, f.template("nodes"))()
	ledger, _, _ := formats.ReadTemplateLedger(template)
	return ledger.Slices.String(), err
}

// reserved returns what is reserved on the fleet's network.
func (f fleet) reserved() (string, error) {
	return f.reservedOn(f.class.Namespace)()
}

// departedFleet returns a fleet that has reserved departedSlice, and the tenant on the target that has taken it along.
func departedFleet() (f, arrived fleet) {
	GinkgoHelper()
	f = bareFleet(forAllNamespaces)
	leaving := f.tenant()
	leaving.launch("prod")
	arrived = leaving.move()
	// clusterctl leaves a class that it does not delete paused.
	f.removePause(f.classObject())
	f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, departedSlice))
	return f, arrived
}

var _ = Describe("A slice that has moved away", Label("class"), func() {
	It("stays reserved however its template is applied again, and a list in the manifest is added", func() {
		f, _ := departedFleet()
		manifest := func(reserved ...string) *ippoolv1.IPPoolTemplate {
			t := f.newTemplate("nodes", forAllNamespaces)
			for _, list := range reserved {
				t.Annotations = map[string]string{ippoolv1.ReservedAnnotation: list}
			}
			return t
		}
		for i, apply := range []func(){
			func() { f.kubectlFile("apply", manifest("10.0.3.0/25")) },
			func() { f.dropAnnotations(f.template("nodes")) },
			func() { f.kubectlFile("replace --force", manifest()) },
		} {
			apply()
			Expect(f.launch(fmt.Sprint("new-", i)).slice()).To(ConsistOf(fmt.Sprintf("10.0.0.%d-10.0.0.%d", 10+8*i, 17+8*i)), "way %d", i)
			Eventually(stored(f.site, f.template("nodes"))).ShouldNot(haveAnnotation(ippoolv1.ReservedAnnotation))
		}
		Expect(f.reserved()).To(Equal(departedSlice + ", 10.0.3.0-10.0.3.127"))
	})

	It("stays reserved when the manager's ConfigMap is damaged and deleted, and the template too", Serial, func() {
		f, _ := departedFleet()
		store := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: lab.ManagerNamespace, Name: "ippool-slices"}}
		f.patch(store, `{"data":{"slices":"{"}}`)
		f.add("new")
		f.expectCluster("new", isFalse(ippoolv1.RequestFailedReason, "ippool-slices", "damaged", "delete it"))

		f.remove(f.template("nodes"))
		Expect(f.Delete(ctx, store)).To(Succeed())
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())

		Eventually(f.stamped("new-nodes").slice).Should(ConsistOf("10.0.0.10-10.0.0.17"))
		f.expectTemplate(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("is freed by kubectl ippool unreserve, which asks first and spares live slices", Label("plugin"), func() {
		f, _ := departedFleet()
		f.launch("live")

		Expect(f.kubectl("unreserve", "nodes", "10.0.0.0/24", "--yes")).To(exitWith(3, "10.0.0.10-10.0.0.17 is in the slice", "live-nodes"))
		Expect(f.kubectl("unreserve", "nodes", departedSlice)).To(exitWith(3, "will free "+departedSlice, "Nothing was changed"))
		Expect(f.kubectl("unreserve", "cippt/Nodes", "10.0.0.2", "-", "10.0.0.5,", "--dry-run")).To(exitWith(0, "will free 10.0.0.2-10.0.0.5"))
		Expect(f.kubectl("unreserve", "nodes", "10.0.1.0/24", "--yes")).To(exitWith(0, "No IPReservation has any"))
		Expect(f.kubectl("unreserve", "10.0.0.9-10.0.0.2")).To(exitWith(2, "RANGE", "swap"))
		Expect(f.kubectl("unreserve", "10.0.0.2/24", "--yes")).To(exitWith(2, "all of 10.0.0.0/24", "10.0.0.2 for the one IP"))
		Expect(f.kubectl("unreserve", "typo", departedSlice)).To(exitWith(1, `no IPPoolTemplate "typo"`))
		Expect(f.reserved()).To(Equal(departedSlice))

		Expect(f.kubectl("unreserve", "nodes", "10.0.0.2", "--yes")).To(exitWith(0, "Freed 10.0.0.2"))
		advice := meta.FindStatusCondition(get(f.site, f.template("nodes")).Status.Conditions, ippoolv1.SlicesReclaimedCondition).Message
		Expect(f.shell(strings.Replace(commandIn(advice, "free it with"), "RANGE", "10.0.0.3 - 10.0.0.9", 1), " Yes\n")).To(mention("Freed 10.0.0.3-10.0.0.9"))
		f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
		Expect(f.launch("heir").slice()).To(ConsistOf(departedSlice))
	})

	It("is free for carving again once it has come back and its Cluster is deleted", func() {
		needsControllerManager()
		f, arrived := departedFleet()
		arrived.moving().complete()
		back := arrived.on(source)
		back.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Eventually(f.reserved).Should(BeEmpty())
		back.remove(back.cluster("prod"))
		Eventually(f.listed).Should(BeEmpty())
		f.removePause(f.classObject())
		Expect(f.launch("heir").slice()).To(ConsistOf(departedSlice))
	})
})

var _ = Describe("A template that meets a slice which it did not carve", Label("class", "move"), func() {
	var f, t, arrived fleet
	var advice string
	BeforeEach(func() {
		f, arrived = departedFleet()
		Expect(f.launch("stays").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))
		t = f.on(target)
		Expect(t.Create(ctx, t.newTemplate("nodes", forAllNamespaces))).To(Succeed())
		t.add("new")
		t.expectCluster("new", isFalse(ippoolv1.ExhaustedReason, "carves the same range", "kubectl ippool split"))
		advice = meta.FindStatusCondition(get(t.site, t.cluster("new")).Status.Conditions, ippoolv1.IPPoolsReadyCondition).Message
		Expect(arrived.stamped("prod-nodes").allocate("rolls")).To(Equal("10.0.0.2"))
	})

	It("carves from its own share once the range is split as it advises, and takes more tenants", func() {
		command := strings.NewReplacer("THERE", source.Kubeconfig, "HERE", target.Kubeconfig, "--count N", "--count 256").Replace(commandIn(advice, "share the range with"))
		f.shell(command+" --yes", "")
		t.expectCluster("new", isTrue(ippoolv1.ReadyReason))
		Expect(t.stamped("new-nodes").slice()).To(ConsistOf("10.0.3.0-10.0.3.7"))

		second := f.tenant()
		Expect(second.launch("prod").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))
		Expect(second.move().stamped("prod-nodes").allocate("rolls")).To(Equal("10.0.0.18"))
		Expect(arrived.stamped("prod-nodes").allocate("rolls-again")).To(Equal("10.0.0.3"))
		Expect(t.launch("another").slice()).To(ConsistOf("10.0.3.8-10.0.3.15"))
		t.expectTemplate(ippoolv1.SlicesReclaimedCondition, isTrue(ippoolv1.SlicesReclaimedReason))
	})

	It("carves around the source's slices once the original has arrived", func() {
		t.remove(t.cluster("new"))
		f.move()
		Expect(t.launch("later").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))
		Eventually(t.reserved).Should(BeEmpty())

		By("making the template again on the source, as GitOps would")
		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())
		f.createClass("nodes")
		f.add("again")
		f.expectCluster("again", isFalse(ippoolv1.ExhaustedReason, "carves the same range"))
	})

	It("carves again once the operator has deleted the reservation as it advises", func() {
		Eventually(stored(arrived.site, arrived.stamped("prod-nodes").poolObject())).Should(HaveField("GetAnnotations()", HaveKeyWithValue(ippoolv1.CarvedByAnnotation, mention(","))))
		t.reserve(t.namespace, "10.0.0.10-10.0.0.17")
		t.shell(commandIn(advice, "go on with"), "")
		Eventually(t.stamped("new-nodes").slice).Should(ConsistOf("10.0.0.18-10.0.0.25"))
	})
})

var _ = Describe("The slice of a Cluster that is deleted while its template is gone", Label("class"), func() {
	It("is free for the next template", func() {
		needsControllerManager()
		f := bareFleet()
		s := f.launch("old")
		f.remove(f.template("nodes"))
		f.remove(f.cluster("old"))
		s.expectEmpty()

		Expect(f.Create(ctx, f.newTemplate("nodes"))).To(Succeed())
		Expect(f.launch("new").slice()).To(ConsistOf("10.0.0.2-10.0.0.9"))
	})
})
