package plan

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// These specs state single rules. Package model checks how they play together.
func TestPlan(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "plan")
}

func because(reason, message string) types.GomegaMatcher {
	return And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))
}

var (
	blockMove = HaveField("Annotations", HaveKey(clusterctlv1.BlockMoveAnnotation))
	bePaused  = HaveField("Annotations", HaveKey(clusterv1.PausedAnnotation))
)

var _ = Describe("At rest", func() {
	It("an addition waits a second for the ledger, and a removal does not", func() {
		f := newFixture(false)
		f.allocate(home, "10.0.0.3")
		p, _ := f.step()
		Expect(p.After).To(Equal(time.Second))
		Expect(f.ledger().Own.Ranges()).To(ConsistOf("10.0.0.1-10.0.0.2"))

		f.delete(&f.Claims[0]).step()
		Expect(f.ledger().Own.Ranges()).To(ConsistOf("10.0.0.2-10.0.0.3"))
	})

	It("only claims that no owner carries get the move label, and somebody else's is never removed", func() {
		f := newFixture(false)
		f.Claims[0].Owners.Fate = facts.Carried
		f.request(home).Labels = map[string]string{clusterctlv1.ClusterctlMoveLabel: ""}
		f.settle()
		Expect(f.Claims[0].Labels).NotTo(HaveKey(clusterctlv1.ClusterctlMoveLabel))
		Expect(f.Claims[1].Labels).To(HaveKey(clusterctlv1.ClusterctlMoveLabel))

		f.delete(f.ippool()).settle()
		Expect(f.Claims[1].Labels).To(BeEmpty())
		Expect(f.Claims[2].Labels).To(Equal(map[string]string{clusterctlv1.ClusterctlMoveLabel: ""}))
	})

	It("a ledger names a bounded number of Clusters", func() {
		f := newFixture(false)
		for i := range 1000 {
			f.Clusters = append(f.Clusters, facts.Cluster{Namespace: home, Name: string(rune('一' + i))})
		}
		Expect(f.settle().ledger().Clusters).To(HaveLen(MaxClusters))
	})

	It("a full list of Clusters changes only when one on it goes", func() {
		f := newFixture(false)
		for i := range 2 * MaxClusters {
			f.Clusters = append(f.Clusters, facts.Cluster{Namespace: home, Name: string(rune('一' + i))})
		}
		named := f.settle().ledger().Clusters
		f.Clusters = append(f.Clusters, facts.Cluster{Namespace: home, Name: "a"})
		Expect(f.settle().ledger().Clusters).To(Equal(named))

		f.Clusters[0].Deleting = true
		Expect(f.settle().ledger().Clusters).To(Equal(append([]string{"a"}, named[1:]...)))
	})

	It("counts are capped, and never negative", func() {
		f := newFixture(false)
		f.Pool.Total, f.Pool.Free = new(int64(math.MaxInt64)), new(int64(-2))
		Expect(f.settle().ippool().Status.Addresses).To(Equal(ippoolv1.AddressCounts{Total: new(ippoolv1.MaxAddressCount), Used: new(int64(2)), Free: new(int64(0))}))
	})

	It("the IPPool with the ledger keeps the pool, even against an older one", func() {
		f := newFixture(false)
		f.ippool().CreationTimestamp = metav1.NewTime(f.Now)
		f.IPPools = append(f.IPPools, facts.IPPool{IPPool: &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "a", UID: "a"}}})
		Expect(f.settle().condition(ippoolv1.ReadyCondition).Status).To(Equal(metav1.ConditionTrue))
		Expect(f.IPPools[1].ObjectMeta).NotTo(blockMove)
	})

	It("a pool that cannot be read keeps its protection", func() {
		f := newFixture(false)
		f.Pool, f.Kind.Problem = nil, &message.Problem{Reason: ippoolv1.RequestFailedReason}
		Expect(f.settle().ippool().ObjectMeta).To(blockMove)
	})
})

