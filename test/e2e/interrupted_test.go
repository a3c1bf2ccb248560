package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// busySite returns a site with claims of every sort, and their IPs.
func busySite(kind string) (site, lab.Allocations) {
	GinkgoHelper()
	s := clusterSite(kind)
	return s, s.fill(func() {
		s.allocateMany("node", 2, ownedByCluster)
		s.allocate("named", ownedByCluster, withClusterName, viaIPPool)
		s.allocateMany("vip", 2)
	})
}

var _ = Describe("A move that is killed while creating", Label("move"), func() {
	It("lets the source serve once it is unpaused, and completes on the second run", mainJob, func() {
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(2, http.MethodPost, "ipaddresses").interrupt()
		s.expect(paused, isTrue(ippoolv1.MovingOutReason, "kubectl ippool recover -n "+s.namespace))
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "1 of 5 addresses", "missing: 10.0.0."))

		s.rollBack()
		s.expectLive(before)
		before["between"] = s.allocate("between")
		t.expectNotServing()

		s.moving().eagerly().complete().expectLive(before)
		s.expectEmpty()
	})

	It("never lets the target serve if the operator deletes its Cluster, although every address is there", func() {
		s, before := busySite(namespaced)
		t := s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		Expect(t.allocations()).To(Equal(before))
		s.rollBack()

		By("deleting the copy of the Cluster, but not what it owns")
		Expect(t.Delete(ctx, t.clusterObject(), client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		t.setPaused(t.clusterObject(), false)

		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "None of the ledger's Clusters (prod) is here"))
		t.expectNotServing()
		s.expectLive(before)
	})

	It("names the duplicate if the source gave a released IP away between the runs", func() {
		s := clusterSite(namespaced)
		s.allocate("stale", ownedByCluster)
		s.allocate("kept", ownedByCluster)
		s.moving().eagerly().killedAt(1, http.MethodDelete, "ipaddresses").interrupt()
		s.rollBack()
		s.remove(s.claimObject("stale"))
		s.awaitProvider()
		Expect(s.allocate("heir", ownedByCluster)).To(Equal("10.0.0.10"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		want := must(s.allocations())

		t := s.moving().eagerly().complete()

		t.expect(ready, isFalse(ippoolv1.DuplicateAddressReason, "10.0.0.10", "claim heir", "claim stale"))
		t.remove(t.claimObject("stale"))
		t.expectLive(want)
	})
})

var _ = Describe("A move that is killed while deleting", Label("move"), func() {
	finishOnTheSecondRun := func(kind, resource string) {
		s, before := busySite(kind)
		s.moving().eagerly().killedAt(3, http.MethodDelete, resource).interrupt()

		s.rollBack()
		s.expect(paused, isTrue(ippoolv1.MoveInterruptedReason, "3 of 5 addresses", "kubectl ippool recover"))
		s.expectNotServing()

		s.moving().eagerly().complete().expectLive(before)
		Eventually(s.addresses).Should(BeEmpty())
	}
	It("keeps the source from allocating, and completes on the second run", func() {
		finishOnTheSecondRun(namespaced, "ipaddresses")
	})
	It("keeps the source of a cluster-scoped pool from allocating too", Serial, func() {
		finishOnTheSecondRun(global, "ipaddressclaims")
	})

	It("keeps the pause and the ledger although clusterctl has replaced the annotations", func() {
		s, before := busySite(namespaced)
		s.moving().eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()
		Expect(get(s, s.poolObject())).To(And(bePaused(), haveAnnotation(clusterctlv1.DeleteForMoveAnnotation)))

		t := s.finishMove()

		t.expectLive(before)
		Expect(get(t, t.poolObject())).NotTo(haveAnnotation(clusterctlv1.DeleteForMoveAnnotation))
		s.expectEmpty()
	})

	It("keeps the ledger of an IPPool that was about to be deleted", func() {
		s, before := busySite(namespaced)
		s.moving().eagerly().killedAt(1, http.MethodDelete, "ippools").interrupt()
		Expect(get(s, s.ippoolObject())).To(And(haveAnnotation(ippoolv1.LedgerAnnotation), haveAnnotation(clusterctlv1.DeleteForMoveAnnotation)))

		s.finishMove().expectLive(before)
	})
})

