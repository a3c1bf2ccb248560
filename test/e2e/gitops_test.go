package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// export returns the namespace's objects of a kind as a backup tool keeps them: without status, owners or identity.
func (s site) export(kind schema.GroupVersionKind) []unstructured.Unstructured {
	GinkgoHelper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	Expect(s.List(ctx, list, client.InNamespace(s.namespace))).To(Succeed())
	for _, obj := range list.Items {
		delete(obj.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "ownerReferences", "managedFields", "creationTimestamp"} {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
	}
	return list.Items
}

var (
	ippoolKind  = ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind)
	claimKind   = ipamv1.GroupVersion.WithKind("IPAddressClaim")
	addressKind = ipamv1.GroupVersion.WithKind("IPAddress")
)

// kinds returns the kinds that concern a pool in Velero's order: classes first, Clusters last, and the rest by the names of their resources.
func (s site) kinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{
		clusterv1.GroupVersion.WithKind(clusterv1.ClusterClassKind), s.poolObject().GroupVersionKind(), claimKind, addressKind, ippoolKind,
		ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolTemplateKind), clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind),
	}
}

// restoreAsBackupToolsDo stands in for Velero. It copies the namespace kind by kind, and skips what exists.
func (s site) restoreAsBackupToolsDo(to site) {
	GinkgoHelper()
	s.restoreKinds(to, s.kinds())
}

func (s site) restoreKinds(to site, kinds []schema.GroupVersionKind) {
	GinkgoHelper()
	Expect(to.EnsureNamespace(ctx, s.namespace)).To(Succeed())
	for _, kind := range kinds {
		for _, obj := range s.export(kind) {
			Expect(client.IgnoreAlreadyExists(to.Create(ctx, &obj))).To(Succeed())
		}
	}
}

var _ = Describe("With GitOps on the target first", Label("move"), func() {
	moveOnto := func(kind string, withIPPool bool) {
		s := clusterSite(kind)
		before := s.fill(func() {
			s.allocate("node", ownedByCluster)
			s.allocateMany("vip", 6)
		})
		t := s.on(target)
		if t.createPool(); withIPPool {
			t.wrap()
		}
		t.expectServing()

		m := s.moving().eagerly()
		m.bothMayServe = true
		m.complete().expectLive(before)
	}
	DescribeTable("a move completes", moveOnto,
		Entry("onto the concrete pool", namespaced, false),
		Entry("onto the pool and the IPPool", namespaced, true),
		Entry("onto a cluster-scoped pool", Serial, global, false),
		Entry("onto a cluster-scoped pool and the IPPool", Serial, global, true),
	)

	It("--from-directory keeps every IP, although it skips the pool and the IPPool", func() {
		s, before := busySite(namespaced)
		t := s.on(target)
		t.createPool()
		t.wrap()
		t.expectServing()

		t.restore(s.backUp())
		t.expectLive(before)
	})
})

var _ = Describe("A restore as backup tools do it", Label("move"), func() {
	It("gives the same IPs", func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		s.restoreAsBackupToolsDo(s.on(target))
		s.on(target).resumeRestored()
		s.on(target).expectLive(before)
	})

	It("holds a stamped pool until its Cluster has come, and gives the same IPs and no second slice", Label("class"), func() {
		f := bareFleet()
		s := f.launch("prod")
		before := s.fill(func() {
			s.allocate("node", ownedByCluster, withClusterName, viaIPPool)
			s.allocate("vip")
		})
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention("10.0.0.3-10.0.0.4"))))
		Eventually(f.listed).ShouldNot(BeEmpty())
		t, kinds := s.on(target), s.kinds()

		s.restoreKinds(t, kinds[:len(kinds)-1])
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "None of the ledger's Clusters"))
		s.restoreAsBackupToolsDo(t)
		t.resumeRestored()
		t.expectLive(before)
		f.on(target).expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(f.on(target).slices()).To(Equal(must(f.slices())))
		Eventually(f.on(target).reserved).Should(BeEmpty())
	})

	DescribeTable("holds the pool and says why if the ledger is", func(damage func(string) string, cause string) {
		s, before := busySite(namespaced)
		s.awaitMovable()
		t := s.on(target)
		Expect(t.EnsureNamespace(ctx, t.namespace)).To(Succeed())
		ippool := s.export(ippoolKind)[0]
		ippool.SetAnnotations(map[string]string{ippoolv1.LedgerAnnotation: damage(ippool.GetAnnotations()[ippoolv1.LedgerAnnotation])})
		Expect(t.Create(ctx, &ippool)).To(Succeed())
		s.restoreAsBackupToolsDo(t)

		t.expect(paused, isTrue(ippoolv1.LedgerUnreadableReason, cause, "kubectl annotate"))
		t.expectNotServing()
		t.overrideHold()
		t.expectLive(before)
	},
		Entry("cut short", func(ledger string) string { return ledger[:len(ledger)/2] }, "cut short"),
		Entry("from a newer release", func(string) string { return `{"version":3}` }, "upgrade the IPPool manager"),
	)
})