var _ = Describe("A departure", func() {
	It("puts block-move back before it lets the hold end", func() {
		f := newFixture(false).pauseForMove(true).settle().pauseForMove(false)
		p, _ := f.step()
		Expect(p.Irreversible).To(BeFalse())
		Expect(f.ippool().ObjectMeta).To(blockMove)
		p, _ = f.step()
		Expect(p.Irreversible).To(BeTrue())
	})

	It("stays held if the IPPool is deleted in the middle of it", func() {
		f := newFixture(false).pauseForMove(true).settle()
		f.delete(f.ippool()).settle()
		Expect(f.IPPools).To(BeEmpty())
		Expect(f.pauseForMove(false).settle().Pool.ObjectMeta).To(bePaused)

		f.addNamespace(home)
		f.ippool().UID = "again"
		Expect(f.settle().condition(ippoolv1.PausedCondition)).To(because(ippoolv1.MoveInterruptedReason, "its ledger with it"))
	})

	It("is not undone by writing an older backup over the pool", func() {
		f := newFixture(true)
		backup := f.Pool.DeepCopy()
		f.pauseForMove(true).settle()
		move.FencePool(f.Ref, f.Pool, backup).ApplyTo(backup)
		Expect(backup.Annotations).To(Equal(f.Pool.Annotations))
	})

	It("by spec.paused has no gap when the IPPool is replaced by another paused one", func() {
		f := newFixture(false)
		f.ippool().Spec.Paused = new(true)
		f.settle().IPPools = append(f.IPPools, facts.IPPool{IPPool: &ippoolv1.IPPool{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "heir", UID: "heir"}, Spec: f.ippool().Spec,
		}})
		f.delete(f.ippool())
		for changed := true; changed; {
			_, changed = f.step()
			Expect(f.Pool.ObjectMeta).To(bePaused)
		}
		Expect(f.IPPools).To(ConsistOf(HaveField("Name", "heir")))
	})

	It("by spec.paused ends although the only Cluster was deleted meanwhile", func() {
		f := newFixture(false)
		f.ippool().Spec.Paused = new(true)
		f.settle().Clusters[0].Deleting = true
		f.settle().Clusters = nil
		f.ippool().Spec.Paused = nil
		Expect(f.settle().Pool.ObjectMeta).NotTo(bePaused)
	})

	DescribeTable("is blocked only where an address would be lost", func(arrange func(*fixture), reason string, blocked bool) {
		f := newFixture(false)
		arrange(f)
		Expect(f.settle().condition(ippoolv1.MovableCondition).Reason).To(Equal(reason))
		Expect(stored.HasAnnotation(f.pauseForMove(true).settle().ippool(), clusterctlv1.BlockMoveAnnotation)).To(Equal(blocked))
	},
		Entry("a claim stays behind", func(f *fixture) { f.Claims[0].Owners.Fate = facts.StaysBehind }, ippoolv1.OwnerStaysBehindReason, true),
		Entry("the pool stays behind", func(f *fixture) { f.Pool.Owners.Fate = facts.StaysBehind }, ippoolv1.OwnerStaysBehindReason, true),
		Entry("a claim without an address stays behind", func(f *fixture) { f.request(home).Owners.Fate = facts.StaysBehind }, ippoolv1.MovableReason, false),
		Entry("an address has no claim and no owner", func(f *fixture) { f.Claims, f.Addresses[0].OwnerReferences = nil, nil }, ippoolv1.AddressStaysBehindReason, true),
		Entry("an owner cannot be read", func(f *fixture) { f.Claims[0].Owners.Fate = facts.Unknown }, ippoolv1.OwnerUnreadableReason, false),
		Entry("clusterctl cannot see a CRD", func(f *fixture) { f.Kind.Undiscoverable = []string{"pools.ipam"} }, ippoolv1.CRDNotDiscoverableReason, true),
		Entry("the provider ignores pauses", func(f *fixture) { f.Pool.IgnoresPause = "it does" }, ippoolv1.ProviderIgnoresPauseReason, true),
		Entry("the provider ignores pauses, but the pool is empty", func(f *fixture) {
			f.Pool.IgnoresPause, f.Claims, f.Addresses = "it does", nil, nil
		}, ippoolv1.ProviderIgnoresPauseReason, false),
	)

	DescribeTable("goes ahead by the override", func(value string, goes bool) {
		f := newFixture(false)
		f.Pool.IgnoresPause = "it does"
		f.ippool().Annotations[ippoolv1.AllowMoveAnnotation] = value
		Expect(stored.HasAnnotation(f.pauseForMove(true).settle().ippool(), clusterctlv1.BlockMoveAnnotation)).To(Equal(!goes))
	},
		Entry(nil, "true", true), Entry(nil, " TRUE ", true), Entry(nil, "Yes", true), Entry(nil, "", true),
		Entry(nil, "false", false), Entry(nil, "no", false),
	)

	It("never deletes the addresses of a provider that keeps records of its own", func() {
		for deletes, left := range map[bool]int{true: 0, false: 2} {
			f := newFixture(true).pauseForMove(true).settle()
			f.Kind.AddressesAreTheRecord, f.IPPools, f.Claims, f.Clusters = deletes, nil, nil, nil
			Expect(f.settle().Addresses).To(HaveLen(left))
			Expect(f.Pool.ObjectMeta).To(bePaused)
		}
	})

	It("of the last namespace hands the pool over, although GitOps has put the first one's IPPool back", func() {
		f := newFixture(true)
		f.addNamespace("last")
		f.settle().pauseForMove(true).settle()
		f.IPPools, f.Claims, f.Clusters = f.IPPools[1:], nil, f.Clusters[1:]
		Expect(f.settle().Pool.ObjectMeta).NotTo(bePaused)
		Expect(f.Reservations.IPs().String()).To(Equal("10.0.0.1-10.0.0.2"))

		f.addNamespace(home)
		f.IPPools[1].UID = "again"
		f.settle().pauseForMove(true).settle()
		Expect(f.ledger().Others).To(BeEmpty())
		f.IPPools, f.Clusters = f.IPPools[1:], f.Clusters[1:]
		Expect(f.settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.StandbyReason))
	})
})

