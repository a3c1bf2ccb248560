package e2e

import (
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

var _ = DescribeTableSubtree("An ordinary move", Label("move"), func(kind, globalKind string) {
	It("keeps the IPs of a MachineDeployment's machines, and of claims that have the Cluster's name", mainJob, func() {
		s := clusterSite(kind)
		before := s.fill(func() {
			Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(s.ippoolRef()))).To(Succeed())
			s.allocateMany("service", 3, ownedByCluster, withClusterName)
			Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, standin.MachineCount).Should(Succeed())
		})
		Expect(before).To(HaveLen(standin.MachineCount + 3))
		s.expect(movable, isTrue(ippoolv1.MovableReason))

		t := s.moving().complete()

		Eventually(t.CheckProvisioned).WithArguments(ctx, t.namespace, standin.MachineCount).Should(Succeed())
		t.expectLive(before)
		s.expectEmpty()
	})

	DescribeTable("keeps every IP and leaves nothing behind", func(allocate func(site)) {
		s := clusterSite(kind)
		before := s.fill(func() { allocate(s) })

		t := s.moving().complete()

		t.expectLive(before)
		s.expectEmpty()
	},
		Entry("with claims that lack the Cluster's name", func(s site) {
			s.allocateMany("node", 12, ownedByCluster)
		}),
		Entry("with a VIP claim that has no owner", func(s site) {
			s.allocateMany("node", 11, ownedByCluster, withClusterName)
			s.allocate("vip")
		}),
		Entry("with claims on the IPPool mixed with claims on the concrete pool", func(s site) {
			s.allocateMany("direct", 5, ownedByCluster)
			s.allocateMany("redirected", 5, ownedByCluster, viaIPPool)
			s.allocate("direct-vip")
			s.allocate("redirected-vip", viaIPPool)
		}),
	)

	It("brings a pool that the operator paused over still paused", func() {
		s := clusterSite(kind)
		before := s.fill(func() {
			s.allocateMany("node", 5, ownedByCluster)
			s.allocate("vip")
		})
		s.annotate(s.poolObject(), clusterv1.PausedAnnotation, "maintenance")

		t := s.moving().complete()

		t.expect(paused, isTrue(ippoolv1.PausedExternallyReason))
		Expect(get(t, t.poolObject()).GetAnnotations()).To(HaveKeyWithValue(clusterv1.PausedAnnotation, "maintenance"))
		Expect(t.allocations()).To(Equal(before))
		t.expectNotServing()
		s.expectEmpty()

		t.removePause(t.poolObject())
		t.expectLive(before)
	})

	It("keeps every IP through --to-directory and --from-directory", mainJob, func() {
		s := clusterSite(kind)
		before := s.fill(func() { s.allocateMany("node", 12, ownedByCluster) })

		backup := s.backUp()
		s.expectLive(before)

		s.on(target).restore(backup)
		s.on(target).resumeRestored()
		s.on(target).expectLive(before)
	})

	Context("of a cluster-scoped pool", Serial, func() {
		It("hands the pool over, so that only the target allocates", mainJob, func() {
			s := clusterSite(globalKind)
			before := s.fill(func() {
				s.allocateMany("node", 5, ownedByCluster)
				s.allocate("vip", viaIPPool)
			})

			t := s.moving().complete()

			t.expectLive(before)
			// Only the in-cluster provider is known to keep no record besides its addresses.
			if globalKind == global {
				Eventually(s.addresses).Should(BeEmpty())
			}
			s.expectNotServing()
			By("claiming from a namespace that never used the pool")
			s.neighbour().expectNotServing()
		})

		It("lets the source serve the namespace that stays, and the target none until both have arrived", func() {
			first := clusterSite(globalKind)
			second := first.neighbour()
			second.wrap()
			firstIPs := first.fill(func() { first.allocateMany("node", 4, ownedByCluster) })
			second.fill(func() { second.allocateMany("node", 4, ownedByCluster) })
			first.expect(movable, isTrue(ippoolv1.SharedPoolReason))

			arrived := first.moving().complete()

			arrived.expect(paused, isTrue(ippoolv1.ArrivingReason, "Other namespaces use the pool"))
			arrived.expectNotServing()
			second.expectLive(must(second.allocations()), firstIPs)

			By("changing the second namespace's addresses, which outdates the first one's ledger")
			second.allocate("late", ownedByCluster)
			second.remove(second.claimObject("node-1"))
			secondIPs := must(second.allocations())
			Expect(slices.Collect(maps.Values(firstIPs))).NotTo(ContainElement(secondIPs["late"]))

			second.moving().complete().expectLive(secondIPs, firstIPs)
			arrived.expectLive(firstIPs, secondIPs)
			second.expectNotServing()
		})
	})
},
	Entry("with the in-cluster provider", Label("ordinary"), namespaced, global),
	Entry("with a stand-in provider that does not wake its claims", Label("production"), lazy, globalLazy),
)

// backUp runs clusterctl move --to-directory, and returns the directory.
func (s site) backUp() string {
	GinkgoHelper()
	s.awaitMovable()
	dir := GinkgoT().TempDir()
	output, err := runClusterctl(lab.Move{Namespace: s.namespace, From: s.Cluster, Directory: dir})
	Expect(err).NotTo(HaveOccurred(), output)
	return dir
}