var _ = Describe("An export that is applied again", Label("move"), func() {
	It("serves as a pool of its own if it is renamed and given another range", func() {
		s, _ := busySite(namespaced)
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		pool, ippool := s.export(s.poolObject().GroupVersionKind())[0], s.export(ippoolKind)[0]
		clone := s
		clone.ippool, clone.pool.Name = "clone", "clone"
		pool.SetName("clone")
		ippool.SetName("clone")
		Expect(unstructured.SetNestedStringSlice(pool.Object, []string{"10.0.0.200-10.0.0.210"}, "spec", "addresses")).To(Succeed())
		Expect(unstructured.SetNestedField(ippool.Object, "clone", "spec", "providerRef", "name")).To(Succeed())
		unstructured.RemoveNestedField(ippool.Object, "spec", "paused")

		Expect(s.Create(ctx, &pool)).To(Succeed())
		Expect(s.Create(ctx, &ippool)).To(Succeed())

		clone.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(clone.allocate("cloned", viaIPPool)).To(Equal("10.0.0.200"))
	})

	It("is served as a new claim if it is renamed, and reported as fenced if it is not", func() {
		s := wrappedSite(namespaced)
		s.allocate("old", viaIPPool)
		claim := s.export(claimKind)[0]
		renamed := claim.DeepCopy()
		renamed.SetName("new")
		Expect(s.Create(ctx, renamed)).To(Succeed())
		Expect(s.awaitIP("new")).To(Equal("10.0.0.11"))

		// The provider overlooks a claim's pause if anything else queues its name, as the deletion of a namesake or
		// the creation of the pool does. So the copy goes to one that has never seen the name, and has seen the pool.
		t := s.on(target)
		t.createPool()
		t.wrap()
		t.awaitProvider()
		Expect(t.Create(ctx, &claim)).To(Succeed())
		t.expect(ready, isFalse(ippoolv1.FencedClaimsReason, "old", "remove the cluster.x-k8s.io/paused annotation"))

		By("dropping its annotations, as a second run of clusterctl does")
		Expect(t.dropAnnotations(t.claimObject("old"))).To(bePaused())

		t.removePause(t.claimObject("old"))
		Expect(t.awaitIP("old")).To(Equal("10.0.0.10"))
		t.expect(ready, isTrue(ippoolv1.ReadyReason))
	})
})

var _ = Describe("An address without a claim", func() {
	It("is named, and its IP stays reserved", func() {
		s := wrappedSite(namespaced)
		orphan := s.createOrphan("orphan", "10.0.0.42")
		s.expect(ready, isTrue(ippoolv1.OrphanedAddressesReason, "orphan (10.0.0.42)"))
		s.remove(orphan)
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})
})

var _ = Describe("A restore that has left something out", Label("move"), func() {
	It("is completed by copying the ledger again, and by restoring a fenced claim's address", func() {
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

		s.shell(s.documented("ippool.md", "ledger=$("), "")
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "0 of 5 addresses"))
		s.restoreAsBackupToolsDo(t)
		t.resumeRestored()
		t.expectLive(before)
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
