package check

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
	"github.com/cluster-api-ippool/ippool/test/objects/listed"
)

// unwrapped returns a side with a pool of which one claim of Cluster prod has 10.0.0.1.
func unwrapped(change func(*facts.Facts)) Side {
	pool := objects.Pool("a", "pool", "", "10.0.0.1-10.0.0.9")
	claim := facts.Claim{ObjectMeta: objects.Meta("a", "node"), Served: true, Cluster: "prod", NamesCluster: true, Owners: facts.Owners{Fate: facts.Carried}}
	f := facts.Facts{
		Ref: pool.Ref(), Kind: facts.Kind{MovesHierarchy: true}, Pool: &facts.Pool{Allocatable: pool.Allocatable()}, Clusters: []facts.Cluster{{Namespace: "a", Name: "prod"}},
		Claims: []facts.Claim{claim}, Addresses: []facts.Address{{ObjectMeta: claim.ObjectMeta, Claim: claim.Name, IP: objects.IP(1)}},
	}
	change(&f)
	return Side{Snapshot: &observe.Snapshot{
		Catalog: provider.FixedCatalog(nil, nil), Inventory: objects.Inventory(nil), Pools: []observe.Sighting{{Facts: f, Concrete: pool}},
	}}
}

func find(reason string, isUnsafe bool) OmegaMatcher {
	return ContainElement(HaveField("Findings", ContainElement(And(HaveField("Reason", reason), HaveField("Unsafe", isUnsafe)))))
}

func TestAnUnwrappedPoolIsSafeOnlyIfClusterctlPausesAndMovesAllOfIt(t *testing.T) {
	NewWithT(t).Expect(Pools(unwrapped(func(*facts.Facts) {}), nil, "a")).To(ConsistOf(And(HaveField("Safe", true), HaveField("Findings", BeEmpty()))))
	for reason, change := range map[string]func(*facts.Facts){
		move.ClaimNotPausedReason:   func(f *facts.Facts) { f.Claims[0].NamesCluster = false },
		move.ClaimStaysReason:       func(f *facts.Facts) { f.Claims[0].Owners = facts.Owners{} },
		move.PoolStaysReason:        func(f *facts.Facts) { f.Kind.MovesHierarchy = false },
		move.BothAllocateReason:     func(f *facts.Facts) { f.Kind.ClusterScoped = true },
		ippoolv1.PoolNotFoundReason: func(f *facts.Facts) { f.Pool = nil },
		ippoolv1.DuplicateAddressReason: func(f *facts.Facts) {
			f.Addresses = append(f.Addresses, facts.Address{ObjectMeta: objects.Meta("a", "twin"), IP: objects.IP(1)})
		},
	} {
		NewWithT(t).Expect(Pools(unwrapped(change), nil, "a")).To(find(reason, true), reason)
	}
}

func TestAnEndpointWithoutAClaimIsAWarning(t *testing.T) {
	source := unwrapped(func(f *facts.Facts) {
		f.Others = slices.Collect(objects.Inventory(nil, objects.Cluster("a", "prod", objects.IP(5))).All().In(iprange.Everything))
	})
	NewWithT(t).Expect(Pools(source, nil, "a")).To(find(unclaimedReason, false))
}

func TestWhatTheTargetLacksOrAlreadyUsesIsUnsafe(t *testing.T) {
	source, target := unwrapped(func(*facts.Facts) {}), unwrapped(func(f *facts.Facts) { f.Addresses[0].IP = objects.IP(2) })
	NewWithT(t).Expect(Pools(source, &target, "a")).To(And(find("MissingCRD", true), find("AddressClash", true)))
	target.Pools, target.Inventory = nil, objects.Inventory(nil, objects.Cluster("b", "other", objects.IP(1)))
	NewWithT(t).Expect(Pools(source, &target, "a")).To(find("AddressClash", true))
}

func TestAddressesThatAMoveHasLeftAreNoReasonToWrapAPool(t *testing.T) {
	source := unwrapped(func(f *facts.Facts) {
		marker := stored.StandbyMarker(f.Ref.String(), "")
		marker.Left = []string{"a"}
		f.Kind.ClusterScoped, f.Claims, f.Pool.Annotations = true, nil, map[string]string{ippoolv1.MarkerAnnotation: marker.Encode()}
	})
	NewWithT(t).Expect(Pools(source, nil, "a")).To(ConsistOf(HaveField("Findings", ConsistOf(And(HaveField("Reason", "Leftovers"), HaveField("Unsafe", false))))))
}

func TestCredentialsMustMoveOrBeOnTheTarget(t *testing.T) {
	needs := func(fate facts.Movability) Side {
		return unwrapped(func(f *facts.Facts) {
			f.Pool.Needs = []facts.Credential{{Kind: "Secret", ObjectMeta: objects.Meta("a", "token"), Owners: facts.Owners{Fate: fate}}}
		})
	}
	g, target := NewWithT(t), sideOf(listed.Object("Secret/a/token"))
	g.Expect(ofCredentials(needs(facts.NeedsLabel).Pools[0], nil)).To(ConsistOf(HaveField("Handled", true)))
	g.Expect(ofCredentials(needs(facts.StaysBehind).Pools[0], nil)).To(ConsistOf(And(HaveField("Unsafe", true), HaveField("Handled", false))))
	g.Expect(ofCredentials(needs(facts.StaysBehind).Pools[0], &target)).To(BeEmpty())
}