var _ = Describe("An arrival", func() {
	It("is never Ready until the pool is unpaused", func() {
		f := newFixture(false).pauseForMove(true).settle().arrive().settle().pauseForMove(false)
		for changed := true; changed; {
			_, changed = f.step()
			ready := f.condition(ippoolv1.ReadyCondition).Status == metav1.ConditionTrue
			Expect(ready).NotTo(Equal(stored.IsPaused(f.Pool)))
		}
		Expect(f.Pool.ObjectMeta).NotTo(bePaused)
	})

	It("waits for a namespace that uses the pool and has no address yet", func() {
		f := newFixture(true)
		f.addNamespace("idle")
		f.settle().arrive()
		By("having its IPPool from GitOps, not from the move")
		f.IPPools[1].Annotations = nil
		Expect(f.settle().condition(ippoolv1.PausedCondition)).To(because(ippoolv1.ArrivingReason, "Other namespaces"))
	})

	It("goes by the count and digest of a ledger that is too large to list", func() {
		f := newFixture(false)
		r := rand.New(rand.NewPCG(1, 1))
		for range 12000 {
			var ip [16]byte
			for i := range ip {
				ip[i] = byte(r.Uint32())
			}
			f.allocate(home, netip.AddrFrom16(ip).String())
		}
		all := f.settle().pauseForMove(true).settle().arrive().pauseForMove(false).Addresses
		f.Addresses = all[1:]
		Expect(f.settle().condition(ippoolv1.PausedCondition)).To(because(ippoolv1.ArrivingReason, "12001 addresses in this namespace do not match the ledger's 12002"))
		f.Addresses = all
		Expect(f.settle().Pool.ObjectMeta).NotTo(bePaused)
	})

	It("is called off, not completed, by deleting the paused IPPool", func() {
		f := newFixture(false)
		f.Clusters, f.ippool().Spec.Paused = nil, new(true)
		f.settle().arrive().settle()
		f.delete(f.ippool()).settle()
		Expect(f.IPPools).To(BeEmpty())
		Expect(f.Pool.ObjectMeta).To(bePaused)
	})

	It("that lacks nothing but the unpausing says where to unpause", func() {
		f := newFixture(false).pauseForMove(true).settle().arrive().settle()
		Expect(f.condition(ippoolv1.PausedCondition)).To(because(ippoolv1.ArrivingReason, "kubectl ippool recover"))
	})

	It("back at the same pool adds what was allocated here to the ledger, in case the namespace leaves again", func() {
		f := newFixture(true).pauseForMove(true).settle()
		f.ippool().UID = "back"
		f.allocate(home, "10.0.0.3")
		Expect(f.settle().ledger()).To(And(HaveField("Own.Ranges()", ConsistOf("10.0.0.1-10.0.0.3")), HaveField("IPPoolUID", BeEquivalentTo("uid-home"))))
	})

	It("holds a copy that got past the fence", func() {
		f := newFixture(false)
		f.Pool.UID = "copied"
		Expect(f.settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.StandbyReason))
	})
})

