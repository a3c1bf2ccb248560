package plan

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
)

var _ = Describe("A release that is under way when a move begins", func() {
	// releasing returns a held pool whose first claim has been deleted with its owner, ten seconds into a grace period of sixty.
	releasing := func(clusterScoped bool) *fixture {
		f := newFixture(clusterScoped)
		f.Pool.ReuseGracePeriod, f.Claims[0].Owners.Fate = time.Minute, facts.StaysBehind
		f.delete(&f.Claims[0]).Now = f.Now.Add(10 * time.Second)
		f.pauseForMove(true)
		for range 4 {
			f.step()
			f.Now = f.Now.Add(move.ProviderLag)
		}
		return f
	}
	finishes := And(HaveField("FinalizeClaims", ConsistOf(HaveField("Name", "claim-home-0"))),
		HaveField("DeleteAddresses", ConsistOf(HaveField("Claim", "claim-home-0"))), HaveField("Irreversible", true))

	It("blocks nothing, and is finished only once clusterctl has come to the pool", func() {
		f := releasing(false)
		Expect(f.ippool().Annotations).NotTo(HaveKey(clusterctlv1.BlockMoveAnnotation))
		f.Pool.Annotations[clusterctlv1.DeleteForMoveAnnotation] = ""
		Expect(Decide(f.Facts).FinalizeClaims).To(BeEmpty(), "a live claim still has its address")

		f.Addresses = f.Addresses[:1]
		Expect(Decide(f.Facts)).To(finishes)
	})

	It("is finished on a cluster-scoped pool once the IPPool goes, unless clusterctl has copied the claim", func() {
		f := releasing(true)
		Expect(Decide(f.Facts).FinalizeClaims).To(BeEmpty())
		f.IPPools = nil
		Expect(Decide(f.Facts)).To(finishes)

		f.Claims[0].Owners.Fate = facts.Carried
		Expect(Decide(f.Facts).FinalizeClaims).To(BeEmpty())
	})

	It("blocks the move if the provider has records of its own", func() {
		f := newFixture(false)
		f.Kind.AddressesAreTheRecord, f.Claims[0].Owners.Fate = false, facts.StaysBehind
		Expect(f.delete(&f.Claims[0]).settle().condition(ippoolv1.MovableCondition)).To(because(ippoolv1.OwnerStaysBehindReason, "claim-home-0"))
	})

	It("leaves its IP on the pool until the grace period is over", func() {
		f := releasing(false)
		over := f.Claims[0].DeletionTimestamp.Add(time.Minute)
		Expect(f.Pool.Annotations).To(HaveKeyWithValue(ippoolv1.ReleasedAnnotation, over.UTC().Format(time.RFC3339)+" 10.0.0.1"))

		f.Claims, f.Addresses = f.Claims[1:], f.Addresses[1:]
		f.arrive().pauseForMove(false).settle()
		Expect(f.Pool.Annotations).NotTo(HaveKey(ippoolv1.ReleasedAnnotation))
		Expect(f.Now).To(BeTemporally("==", over))
	})
})
