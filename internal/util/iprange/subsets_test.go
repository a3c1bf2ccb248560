package iprange

import (
	"math/big"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

var someSet = rapid.Map(rapid.SliceOf(rapid.IntRange(0, 79)), func(numbers []int) Set {
	var ips []netip.Addr
	for _, n := range numbers {
		if n < 40 {
			ips = append(ips, netip.AddrFrom4([4]byte{255, 255, 255, byte(216 + n)}))
		} else {
			ips = append(ips, netip.AddrFrom16([16]byte{0: 0xfd, 15: byte(n)}))
		}
	}
	return Single(ips...)
})

func TestLastHasTheHighestIPs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, set, count := NewWithT(t), someSet.Draw(t, "set"), rapid.Int64Range(0, 90).Draw(t, "count")
		last := set.Last(big.NewInt(count))
		g.Expect(set.Covers(last)).To(BeTrue())
		g.Expect(last.Count()).To(Equal(min(count, set.Count())))
		if rest := set.Without(last); len(rest) > 0 && len(last) > 0 {
			g.Expect(rest[len(rest)-1].To().Less(last[0].From())).To(BeTrue())
		}
	})
}

func TestCoarsenLosesNoIP(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, set, limit := NewWithT(t), someSet.Draw(t, "set"), rapid.IntRange(2, 20).Draw(t, "limit")
		coarse := set.Coarsen(limit)
		g.Expect(coarse.Covers(set)).To(BeTrue())
		g.Expect(coarse).To(HaveLen(min(limit, len(set))))
	})
}
