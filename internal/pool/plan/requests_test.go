package plan

import (
	"net/netip"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go4.org/netipx"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

var _ = Describe("With a provider that takes requests and gives up on a claim", func() {
	const key = "wanted"
	requesting := func() (*fixture, *facts.Claim) {
		f := newFixture(false)
		f.Kind.AddressesAreTheRecord, f.Kind.RequestAnnotation = false, key
		f.request(home)
		f.settle().Now = f.Now.Add(time.Minute)
		return f, &f.Claims[2]
	}
	retried := ConsistOf(HaveField("ClearStatus", true))

	It("a failed claim is tried again once there is room, and then every ten seconds", func() {
		f, claim := requesting()
		Expect(claim.Annotations).To(HaveKey(ippoolv1.WokenAnnotation))
		Expect(Decide(f.Facts).Claims).To(BeEmpty(), "the provider has yet to answer, and has been woken once")
		f.Pool.Free, claim.Failure = new(int64(0)), "no room"
		Expect(Decide(f.Facts).Claims).To(BeEmpty())
		Expect(conditions.Waits(facts.NewIndex(f.Facts))).To(ConsistOf(HaveField("Why", HaveSuffix("The provider says: no room"))))

		f.Pool.Free = new(int64(1))
		first, _ := f.step()
		Expect(first.Claims).To(retried)
		Expect(Decide(f.Facts)).To(And(HaveField("Claims", BeEmpty()), HaveField("After", NextWakeUp)))
		Expect(f.condition(ippoolv1.ReadyCondition)).To(because(ippoolv1.ClaimFailedReason, "no room"))
		claim.Failure = ""
		Expect(f.settle().condition(ippoolv1.ReadyCondition)).To(because(ippoolv1.ClaimFailedReason, "no room"), "between two tries")
	})

	It("a claim with a preallocated IP does not wait for a free one, and the IP counts as used", func() {
		f, claim := requesting()
		f.Pool.Free, f.Pool.Preallocated = new(int64(0)), map[netip.Addr]string{netip.MustParseAddr("10.0.0.3"): claim.Name, f.Addresses[0].IP: f.Claims[0].Name}
		Expect(f.settle().condition(ippoolv1.ReadyCondition).Reason).To(Equal(ippoolv1.ReadyReason))
		Expect(facts.NewIndex(f.Facts).Counts().Used).To(HaveValue(BeEquivalentTo(3)))
	})

	It("a claim is told who has the IP that is preallocated to it", func() {
		f, claim := requesting()
		f.Pool.Preallocated = map[netip.Addr]string{f.Addresses[0].IP: claim.Name}
		Expect(f.settle().condition(ippoolv1.ReadyCondition)).To(because(ippoolv1.WaitingForPinReason, "10.0.0.1, which is taken by claim claim-home-0"))
	})

	It("the manager takes back its own request, and no other", func() {
		f, claim := requesting()
		claim.Annotations = map[string]string{ippoolv1.AddressAnnotation: "10.0.0.1"}
		Expect(f.settle().Claims[2].Annotations).To(HaveKeyWithValue(key, "10.0.0.1"))
		delete(claim.Annotations, ippoolv1.AddressAnnotation)
		Expect(f.settle().Claims[2].Annotations).NotTo(Or(HaveKey(key), HaveKey(ippoolv1.RequestedAnnotation)))

		claim.Annotations[key] = "10.0.0.9"
		Expect(f.settle().Claims[2].Annotations).To(HaveKeyWithValue(key, "10.0.0.9"))
	})
})

// withEndpoint has a Cluster of another namespace use an IP of a pool of four, of which two are allocated.
func (f *fixture) withEndpoint(ip int) *fixture {
	f.Pool.Allocatable, f.Pool.Free = iprange.Of(netipx.IPRangeFrom(objects.IP(1), objects.IP(4))), new(int64(2))
	f.Others = append(f.Others, network.Holder{Use: network.Endpoint, IP: objects.IP(ip), Anywhere: true, Namespace: "elsewhere", Cluster: "secret"})
	return f
}

var _ = Describe("With an IP that something else on the network has", func() {
	It("the pool has one less free, and a full one says by what", func() {
		f := newFixture(false).withEndpoint(3)
		Expect(f.settle().ippool().Status.Addresses.Free).To(HaveValue(BeEquivalentTo(1)))
		f.withEndpoint(4).request(home)
		Expect(conditions.Waits(facts.NewIndex(f.Facts))).To(ConsistOf(HaveField("Why",
			And(ContainSubstring("10.0.0.4 is the endpoint of a Cluster in another namespace"), Not(ContainSubstring("secret"))))))
	})

	It("a provider that takes requests is asked for a free one once it has failed the claim", func() {
		f := newFixture(false).withEndpoint(3)
		f.Kind.AddressesAreTheRecord, f.Kind.RequestAnnotation = false, "wanted"
		f.request(home).Failure = "refused"
		f.step()
		Expect(f.Claims[2].Annotations).To(HaveKeyWithValue("wanted", "10.0.0.4"))
	})

	It("a provider that cannot be steered is paused after three offers, until one of them is free", func() {
		f := newFixture(false).withEndpoint(3).withEndpoint(4)
		f.Kind.AddressesAreTheRecord = false
		f.request(home).Annotations = map[string]string{ippoolv1.RefusedAnnotation: "10.0.0.3-10.0.0.4"}
		Expect(f.settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.NotPausedReason))
		f.withEndpoint(5).Claims[2].Annotations[ippoolv1.RefusedAnnotation] = "10.0.0.3-10.0.0.5"
		Expect(f.settle().condition(ippoolv1.PausedCondition)).To(because(ippoolv1.AddressRefusedReason, "10.0.0.3-10.0.0.5"))

		f.Others = f.Others[1:]
		Expect(f.settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.NotPausedReason))
		Expect(f.Claims[2].Annotations).NotTo(HaveKey(ippoolv1.RefusedAnnotation))
	})
})
