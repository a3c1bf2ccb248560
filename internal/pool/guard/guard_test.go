package guard

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

// In any order of requests and whatever a provider picks, no IP goes to two claims of either pool, no claim gets an IP
// that it or another does not want it to have, and a claim is refused only for a cause.
func TestAClaimGetsItsOwnIPOrNone(t *testing.T) {
	ips := func(last int) *rapid.Generator[netip.Addr] { return rapid.Map(rapid.IntRange(1, last), objects.IP) }
	rapid.Check(t, func(t *rapid.T) {
		pools := []*provider.Pool{objects.Pool("a", "pool", "", "10.0.0.1-10.0.0.6"), objects.Pool("b", "pool", "", "10.0.0.1-10.0.0.6")}
		g, replaceable, endpoint := NewWithT(t), rapid.Bool().Draw(t, "replaceable"), ips(7).Draw(t, "endpoint")
		inventory := objects.Inventory(pools, objects.Cluster("c", "prod", endpoint))
		wanted, recorded, given := map[netip.Addr]bool{endpoint: true}, map[netip.Addr]bool{}, map[netip.Addr]bool{}
		type attempt struct {
			Request
			pool  *provider.Pool
			claim *ipamv1.IPAddressClaim
		}
		attempts := make([]attempt, rapid.IntRange(1, 8).Draw(t, "claims"))
		for i := range attempts {
			pool := rapid.SampledFrom(pools).Draw(t, "pool")
			r := Request{Claim: network.Claim{Pool: pool.Ref(), Namespace: pool.GetNamespace(), Name: fmt.Sprint("c", i)}, Choice: ips(6).Draw(t, "choice"), Replaceable: replaceable}
			if rapid.Bool().Draw(t, "wants") {
				// A machine has the IP in a record whatever another pool has, so only one pool has records here.
				r.Want = stored.Want{IP: ips(7).Draw(t, "want"), Recorded: pool == pools[0] && rapid.Bool().Draw(t, "recorded")}
				wanted[r.Want.IP], recorded[r.Want.IP] = true, recorded[r.Want.IP] || r.Want.Recorded
			}
			r.Fenced = rapid.IntRange(0, 4).Draw(t, "fenced") == 0
			attempts[i] = attempt{Request: r, pool: pool, claim: objects.Claim(pool, r.Name, r.Want)}
			inventory.Change(nil, attempts[i].claim)
		}

		for _, r := range attempts {
			var mayHave []netip.Addr
			for ip := objects.IP(1); r.pool.Allocatable().Contains(ip); ip = ip.Next() {
				suits := ip == r.Want.IP && (r.Want.Recorded || !recorded[ip]) || !r.Want.IsSet() && !wanted[ip]
				if suits && !given[ip] && (!r.Fenced || r.Want.Recorded) && (replaceable || ip == r.Choice) {
					mayHave = append(mayHave, ip)
				}
			}
			on := inventory.For(r.pool)
			ip, err := Decide(r.Request, on, func(ip netip.Addr) ([]network.Holder, error) { return on.At(ip), nil })
			if len(mayHave) == 0 {
				g.Expect(err).To(BeAssignableToTypeOf(Refusal("")), "%v got %s", r.Request, ip)
				continue
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(mayHave).To(ContainElement(ip))
			given[ip] = true
			inventory.Change(nil, objects.Address(r.claim, ip))
		}
	})
}

func TestTheServerIsAskedAboutTwoIPsHoweverManyAreTaken(t *testing.T) {
	pool, other := objects.Pool("a", "pool", "", "10.0.0.1-10.0.0.250"), objects.Pool("b", "pool", "", "10.0.0.1-10.0.0.250")
	inventory := objects.Inventory([]*provider.Pool{pool, other})
	for i := range 200 {
		inventory.Change(nil, objects.Address(objects.Claim(other, fmt.Sprint("c", i), stored.Want{}), objects.IP(i+1)))
	}
	var asked []netip.Addr
	on := inventory.For(pool)
	ip, err := Decide(Request{Claim: network.Claim{Pool: pool.Ref()}, Choice: objects.IP(1), Replaceable: true}, on, func(ip netip.Addr) ([]network.Holder, error) {
		asked = append(asked, ip)
		return on.At(ip), nil
	})
	NewWithT(t).Expect(asked, err).To(HaveExactElements(objects.IP(1), objects.IP(201)))
	NewWithT(t).Expect(ip).To(Equal(objects.IP(201)))
}

func TestTheGuardIsNeededOnlyWhereTheProviderOverlooksATakenIP(t *testing.T) {
	newPool := func(namespace, network string, wrapped bool) *provider.Pool {
		pool := objects.Pool(namespace, "pool", network, "10.0.0.1-10.0.0.9")
		pool.Wrapped = wrapped
		return pool
	}
	pool, cluster := newPool("a", "", true), objects.Cluster("a", "prod", objects.IP(1))
	claim := objects.Claim(pool, "api", stored.Want{})
	for name, c := range map[string]struct {
		neighbour          *provider.Pool
		objects            []metav1.Object
		wrapped, unwrapped bool
	}{
		"nothing else":                      {},
		"a Cluster on the IP of its claim":  {objects: []metav1.Object{claim, objects.Address(claim, objects.IP(1)), cluster, objects.Machine(cluster, "m", objects.IP(1))}},
		"a hand-picked endpoint":            {objects: []metav1.Object{cluster}, wrapped: true},
		"a pin that waits":                  {objects: []metav1.Object{objects.Claim(pool, "pin", stored.Want{IP: objects.IP(5)})}, wrapped: true},
		"a reservation":                     {objects: []metav1.Object{objects.Reservation("west", "", "10.0.0.9")}, wrapped: true, unwrapped: true},
		"a reservation of a claim's IP":     {objects: []metav1.Object{claim, objects.Address(claim, objects.IP(1)), objects.Reservation("west", "", "10.0.0.1")}, wrapped: true, unwrapped: true},
		"a reservation of other IPs":        {objects: []metav1.Object{objects.Reservation("west", "", "10.0.0.10")}},
		"a wrapped pool with its range":     {neighbour: newPool("b", "", true), wrapped: true, unwrapped: true},
		"an unwrapped pool with its range":  {neighbour: newPool("b", "", false), wrapped: true},
		"a wrapped pool on another network": {neighbour: newPool("b", "dc2", true)},
	} {
		for wrapped, want := range map[bool]bool{true: c.wrapped, false: c.unwrapped} {
			pools := []*provider.Pool{newPool("a", "", wrapped)}
			if c.neighbour != nil {
				pools = append(pools, c.neighbour)
			}
			NewWithT(t).Expect(IsNeeded(pools[0], objects.Inventory(pools, c.objects...), slices.Values(pools))).To(Equal(want), "%s, wrapped: %v", name, wrapped)
		}
	}
}
