package e2e

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// inert returns an object that nothing acts on, of a kind that clusterctl lists and the manager may read.
func (s site) inert(name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion("infrastructure.cluster.x-k8s.io/v1")
	obj.SetKind("StandInClusterTemplate")
	obj.SetNamespace(s.namespace)
	obj.SetName(name)
	return obj
}

// tieDown makes a claim whose owner does not move, and returns that owner.
func (s site) tieDown() client.Object {
	GinkgoHelper()
	owner := s.inert("load-balancer")
	Expect(s.Create(ctx, owner)).To(Succeed())
	s.allocate("tied", ownedBy(owner))
	s.expect(movable, isFalse(ippoolv1.OwnerStaysBehindReason, "claim tied (owner StandInClusterTemplate load-balancer)", ippoolv1.AllowMoveAnnotation))
	return owner
}

var _ = Describe("A claim whose owner clusterctl does not move", Label("move"), func() {
	var s site
	var owner client.Object
	BeforeEach(func() {
		s, _ = busySite(namespaced)
		owner = s.tieDown()
	})

	It("keeps clusterctl waiting with nothing copied, and the source serves after the rollback", func() {
		before := must(s.allocations())
		// clusterctl's second look comes five seconds after its first.
		s.moving().killedAt(3, http.MethodGet, "ippools/"+s.ippool).interrupt()

		s.on(target).expectGone(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}})
		s.rollBack()
		s.expectLive(before)
	})

	It("moves once the owner is labelled to move", func() {
		before := must(s.allocations())
		s.label(owner, clusterctlv1.ClusterctlMoveLabel)
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		s.moving().eagerly().complete().expectLive(before)
	})

	It("is left behind with the override, and the target names its IP", func() {
		ip, before := s.awaitIP("tied"), must(s.allocations())
		s.annotate(s.ippoolObject(), ippoolv1.AllowMoveAnnotation, " True")
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "missing: "+ip))

		By("ending the move as recover advises")
		Expect(s.recoverMove("--finish", "--yes")).To(exitWith(3, "claim tied ("+ip+", owner StandInClusterTemplate load-balancer)", "remove that owner reference"))
		s.patch(s.claimObject("tied"), `{"metadata":{"ownerReferences":null}}`)
		Eventually(stored(s, s.claimObject("tied"))).Should(HaveField("Labels", HaveKey(clusterctlv1.ClusterctlMoveLabel)))
		// clusterctl deletes the Cluster and the pool in either order. If the Cluster is still there, recover asks for this.
		s.shell(strings.NewReplacer("CLAIM", "tied", "ADDRESS", "tied").Replace(s.runbook("patch --local")), "")
		s.finishByRecover().expectLive(before)
		s.expectEmpty()
	})
})

var _ = Describe("An address without a claim or an owner", Label("move"), func() {
	It("is left behind with the override, and follows as recover advises", func() {
		s, before := busySite(namespaced)
		printer := s.createOrphan("printer", "10.0.0.50")
		s.annotate(s.ippoolObject(), ippoolv1.AllowMoveAnnotation, "true")
		s.expect(movable, isFalse(ippoolv1.AddressStaysBehindReason, "printer", "all the same"))
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "missing: 10.0.0.50"))

		Expect(s.recoverMove("--finish", "--yes")).To(exitWith(3, "IPAddress printer (10.0.0.50, owner none)", "label an address"))
		s.label(printer, clusterctlv1.ClusterctlMoveLabel)
		Eventually(stored(s, printer)).Should(HaveField("OwnerReferences", HaveLen(1)))
		s.shell(strings.NewReplacer("ipaddressclaims.ipam.cluster.x-k8s.io/CLAIM", "", "ADDRESS", "printer").Replace(s.runbook("patch --local")), "")
		s.finishByRecover().expect(ready, isTrue(ippoolv1.OrphanedAddressesReason, "printer (10.0.0.50)"))
		Expect(t.allocations()).To(Equal(before))
		t.expectServing(before)
		s.expectEmpty()
	})
})

