package facts

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func TestAPrefixPoolHandsOutEachWholePrefixOnceAndInOrder(t *testing.T) {
	nth := func(n int) netip.Addr { return netip.AddrFrom16([16]byte{0: 0xfd, 15: byte(n)}) }
	sets := rapid.Custom(func(t *rapid.T) (set iprange.Set) {
		for range rapid.IntRange(0, 3).Draw(t, "ranges") {
			first := rapid.IntRange(0, 63).Draw(t, "first")
			set = set.Union(iprange.Of(netipx.IPRangeFrom(nth(first), nth(rapid.IntRange(first, 63).Draw(t, "last")))))
		}
		return set
	})
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		l := provider.Layout{Addresses: sets.Draw(t, "prefixes"), Excluded: sets.Draw(t, "excluded"), AllocationPrefix: rapid.IntRange(124, 128).Draw(t, "length")}
		pool := NewAllocations(l.Allocatable())
		pool.Prefix = l.AllocationPrefix

		for n := 0; n < 64; n += 1 << (128 - l.AllocationPrefix) {
			prefix := netipx.RangeOfPrefix(netip.PrefixFrom(nth(n), l.AllocationPrefix))
			g.Expect(l.AllocationOf(prefix.To())).To(Equal(nth(n)))
			if whole := iprange.Of(prefix); len(whole.Without(l.Addresses)) == 0 && !whole.Overlaps(l.Excluded) {
				g.Expect(pool.LowestFree()).To(Equal(nth(n)))
				pool.AddAddress(&metav1.ObjectMeta{}, "claim", nth(n))
			}
		}
		g.Expect(pool.LowestFree()).To(BeZero())
	})
}
