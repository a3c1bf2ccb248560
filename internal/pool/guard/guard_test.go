package guard

import (
	"fmt"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// In any order of requests and whatever a provider picks, no IP goes to two claims, no claim gets an IP that it or
// another does not want it to have, and a claim is refused only for a cause.
func TestAClaimGetsItsOwnIPOrNone(t *testing.T) {
	allocatable := iprange.Of(netipx.MustParseIPRange("10.0.0.1-10.0.0.6"))
	ips := func(last byte) *rapid.Generator[netip.Addr] {
		return rapid.Map(rapid.ByteRange(1, last), func(n byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, n}) })
	}
	rapid.Check(t, func(t *rapid.T) {
		g, pool, replaceable := NewWithT(t), facts.NewAllocations(allocatable), rapid.Bool().Draw(t, "replaceable")
		wanted, recorded, given := map[netip.Addr]bool{}, map[netip.Addr]bool{}, map[netip.Addr]bool{}
		requests := make([]Request, rapid.IntRange(1, 8).Draw(t, "claims"))
		for i := range requests {
			r := Request{Claim: types.NamespacedName{Name: fmt.Sprint("c", i)}, Choice: ips(6).Draw(t, "choice"), Replaceable: replaceable}
			if rapid.Bool().Draw(t, "wants") {
				r.Want = stored.Want{IP: ips(7).Draw(t, "want"), Recorded: rapid.Bool().Draw(t, "recorded")}
				wanted[r.Want.IP], recorded[r.Want.IP] = true, recorded[r.Want.IP] || r.Want.Recorded
			}
			r.Fenced = rapid.IntRange(0, 4).Draw(t, "fenced") == 0
			requests[i] = r
			pool.AddClaim(r.Claim, r.Want)
		}

		for _, r := range requests {
			var mayHave []netip.Addr
			for ip := allocatable[0].From(); allocatable.Contains(ip); ip = ip.Next() {
				suits := ip == r.Want.IP && (r.Want.Recorded || !recorded[ip]) || !r.Want.IsSet() && !wanted[ip]
				if suits && !given[ip] && (!r.Fenced || r.Want.Recorded) && (replaceable || ip == r.Choice) {
					mayHave = append(mayHave, ip)
				}
			}
			ip, err := Decide(r, pool)
			if len(mayHave) == 0 {
				g.Expect(err).To(HaveOccurred(), "%v got %s", r, ip)
				continue
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(mayHave).To(ContainElement(ip))
			given[ip] = true
			pool.AddAddress(&metav1.ObjectMeta{}, r.Claim.Name, ip)
		}
	})
}