// finishMove follows the runbook after a killed move: finish clusterctl's last deletion, unpause the source,
// move again, and unpause the target if the source no longer had the Cluster for clusterctl to do so.
func (s site) finishMove() site {
	GinkgoHelper()
	for _, kind := range s.kinds() {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		Expect(s.List(ctx, list, client.InNamespace(s.namespace))).To(Succeed())
		for _, obj := range list.Items {
			if obj.DeletionTimestamp != nil {
				Expect(client.IgnoreNotFound(s.Patch(ctx, &obj, noFinalizers))).To(Succeed())
			}
		}
	}
	if s.has(s.clusterObject()) {
		s.rollBack()
		s.awaitRest()
	}
	t := s.moving().eagerly().complete()
	t.rollBack()
	return t
}

// awaitRest waits until the IPPool, if it is still there, has taken in that the Cluster is unpaused.
func (s site) awaitRest() {
	GinkgoHelper()
	Eventually(func() string {
		c, err := s.condition(paused)()
		Expect(client.IgnoreNotFound(err)).To(Succeed())
		if err != nil {
			return ippoolv1.NotPausedReason
		}
		return c.Reason
	}).Should(BeElementOf(ippoolv1.NotPausedReason, ippoolv1.MoveInterruptedReason))
}

var _ = Describe("A move", Label("move"), func() {
	It("completes while claims come and go on the source", func() {
		s, before := busySite(namespaced)
		churn := func(create, remove string) func() bool {
			return func() bool {
				s.request(create, viaIPPool)
				Expect(s.Delete(ctx, s.claimObject(remove))).To(Succeed())
				return true
			}
		}
		t := s.moving().eagerly().
			at(1, http.MethodPost, "ipaddressclaims", churn("late-1", "node-1")).
			at(2, http.MethodPost, "ipaddresses", churn("late-2", "vip-1")).
			complete()

		By("finding the deleted claims on the target too, since clusterctl had listed them")
		t.expectLive(before)
		Expect(s.addresses()).To(BeEmpty())
	})

	It("holds the target and names the IP that was allocated after clusterctl's listing, until an override", func() {
		s, before := busySite(namespaced)
		var late string
		t := s.moving().
			at(1, http.MethodPatch, "clusters", func() bool { late = s.allocateUnlisted("late"); return true }).
			eagerly().killedAt(1, http.MethodDelete, "inclusterippools").interrupt()

		t.rollBack()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "5 of 6 addresses", "missing: "+late, "kubectl annotate inclusterippools."+ipamGroup))
		t.expectNotServing()

		t.follow(paused, "end the hold with")
		t.expectLive(before)
	})

	Context("survives a manager that is down", Serial, func() {
		// down kills a manager, and starts it again once clusterctl has run into its absence.
		down := func(m mover, side *lab.ManagementCluster, method, resource string, retried func(lab.Request) bool) mover {
			var restart func(...string)
			seen := map[lab.Request]int{}
			m = m.at(1, method, resource, func() bool { restart = withoutManager(side); return true })
			m.hooks = append(m.hooks, func(req lab.Request) bool {
				if seen[req]++; restart != nil && retried(req) && seen[req] > 1 {
					restart()
					restart = nil
				}
				return true
			})
			DeferCleanup(func() { Expect(restart).To(BeNil(), "clusterctl never had to wait for the manager") })
			return m
		}

		It("on the source at the start", func() {
			s, before := busySite(namespaced)
			down(s.moving(), running.Source, http.MethodPatch, "clusters", func(req lab.Request) bool {
				return req.Is(http.MethodGet, "ippools/"+s.ippool)
			}).complete().expectLive(before)
			s.expectEmpty()
		})

		It("on the source while deleting", func() {
			s, before := busySite(namespaced)
			down(s.moving().eagerly(), running.Source, http.MethodDelete, "ipaddresses", func(req lab.Request) bool {
				return req.Cluster == source && req.Is(http.MethodPatch, "ipaddressclaims/named")
			}).complete().expectLive(before)
			s.expectEmpty()
		})

		It("on the target", func() {
			s, before := busySite(namespaced)
			down(s.moving().eagerly(), running.Target, http.MethodPatch, "clusters", func(req lab.Request) bool {
				return req.Method == http.MethodPost
			}).complete().expectLive(before)
			s.expectEmpty()
		})
	})
})
