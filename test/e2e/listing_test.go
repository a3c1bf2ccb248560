package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// blockedRun runs clusterctl, calls mend while it waits, and checks that it still waits and has copied nothing
// once the manager has taken that in. It returns what clusterctl has printed.
func (m mover) blockedRun(waitsFor string, mend func()) string {
	GinkgoHelper()
	// It waits for one object after another, in random order, and other specs' cluster-scoped pools may block it too.
	mended := false
	m.hooks = append(m.hooks, func(req lab.Request) bool {
		if !mended && req.Method == http.MethodGet && strings.Contains(req.Path, "ippools/") {
			mended = true
			mend()
			Eventually(m.condition(movable)).ShouldNot(HaveField("Reason", BeElementOf(ippoolv1.CRDNotDiscoverableReason, ippoolv1.OwnerStaysBehindReason)))
		}
		return true
	})
	// Its second look comes five seconds after its first.
	output, err := m.killedAt(2, http.MethodGet, waitsFor).run()
	Expect(err).To(MatchError(lab.ErrKilled), output)
	Expect(m.destination().has(m.namespaceObject())).To(BeFalse(), "clusterctl has begun to copy")
	m.expect(movable, isFalse(ippoolv1.MoveBlockedReason, "Stop clusterctl"))
	return output
}

// moveAgain follows the advice for a blocked run.
func (s site) moveAgain(before lab.Allocations) {
	GinkgoHelper()
	s.rollBack()
	s.expect(movable, isTrue(ippoolv1.MovableReason))
	s.expectLive(before)
	s.moving().eagerly().complete().expectLive(before)
	s.expectEmpty()
}

// hideCRD takes clusterctl's label off a CRD, and returns the function that puts it back.
func (s site) hideCRD(name string) (show func()) {
	GinkgoHelper()
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.patch(crd, `{"metadata":{"labels":{%q:null}}}`, clusterctlv1.ClusterctlLabel)
	show = func() { s.label(crd, clusterctlv1.ClusterctlLabel) }
	DeferCleanup(show)
	return show
}

// awaitNextSecond returns once the API server's clock is past the second in which clusterctl paused the Cluster.
func (s site) awaitNextSecond() {
	GinkgoHelper()
	entries := get(s, s.clusterObject()).ManagedFields
	pause := entries[slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "clusterctl" })].Time
	Eventually(time.Now).Should(BeTemporally(">=", pause.Add(time.Second)))
}

const poolCRD = "inclusterippools." + ipamGroup

var _ = Describe("A run of clusterctl that began with something unmovable copies nothing, and the next one everything,", Label("move"), func() {
	It("although an owner is labelled while it waits", mainJob, func() {
		s, before := busySite(namespaced)
		owner := s.tieDown()
		before["tied"] = s.awaitIP("tied")

		output := s.moving().blockedRun("ippools/pool", func() { s.label(owner, clusterctlv1.ClusterctlMoveLabel) })

		Expect(output).To(mention("IPPool pool blocks this move", "claim tied", "Stop clusterctl"))
		s.moveAgain(before)
	})

	It("in a namespace without a Cluster", func() {
		s := wrappedSite(namespaced)
		owner := s.tieDown()
		before := must(s.allocations())
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))

		s.moving().blockedRun("ippools/pool", func() { s.label(owner, clusterctlv1.ClusterctlMoveLabel) })

		s.setPaused(s.ippoolObject(), false)
		s.expect(movable, isFalse(ippoolv1.NoClusterReason))
		s.setPaused(s.ippoolObject(), true)
		t := s.moving().eagerly().complete()
		t.setPaused(t.ippoolObject(), false)
		t.expectLive(before)
	})

	DescribeTable("although clusterctl's label is put back", Serial, func(crd string, waitsFor func(site) string) {
		s, before := busySite(namespaced)
		show := s.hideCRD(crd)
		s.expect(movable, isFalse(ippoolv1.CRDNotDiscoverableReason))
		s.moving().blockedRun(waitsFor(s), show)
		s.moveAgain(before)
	},
		Entry("on the pool's CRD", poolCRD, func(site) string { return "ippools/pool" }),
		Entry("on the IPPool CRD, without which it sees no IPPool", "ippools.cluster.x-k8s.io", func(s site) string { return "inclusterippools/" + s.pool.Name }),
	)

	It("although the CRD of an owner that moved a moment ago gets its label back", Serial, func() {
		s := clusterSite(namespaced)
		Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(s.ippoolRef()))).To(Succeed())
		Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, standin.MachineCount).Should(Succeed())
		s.awaitMovable()
		show := s.hideCRD("standinmachines.infrastructure.cluster.x-k8s.io")
		s.expect(movable, isFalse(ippoolv1.OwnerStaysBehindReason, "StandInMachine"))
		s.moving().blockedRun("ippools/pool", show)
	})

	DescribeTable("although the manager comes back from an outage", Serial, func(before, during func(site)) {
		s, _ := busySite(namespaced)
		s.awaitMovable()
		restart := withoutManager(running.Source)
		before(s)
		m := s.moving()
		m.unprepared = true
		m.blockedRun("ippools/pool", func() {
			s.awaitNextSecond()
			during(s)
			restart()
			s.expect(paused, isTrue(ippoolv1.MovingOutReason))
		})
		s.moveAgain(must(s.allocations()))
	},
		Entry("and labels a claim that was made meanwhile", func(s site) { s.allocate("unlabelled") }, func(site) {}),
		Entry("and finds an IP that was allocated after the pause", func(site) {}, func(s site) { s.allocate("late", ownedByCluster) }),
		Entry("in which a CRD lost its label and got it back", func(s site) { s.hideCRD(poolCRD) }, func(s site) {
			s.label(&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: poolCRD}}, clusterctlv1.ClusterctlLabel)
		}),
	)
})

var _ = Describe("A ledger", Label("move"), Serial, func() {
	It("is frozen with an IP that the manager's cache does not show yet", func() {
		var gate sync.RWMutex
		flag, stop, err := running.Source.LagWatches(&gate, "ipaddresses")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		withoutManager(running.Source)(flag)
		s := clusterSite(namespaced)
		s.allocate("seen", ownedByCluster)
		s.awaitMovable()
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(1))))

		gate.Lock()
		DeferCleanup(gate.Unlock)
		s.allocate("unseen", ownedByCluster)
		s.setPaused(s.ippoolObject(), true)

		Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		Expect(get(s, s.ippoolObject()).Annotations[ippoolv1.LedgerAnnotation]).To(mention(`"held":true`, `"own":{"ranges":"10.0.0.10-10.0.0.11"}`))
	})
})
