package plan

import (
	"net/netip"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

var _ = Describe("A claim's record", func() {
	woken := func(c *facts.Claim) string { return c.Annotations[ippoolv1.WokenAnnotation] }

	It("is not taken from the address of a deleted namesake", func() {
		f := newFixture(false)
		f.allocate(home, "10.0.0.3")
		f.Addresses[2].ClaimUID = "the-deleted-one"
		Expect(f.settle().Claims[2].Annotations).NotTo(HaveKey(ippoolv1.RecordAnnotation))
	})

	It("stays as it is when the IP changes, and so does a pin that was missed", func() {
		f := newFixture(false)
		f.Addresses[0].IP = netip.MustParseAddr("10.0.0.9")
		f.allocate(home, "10.0.0.1")
		f.Claims[2].Annotations = map[string]string{ippoolv1.AddressAnnotation: "10.0.0.50"}
		Expect(f.settle().condition(ippoolv1.ReadyCondition)).To(And(
			because(ippoolv1.AddressChangedReason, "claim claim-home-0 had 10.0.0.1 and has 10.0.0.9, claim claim-home-2 is pinned to 10.0.0.50 and has 10.0.0.1"),
			because(ippoolv1.AddressChangedReason, "cannot go back to 10.0.0.1, which is taken by claim claim-home-2")))
		Expect(f.pauseForMove(true).settle().condition(ippoolv1.ReadyCondition).Message).NotTo(ContainSubstring("kubectl"))
	})

	It("has the claim woken as soon as its IP is free, and again every ten seconds", func() {
		f := newFixture(false)
		f.request(home).Annotations = map[string]string{ippoolv1.AddressAnnotation: "10.0.0.1"}
		f.settle().Now = f.Now.Add(time.Hour)
		Expect(woken(&f.settle().Claims[2])).To(BeEmpty())

		f.Claims, f.Addresses = f.Claims[1:], f.Addresses[1:]
		f.step()
		first := woken(&f.Claims[1])
		Expect(first).NotTo(BeEmpty())
		p, _ := f.step()
		Expect(p.After).To(Equal(NextWakeUp))
		Expect(woken(&f.Claims[1])).To(Equal(first))
		f.Now = f.Now.Add(NextWakeUp)
		f.step()
		Expect(woken(&f.Claims[1])).NotTo(Equal(first))
	})

	It("makes a pool full whose last IP is kept for it", func() {
		f := newFixture(false)
		f.Addresses, f.Pool.Free = f.Addresses[1:], new(int64(1))
		f.request(home)
		Expect(f.settle().condition(ippoolv1.ReadyCondition)).To(because(ippoolv1.ExhaustedReason, "wait: claim-home-2."))

		By("waking the other claim when there is room, which the provider takes for no change")
		before := woken(&f.Claims[2])
		f.Pool.Free, f.Now = new(int64(2)), f.Now.Add(time.Minute)
		f.step()
		Expect(woken(&f.Claims[2])).NotTo(Equal(before))
	})
})

var _ = Describe("The addresses that a cluster-scoped pool leaves on the source", func() {
	leave := func(f *fixture) *fixture {
		f.pauseForMove(true).settle()
		f.IPPools, f.Clusters = f.IPPools[1:], f.Clusters[1:]
		f.Claims = slices.DeleteFunc(f.Claims, func(c facts.Claim) bool { return c.Namespace == home })
		return f.settle()
	}

	It("are not deleted if allow-move let something stay behind", func() {
		f := newFixture(true)
		f.Claims[0].Owners.Fate, f.ippool().Annotations[ippoolv1.AllowMoveAnnotation] = facts.StaysBehind, "true"
		Expect(leave(f).Addresses).To(HaveLen(2))
	})

	It("are deleted but for the one that stayed behind, if allow-move was for an address without a claim", func() {
		for _, owners := range [][]metav1.OwnerReference{nil, {{Kind: "Cluster"}}} {
			f := newFixture(true)
			f.Claims, f.Addresses[0].OwnerReferences, f.ippool().Annotations[ippoolv1.AllowMoveAnnotation] = f.Claims[1:], owners, "true"
			Expect(leave(f).Addresses).To(ConsistOf(HaveField("Name", "claim-home-0")))
		}
	})

	It("are not deleted if nothing would have taken them along", func() {
		f := leave(newFixture(true))
		f.allocate(home, "10.0.0.3")
		f.Claims, f.Addresses[0].OwnerReferences = nil, nil
		Expect(f.settle().Addresses).To(HaveLen(1))
	})

	It("give way to a claim that comes back without its address, once the operator takes an override", func() {
		f := newFixture(true)
		f.addNamespace("stays")
		f.settle().pauseForMove(true).settle()
		ippool, claims := f.ippool().DeepCopy(), slices.Clone(f.Claims)
		ippool.UID = "back"
		leave(f)
		f.IPPools = append([]facts.IPPool{{IPPool: ippool}}, f.IPPools...)
		f.Claims = claims[:1]
		Expect(f.settle().Reservations.IPs().String()).To(Equal("10.0.0.1-10.0.0.2"))

		delete(f.Pool.Annotations, clusterv1.PausedAnnotation)
		Expect(f.settle().Reservations.IPs().String()).To(Equal("10.0.0.2"))
		Expect(f.Claims[0].Annotations).To(HaveKey(ippoolv1.RecordAnnotation))
	})

	It("become reservations if it goes on, which go when the namespace has come back", func() {
		f := newFixture(true)
		f.addNamespace("stays")
		f.settle().pauseForMove(true).settle()
		ippool, claims, addresses := f.ippool().DeepCopy(), slices.Clone(f.Claims), slices.Clone(f.Addresses)
		Expect(leave(f).Addresses).To(BeEmpty())

		ippool.UID = "back"
		f.IPPools, f.Claims, f.Addresses = append([]facts.IPPool{{IPPool: ippool}}, f.IPPools...), claims, append(f.Addresses, addresses...)
		f.Clusters = append([]facts.Cluster{{Namespace: home, Name: "cluster-home"}}, f.Clusters...)
		Expect(f.pauseForMove(true).settle().Reservations.IPs().String()).To(Equal("10.0.0.1-10.0.0.2"), "the return could still be called off")
		Expect(f.condition(ippoolv1.ReadyCondition).Reason).To(Equal(ippoolv1.HeldReason))
		Expect(f.pauseForMove(false).settle().Reservations).To(BeEmpty())
	})
})

var _ = Describe("A claim that has lost its address", func() {
	// arrived returns the target of a move that was let through before the address was lost.
	arrived := func() *fixture {
		f := newFixture(false).pauseForMove(true).settle()
		f.IPPools[0].Annotations[ippoolv1.AllowMoveAnnotation] = "true"
		f.request(home).Annotations = map[string]string{ippoolv1.RecordAnnotation: stored.Record(f.Ref.String(), "claim-home-2", netip.MustParseAddr("10.0.0.9"))}
		return f.settle().arrive().pauseForMove(false)
	}

	It("is waited for on the target, which could otherwise hand out its IP", func() {
		f := arrived()
		f.Claims = f.Claims[:2]
		Expect(f.settle().condition(ippoolv1.PausedCondition)).To(because(ippoolv1.ArrivingReason, "missing: 10.0.0.9"))
	})

	It("is enough there, since its record keeps the IP", func() {
		Expect(arrived().settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.NotPausedReason))
	})
})