var _ = Describe("Movable", func() {
	DescribeTable("judges an owner by whether clusterctl would take it", func(owner func(site) client.Object, verdict OmegaMatcher) {
		s := clusterSite(namespaced)
		obj := owner(s)
		Expect(s.Create(ctx, obj)).To(Succeed())
		s.allocate("tied", ownedBy(obj))
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(1))))
		s.expect(movable, verdict)
	},
		Entry("a kind that clusterctl never lists", func(s site) client.Object {
			return &corev1.ServiceAccount{ObjectMeta: s.named("robot")}
		}, isFalse(ippoolv1.OwnerStaysBehindReason, "ServiceAccount robot")),
		Entry("an object that the Cluster owns", func(s site) client.Object {
			owner := s.inert("settings")
			Expect(controllerutil.SetOwnerReference(get(s, s.clusterObject()), owner, s.Scheme())).To(Succeed())
			return owner
		}, isTrue(ippoolv1.MovableReason)),
		Entry("a Secret, which the manager may not read", func(s site) client.Object {
			return &corev1.Secret{ObjectMeta: s.named("credentials")}
		}, is(metav1.ConditionUnknown, ippoolv1.OwnerUnreadableReason, "Secret credentials", "kubectl ippool check")),
	)
})

var _ = Describe("A namespace without a Cluster", Label("move"), func() {
	It("is told to pause first, moves by spec.paused, and serves once unpaused", func() {
		s := wrappedSite(namespaced)
		before := s.fill(func() { s.allocateMany("vip", 4) })
		s.expect(movable, isFalse(ippoolv1.NoClusterReason, "Set spec.paused"))

		By("pausing and resuming with no move")
		s.setPaused(s.ippoolObject(), true)
		Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		s.setPaused(s.ippoolObject(), false)
		s.expectLive(before)

		s.setPaused(s.ippoolObject(), true)
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		t := s.moving().eagerly().complete()
		t.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		t.expectNotServing()
		t.setPaused(t.ippoolObject(), false)
		t.expectLive(before)
		s.expectEmpty()
	})

	It("moves as it is if its pool is empty", func() {
		s := wrappedSite(namespaced)
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		m := s.moving()
		m.bothMayServe = true
		m.complete().expectLive(must(s.allocations()))
		s.expectEmpty()
	})
})

var _ = Describe("A move also completes", Label("move"), func() {
	It("if the Cluster owns the concrete pool", func() {
		s, before := busySite(namespaced)
		pool := get(s, s.poolObject())
		s.patch(pool, `{"metadata":{"ownerReferences":[{"apiVersion":"cluster.x-k8s.io/v1beta2","kind":"Cluster","name":"prod","uid":%q}]}}`,
			get(s, s.clusterObject()).UID)

		s.moving().eagerly().complete().expectLive(before)
		s.expectEmpty()
	})

	It("with two Clusters and two pools in the namespace", func() {
		s, _ := busySite(namespaced)
		s.applyOnNetwork(bytes.ReplaceAll(standin.Cluster, []byte("name: "+standin.ClusterName), []byte("name: staging")))
		v6 := s
		v6.ippool, v6.pool.Name = "v6", "v6"
		v6.createPoolOf("fd00::10-fd00::99", 64)
		v6.wrap()
		before := v6.fill(func() {
			v6.allocateMany("v6", 2, viaIPPool, ownedBy(&clusterv1.Cluster{ObjectMeta: s.named("staging")}))
		})

		t := s.moving().complete()

		t.expectLive(before)
		v6.on(target).expectLive(before)
		s.expectEmpty()
	})

	It("after the IPPool was deleted and created again", func() {
		s, before := busySite(namespaced)
		s.remove(s.ippoolObject())
		s.wrap()

		s.moving().eagerly().complete().expectLive(before)
		s.expectEmpty()
	})

	DescribeTable("there and back, with the IPs of the side just left", func(kind string) {
		s, before := busySite(kind)
		t := s.moving().eagerly().complete()
		t.expectLive(before)

		By("giving one claim's name another IP, and its IP to another claim")
		t.remove(t.claimObject("vip-1"))
		t.remove(t.claimObject("node-1"))
		t.allocate("vip-1")
		t.allocate("fresh", viaIPPool)
		changed := must(t.allocations())
		Expect(changed["vip-1"]).NotTo(Equal(before["vip-1"]))
		Eventually(s.addresses).Should(BeEmpty(), "the runbook moves back only once these are gone")

		t.moving().eagerly().complete().expectLive(changed)
		Eventually(t.addresses).Should(BeEmpty())
	},
		Entry("for a namespaced pool", namespaced),
		Entry("for a cluster-scoped pool", Serial, global),
	)
})

var _ = Describe("What a move would leave behind", Label("move"), func() {
	It("moves with the label, if it is an address without a claim or an owner", func() {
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

	It("moves once its address is restored or served again, if it is a claim that has lost that", func() {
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

	It("moves once the reference to an owner that stays is removed", func() {
		s, before := busySite(namespaced)
		s.tieDown()
		before["tied"] = s.awaitIP("tied")
		s.patch(s.claimObject("tied"), `{"metadata":{"ownerReferences":null}}`)
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		s.moving().eagerly().complete().expectLive(before)
	})
})
