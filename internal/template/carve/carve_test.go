package carve

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"go4.org/netipx"
	"pgregory.net/rapid"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func set(text string) iprange.Set {
	s, err := iprange.ParseList(text)
	if err != nil {
		panic(err)
	}
	return s
}

func TestCarve(t *testing.T) {
	for rule, c := range map[string]struct {
		free, gateway, has string
		prefix             int
		count              int64
		want               string
	}{
		"it skips the network address and the gateway":  {free: "10.0.0.0/24", gateway: "10.0.0.1", prefix: 24, count: 4, want: "10.0.0.2-10.0.0.5"},
		"it skips the broadcast address":                {free: "10.0.0.252-10.0.0.255", prefix: 24, count: 4},
		"IPv6 has no broadcast address":                 {free: "fd00::/126", prefix: 126, count: 3, want: "fd00::1-fd00::3"},
		"it prefers one run to several":                 {free: "10.0.0.2, 10.0.0.4, 10.0.0.8-10.0.0.9", prefix: 24, count: 2, want: "10.0.0.8-10.0.0.9"},
		"it gathers runs if none is long enough":        {free: "10.0.0.2, 10.0.0.4, 10.0.0.8-10.0.0.9", prefix: 24, count: 3, want: "10.0.0.2, 10.0.0.4, 10.0.0.8"},
		"a slice lies in one subnet":                    {free: "10.0.0.253-10.0.1.9", prefix: 24, count: 3, want: "10.0.1.1-10.0.1.3"},
		"the gateway chooses the subnet":                {free: "10.0.0.0/16", gateway: "10.0.7.1", prefix: 24, count: 1, want: "10.0.7.2"},
		"a link-local gateway does not":                 {free: "fd00::/48", gateway: "fe80::1", prefix: 64, count: 1, want: "fd00::1"},
		"a slice grows in its own subnet":               {free: "10.0.0.0/16", has: "10.0.3.1-10.0.3.4", prefix: 24, count: 1, want: "10.0.3.5"},
		"it gives up at once if no subnet could do":     {free: "fd00::/16", prefix: 120, count: 256},
		"it reaches the last address there is":          {free: "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", prefix: 64, count: 2},
		"a prefix that is too long for IPv4 gives none": {free: "10.0.0.0/24", prefix: 64, count: 1},
	} {
		gateway, _ := netip.ParseAddr(c.gateway)
		got := Runs.Slice(set(c.free), provider.Layout{Gateway: gateway, Prefix: c.prefix, Addresses: set(c.has)}, c.count)
		NewWithT(t).Expect(got.String()).To(Equal(c.want), rule)
	}
}

func TestCarvingAgreesWithCountingAddressesOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, v4 := NewWithT(t), rapid.Bool().Draw(t, "IPv4")
		ip := func(n uint8) netip.Addr {
			if v4 {
				return netip.AddrFrom4([4]byte{10, 0, 0, n})
			}
			return netip.AddrFrom16([16]byte{0: 0xfd, 15: n})
		}
		var free iprange.Set
		for range rapid.IntRange(1, 8).Draw(t, "ranges") {
			a, b := rapid.Uint8().Draw(t, "a"), rapid.Uint8().Draw(t, "b")
			free = free.Union(iprange.Of(netipx.IPRangeFrom(ip(min(a, b)), ip(max(a, b)))))
		}
		hostBits, count := rapid.IntRange(1, 8).Draw(t, "host bits"), rapid.Int64Range(1, 40).Draw(t, "count")
		layout, size := provider.Layout{Prefix: ip(0).BitLen() - hostBits}, 1<<hostBits

		slice := Runs.Slice(free, layout, count)

		var total, most int64
		room, used := map[int]int64{}, map[int]bool{}
		for n := range 256 {
			isHost := free.Contains(ip(uint8(n))) && n%size != 0 && (!v4 || n%size != size-1)
			if isHost {
				total, room[n/size] = total+1, room[n/size]+1
				most = max(most, room[n/size])
			}
			if slice.Contains(ip(uint8(n))) {
				g.Expect(isHost).To(BeTrue(), "%s is in the slice", ip(uint8(n)))
				used[n/size] = true
			}
		}
		g.Expect(CountHosts(free, layout.Prefix)).To(Equal(total))
		if most < count {
			g.Expect(slice).To(BeEmpty())
		} else {
			g.Expect(slice.Count()).To(Equal(count))
			g.Expect(used).To(HaveLen(1))
		}
	})
}