var _ = Describe("A marker", func() {
	// This is what releases have stored: never change it.
	const version1 = `{"version":1,"pool":"Pool.ipam/range","uid":"pool-uid","standby":true,"holds":[{"namespace":"a","ippool":"b","origin":"c",` +
		`"others":["d"],"seen":1,"ending":true}],"left":["e"],"arrived":{"from":"f","written":2},"resumed":3}`

	It("of format version 1 still opens, beside the labels that it came with", func() {
		f := newFixture(true)
		f.Pool.Annotations[ippoolv1.MarkerAnnotation] = version1
		m, origin := stored.ReadMarker(f.Ref.String(), f.Pool)
		Expect(origin).To(Equal(stored.Original))
		Expect(m.Encode()).To(Equal(version1))
		Expect(stored.Token(f.Ref.String())).To(Equal("b5a19959e3e15713"))
		Expect(stored.ClaimToken(f.Ref.String(), "vip")).To(Equal("b79e46764dcf60ca"))
	})

	It("keeps the members that later releases of version 1 have added", func() {
		const added = `{"version":1,"pool":"Pool.ipam/range","uid":"pool-uid","holds":[{"namespace":"a","specOnly":true,"blocked":"b","partial":true,"overridden":true}]}`
		f := newFixture(true)
		f.Pool.Annotations[ippoolv1.MarkerAnnotation] = added
		m, _ := stored.ReadMarker(f.Ref.String(), f.Pool)
		Expect(m.Encode()).To(Equal(added))
	})

	It("keeps the members that it does not know, while it is rewritten", func() {
		f := newFixture(false).pauseForMove(true)
		f.Pool.Annotations[clusterv1.PausedAnnotation] = ippoolv1.ManagedValue
		f.Pool.Annotations[ippoolv1.MarkerAnnotation] = `{"later":{"a":[1]},"version":1,"pool":"Pool.ipam/range","holds":[{"namespace":"home","new":"x"}]}`
		Expect(f.settle().Pool.Annotations[ippoolv1.MarkerAnnotation]).To(MatchJSON(
			`{"version":1,"pool":"Pool.ipam/range","uid":"pool-uid","holds":[{"namespace":"home","ippool":"uid-home","seen":1000000000000,"new":"x"}],"later":{"a":[1]}}`))
		Expect(f.pauseForMove(false).settle().Pool.Annotations[ippoolv1.MarkerAnnotation]).To(MatchJSON(`{"version":1,"pool":"Pool.ipam/range","uid":"pool-uid","later":{"a":[1]}}`))
	})

	DescribeTable("that cannot be read puts the pool on standby, until an override", func(value string) {
		f := newFixture(false)
		f.Pool.Annotations[ippoolv1.MarkerAnnotation] = value
		Expect(f.settle().Pool.ObjectMeta).To(bePaused)
		delete(f.Pool.Annotations, clusterv1.PausedAnnotation)
		Expect(f.settle().Pool.ObjectMeta).NotTo(bePaused)
	}, Entry("cut short", version1[:30]), Entry("from a newer release", `{"version":2}`))
})

