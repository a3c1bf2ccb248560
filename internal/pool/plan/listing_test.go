package plan

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

var _ = Describe("A run of clusterctl", func() {
	type change = func(*fixture)
	tie := func(f *fixture) { f.Claims[0].Owners.Fate = facts.StaysBehind }
	untie := func(f *fixture) { f.Claims[0].Owners.Fate = facts.Carried }
	nothing := func(*fixture) {}
	// expectBlocked follows the advice too.
	expectBlocked := func(f *fixture) {
		GinkgoHelper()
		Expect(f.settle().ippool().ObjectMeta).To(blockMove)
		Expect(f.condition(ippoolv1.MovableCondition)).To(because(ippoolv1.MoveBlockedReason, "Stop clusterctl"))
		Expect(f.condition(ippoolv1.PausedCondition)).To(because(ippoolv1.MovingOutReason, "This move is blocked"))
		f.pauseForMove(false).settle().Now = f.Now.Add(time.Minute)
		Expect(f.pauseForMove(true).settle().ippool().ObjectMeta).NotTo(blockMove)
	}

	DescribeTable("stays blocked although it is mended that", func(spoil, mend change) {
		for _, managerSeesThePauseFirst := range []bool{true, false} {
			f := newFixture(true)
			spoil(f)
			Expect(conditions.WouldBlock(f.settle().ippool().IPPool)).To(ContainSubstring("Stop clusterctl"))
			if f.pauseForMove(true); managerSeesThePauseFirst {
				f.settle()
			}
			mend(f)
			expectBlocked(f)
		}
	},
		Entry("an owner stays behind", tie, untie),
		Entry("an address's owner stays behind", func(f *fixture) { f.Addresses[0].Owners.Fate = facts.StaysBehind }, func(f *fixture) { f.Addresses[0].Owners.Fate = facts.Carried }),
		Entry("a CRD is hidden", func(f *fixture) { f.Kind.Undiscoverable = []string{"pools.ipam"} }, func(f *fixture) { f.Kind.Undiscoverable = nil }),
		Entry("the provider ignores pauses", func(f *fixture) { f.Pool.IgnoresPause = "it does" }, func(f *fixture) { f.Pool.IgnoresPause = "" }),
		Entry("an address has no claim and no owner", func(f *fixture) { f.Claims, f.Addresses[0].OwnerReferences = f.Claims[1:], nil },
			func(f *fixture) { f.Addresses[0].Labels = map[string]string{clusterctlv1.ClusterctlMoveLabel: ""} }),
		Entry("a claim has lost its address", func(f *fixture) { f.Addresses = f.Addresses[1:] }, func(f *fixture) { f.Claims = f.Claims[1:] }),
	)

	DescribeTable("is blocked by a manager that comes back and finds", func(before, after change) {
		f := newFixture(false)
		before(f)
		f.pauseForMove(true).Now = f.Now.Add(time.Second)
		after(f)
		expectBlocked(f)
	},
		Entry("a claim to label", func(f *fixture) { f.allocate(home, "10.0.0.3") }, nothing),
		Entry("a restored address to give an owner", func(f *fixture) { f.Addresses[0].OwnerReferences = nil }, nothing),
		Entry("a pool to label", func(f *fixture) { f.Kind.MovesHierarchy = false }, nothing),
		Entry("a new IP", nothing, func(f *fixture) { f.allocate(home, "10.0.0.3"); f.Claims[2].Owners.Fate = facts.Carried }),
		Entry("a newly labelled CRD", nothing, func(f *fixture) { f.Kind.DiscoverableSince = f.Now }),
		Entry("a newly labelled owner", nothing, func(f *fixture) { f.Claims[0].Owners = facts.Owners{Fate: facts.Carried, LabelledAt: f.Now} }),
	)

	It("stays blocked through an override, and goes ahead by allow-move", func() {
		f := newFixture(false)
		tie(f)
		untie(f.pauseForMove(true).settle())
		f.settle()
		delete(f.Pool.Annotations, clusterv1.PausedAnnotation)
		Expect(f.settle().ippool().ObjectMeta).To(blockMove)
		f.ippool().Annotations[ippoolv1.AllowMoveAnnotation] = ""
		Expect(f.settle().ippool().ObjectMeta).NotTo(blockMove)
	})

	It("is not warned of where no address is at stake", func() {
		f := newFixture(false)
		f.Pool.IgnoresPause, f.Claims, f.Addresses = "it does", nil, nil
		Expect(conditions.WouldBlock(f.settle().ippool().IPPool)).To(BeEmpty())
	})

	It("is not let through by kubectl replace on the IPPool", func() {
		f := newFixture(false)
		replaced := metav1.ObjectMeta{}
		move.FenceIPPool(f.ippool(), &replaced).ApplyTo(&replaced)
		Expect(replaced).To(blockMove)
	})

	It("is not missed because the caches show the fix before the pause", func() {
		f := newFixture(false)
		tie(f)
		untie(f.settle())
		Expect(Decide(f.Facts).Irreversible).To(BeTrue())
		Expect(Decide(f.settle().Facts).Irreversible).To(BeFalse())
	})

	It("is let through only by a plan that asks for facts from the API server", func() {
		f := newFixture(false).pauseForMove(true)
		for stored.HasAnnotation(f.ippool(), clusterctlv1.BlockMoveAnnotation) {
			p, _ := f.step()
			Expect(p.Irreversible).NotTo(Equal(stored.HasAnnotation(f.ippool(), clusterctlv1.BlockMoveAnnotation)))
			f.Now = f.Now.Add(p.After)
		}
	})
})

var _ = Describe("A Cluster that is gone when the manager comes back", func() {
	It("is taken for deleted under spec.paused, but not once clusterctl has been seen", func() {
		for sawClusterctl, reason := range map[bool]string{false: ippoolv1.NotPausedReason, true: ippoolv1.MoveInterruptedReason} {
			f := newFixture(false)
			f.ippool().Spec.Paused = new(true)
			f.settle().pauseForMove(sawClusterctl).settle().Clusters = nil
			f.settle().ippool().Spec.Paused = nil
			Expect(f.settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(reason))
		}
	})
})
