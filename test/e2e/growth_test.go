package e2e

import (
	"net/http"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// standInForWorkloadCluster has Cluster API look for the Cluster's Nodes in the management cluster itself.
func (s site) standInForWorkloadCluster() {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: s.named(standin.ClusterName + "-kubeconfig"), Data: map[string][]byte{"value": must(os.ReadFile(s.Kubeconfig))}}
	secret.Labels = map[string]string{clusterv1.ClusterNameLabel: standin.ClusterName}
	Expect(s.Create(ctx, secret)).To(Succeed())
}

// joinNodes stands in for the kubelet of each Machine that has its IP, and returns the status of the MachineDeployment.
func (s site) joinNodes() (clusterv1.MachineDeploymentStatus, error) {
	var machines clusterv1.MachineList
	Expect(s.List(ctx, &machines, client.InNamespace(s.namespace))).To(Succeed())
	for _, machine := range machines.Items {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine.Name}, Spec: corev1.NodeSpec{ProviderID: machine.Spec.ProviderID}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		for _, trouble := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: trouble, Status: corev1.ConditionFalse})
		}
		if machine.Spec.ProviderID != "" && machine.DeletionTimestamp.IsZero() && !s.has(node) {
			Expect(s.Create(ctx, node)).To(Succeed())
		}
	}
	workers, err := stored(s, &clusterv1.MachineDeployment{ObjectMeta: s.named("workers")})()
	return workers.Status, err
}

func haveReplicas(all, available, current int) OmegaMatcher {
	count := func(field string, n int) OmegaMatcher { return HaveField(field, HaveValue(BeEquivalentTo(n))) }
	return And(count("Replicas", all), count("AvailableReplicas", available), count("UpToDateReplicas", current))
}

// finishRollout joins Nodes until the rollout is over, and waits until nothing of the old Machines is left. Their MachineSet
// and their claims go only after the status says so. clusterctl would list them, and then stick on not finding them.
func (s site) finishRollout() {
	GinkgoHelper()
	const n = standin.MachineCount
	Eventually(s.joinNodes, "3m").Should(haveReplicas(n, n, n))
	Eventually(func() ([]clusterv1.MachineSet, error) {
		var sets clusterv1.MachineSetList
		err := s.List(ctx, &sets, client.InNamespace(s.namespace))
		return sets.Items, err
	}).Should(HaveLen(1))
	Eventually(s.allocations).Should(HaveLen(n))
	Eventually(s.addresses).Should(HaveLen(n))
}

// sliceText returns the pool's addresses in one piece, however many steps they came in.
func (s site) sliceText() (string, error) {
	slice, err := s.slice()
	if err != nil {
		return "", err
	}
	return must(iprange.Parse(slice...)).String(), nil
}

var _ = Describe("A slice with keepFree", capacity, func() {
	It("lets a rollout finish that had found it full, and stays reserved as it has grown after a move", func() {
		needsControllerManager()
		class := bareFleet(forAllNamespaces, func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.AddressCount = standin.MachineCount })
		f := class.tenant()
		f.standInForWorkloadCluster()
		s := f.launch("prod")
		Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(ipamv1.IPPoolReference{APIGroup: ippoolv1.GroupVersion.Group, Kind: ippoolv1.IPPoolTemplateKind, Name: "nodes"}))).To(Succeed())
		Eventually(s.joinNodes, "2m").Should(haveReplicas(3, 3, 3))
		class.launch("next-door")

		s.patch(&clusterv1.MachineDeployment{ObjectMeta: s.named("workers")}, `{"spec":{"template":{"spec":{"bootstrap":{"dataSecretName":"another"}}}}}`)
		s.expect(ready, isFalse(ippoolv1.ExhaustedReason))
		Eventually(s.joinNodes).Should(haveReplicas(4, 3, 1))

		class.byTheBook("keepFree")
		s.finishRollout()
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		before := must(s.allocations())

		t := s.moving().complete()
		class.removePause(class.classObject())
		t.expectLive(before)
		grown := must(iprange.Parse(must(t.slice())...))
		Expect(grown.Count()).To(BeNumerically(">=", 4+2))
		class.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, grown.Strings()...))
		Expect(must(iprange.Parse(must(class.launch("later").slice())...)).Intersect(grown)).To(BeEmpty())
	})

	It("grows on neither side while it moves, and on the target afterwards", Label("move"), func() {
		f := bareFleet(withCarve("from: [10.0.0.0/24], addressCount: 3, keepFree: 1, maxAddressCount: 8"))
		s := f.launch("prod")
		s.allocateMany("node", 2, ownedByCluster)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()

		for _, side := range []site{s, t} {
			Expect(f.on(side.Cluster).patchTemplate("keepFree: 3")).To(Succeed())
			Consistently(side.sliceText).Should(Equal("10.0.0.2-10.0.0.4"))
		}

		s.finishByRecover()
		Eventually(t.sliceText).Should(Equal("10.0.0.2-10.0.0.6"))
	})

	It("does not grow while it is paused, and says what to raise at its maximum and in a full subnet", func() {
		f := bareFleet(withCarve("addressCount: 2, keepFree: 1, maxAddressCount: 4, subnets: [{name: a, from: [10.1.0.10-10.1.0.14], prefix: 24}, {name: b, from: [10.2.0.0/24], prefix: 24}]"))
		s := f.launch("prod")
		s.allocateMany("first", 2)
		Eventually(s.sliceText).Should(Equal("10.1.0.10-10.1.0.12"))
		Eventually(s.allEvents).Should(ContainElement(And(HaveField("Reason", "PoolGrown"), HaveField("Note", mention("10.1.0.12")))))

		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.request("while-paused")
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims", Satisfy(func(c ippoolv1.ClaimCounts) bool { return *c.Bound+*c.Pending == 3 })))
		Consistently(s.sliceText).Should(Equal("10.1.0.10-10.1.0.12"))
		s.setPaused(s.ippoolObject(), false)
		Eventually(s.sliceText).Should(Equal("10.1.0.10-10.1.0.13"))

		s.allocateMany("second", 1)
		s.expect(upToDate, isFalse(ippoolv1.MaxAddressCountReachedReason, "Raise spec.carve.maxAddressCount"))
		Expect(f.patchTemplate("maxAddressCount: 8")).To(Succeed())
		s.allocateMany("third", 1)
		s.expect(upToDate, isFalse(ippoolv1.ExhaustedReason, "10.1.0.0/24", "subnet a", "Append a range"))
		Expect(f.patchTemplate("subnets: [{name: a, from: [10.1.0.10-10.1.0.14, 10.1.0.99], prefix: 24}, {name: b, from: [10.2.0.0/24], prefix: 24}]")).To(Succeed())
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		Eventually(f.listed).Should(Equal("10.1.0.10-10.1.0.14, 10.1.0.99"))
	})
})