var _ = Describe("A provider that does not watch its pools", func() {
	It("has its waiting claims touched once, after it has had time to see the pause end", func() {
		f := newFixture(false)
		f.Kind.WakesClaims, f.ippool().Spec.Paused = false, new(true)
		f.settle().request(home)
		f.ippool().Spec.Paused = nil
		for stored.IsPaused(f.Pool) {
			f.step()
		}
		Expect(f.Claims[2].Annotations).NotTo(HaveKey(ippoolv1.WokenAnnotation))
		f.settle()
		Expect(f.Claims[2].Annotations).To(HaveKey(ippoolv1.WokenAnnotation))
		Expect(f.Claims[0].Annotations).NotTo(HaveKey(ippoolv1.WokenAnnotation))
	})
})

// disarray returns a shared pool in which a random mix of things has gone wrong.
func disarray(r *rand.Rand) *fixture {
	f := newFixture(true)
	f.addNamespace("secret")
	f.allocate("secret", "10.0.0.3")
	f.settle()
	mishaps := []func(){
		func() { f.allocate("secret", "10.0.0.1") },
		func() { f.request("secret").Owners = facts.Owners{Fate: facts.StaysBehind, Culprit: "secret"} },
		func() { f.request(home); f.Pool.Free = new(int64(0)) },
		func() { f.Clusters[1].Paused, f.Clusters[1].PausedByClusterctl = true, true },
		func() { f.IPPools[1].Spec.Paused = new(true) },
		func() { f.Addresses = f.Addresses[:len(f.Addresses)/2] },
		func() { f.Claims = f.Claims[:len(f.Claims)/2] },
		func() { f.pauseForMove(r.IntN(2) == 0) },
		func() { f.arrive() },
		func() { delete(f.Pool.Annotations, clusterv1.PausedAnnotation) },
		func() { f.step() },
		func() { f.settle() },
	}
	for range 8 {
		mishaps[r.IntN(len(mishaps))]()
	}
	return f
}

var _ = Describe("Whatever has gone wrong", func() {
	forAll := func(check func(*fixture, *rand.Rand)) {
		for seed := range uint64(300) {
			r := rand.New(rand.NewPCG(seed, 0))
			check(disarray(r), r)
		}
	}

	It("the plans come to rest, and an IPPool never names an object of another namespace", func() {
		forAll(func(f *fixture, _ *rand.Rand) {
			Expect(json.Marshal(f.settle().ippool())).NotTo(ContainSubstring("secret"))
		})
	})

	It("the plan does not depend on the order of the facts", func() {
		forAll(func(f *fixture, r *rand.Rand) {
			want := Decide(f.Facts)
			r.Shuffle(len(f.Claims), func(i, j int) { f.Claims[i], f.Claims[j] = f.Claims[j], f.Claims[i] })
			r.Shuffle(len(f.Addresses), func(i, j int) { f.Addresses[i], f.Addresses[j] = f.Addresses[j], f.Addresses[i] })
			got := Decide(f.Facts)
			Expect(got.Pool).To(Equal(want.Pool))
			Expect(got.IPPools).To(Equal(want.IPPools))
		})
	})
})
