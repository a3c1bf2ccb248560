package plan

import (
	"net/netip"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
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
		Expect(f.Counts().Used).To(HaveValue(BeEquivalentTo(3)))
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
