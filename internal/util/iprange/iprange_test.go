package iprange

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"go4.org/netipx"
	"pgregory.net/rapid"
)

func TestRangesAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		" 10.0.0.1 ":                          "10.0.0.1",
		"10.0.0.1 - 10.0.0.3,":                "10.0.0.1-10.0.0.3",
		"10.0.0.1 – 10.0.0.3":                 "10.0.0.1-10.0.0.3",
		"10.0.0.9 / 30":                       "10.0.0.8-10.0.0.11",
		"FD00::A-fd00:0::000B":                "fd00::a-fd00::b",
		"::ffff:10.0.0.1":                     "10.0.0.1",
		"10.0.0.2,\n10.0.0.1, , 10.0.0.2\r\n": "10.0.0.1-10.0.0.2",
		"":                                    "",
	} {
		set, err := ParseList(typed)
		NewWithT(t).Expect(set.String(), err).To(Equal(want), typed)
	}
}

func TestABadRangeNamesItsCause(t *testing.T) {
	for typed, complaint := range map[string]string{
		"10.0.0.9-10.0.0.1": "swap",
		"10.0.0.1-fd00::1":  "mixes IPv4 and IPv6",
		"10.0.0.1-9":        `both ends in full, and "9" is no IP address`,
		"10.0.0.0/33":       "is no CIDR",
		"10.0.0.256":        ">255",
		"10.0.0.01":         "leading zero",
	} {
		_, err := ParseRange(typed)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(complaint)), typed)
	}
}

func TestACIDRThatMayMeanOneIPIsPointedOut(t *testing.T) {
	g := NewWithT(t)
	g.Expect(CheckHostBits("10.0.0.0/24, 10.0.1.7/32, 10.0.2.7, fd00::/64,")).To(Succeed())
	g.Expect(CheckHostBits("10.0.0.1, 10.0.1.7 / 24")).To(MatchError("10.0.1.7/24 stands for all of 10.0.1.0/24: write that, or 10.0.1.7 for the one IP"))
	g.Expect(CheckHostBits("FD00::A/64")).To(MatchError(ContainSubstring("all of fd00::/64")))
}

func TestAnIPHasManySpellings(t *testing.T) {
	for _, typed := range []string{"fd00::a", "FD00:0:0::A", " [fd00::a] ", "fd00::a/64", "fd00::a%eth0", "fd00::a,"} {
		NewWithT(t).Expect(ParseIP(typed)).To(Equal(netip.MustParseAddr("fd00::a")), typed)
	}
}

func TestSetsBehaveLikeSetsOfSingleIPs(t *testing.T) {
	ip := func(n uint8) netip.Addr {
		if n < 32 {
			return netip.AddrFrom4([4]byte{10, 0, 0, n})
		}
		return netip.AddrFrom16([16]byte{0: 0xfd, 15: n})
	}
	sets := rapid.Map(rapid.SliceOf(rapid.Uint8Max(63)), func(members []uint8) Set {
		var ranges []netipx.IPRange
		for _, n := range members {
			ranges = append(ranges, Single(ip(n))...)
		}
		return Of(ranges...)
	})
	rapid.Check(t, func(t *rapid.T) {
		g, a, b := NewWithT(t), sets.Draw(t, "a"), sets.Draw(t, "b")
		var shared int64
		for n := range uint8(64) {
			inA, inB := a.Contains(ip(n)), b.Contains(ip(n))
			g.Expect(a.Union(b).Contains(ip(n))).To(Equal(inA || inB))
			g.Expect(a.Without(b).Contains(ip(n))).To(Equal(inA && !inB))
			if inA && inB {
				shared++
			}
		}
		g.Expect(a.Intersect(b).Count()).To(Equal(shared))
		g.Expect(a.Overlaps(b)).To(Equal(shared > 0))
		g.Expect(ParseList(a.String())).To(Equal(a))
	})
}

func TestSetsAgreeWithNetipxAtTheEdgesOfBothFamilies(t *testing.T) {
	var edges []netip.Addr
	for _, all := range []string{"0.0.0.0/0", "::/0"} {
		r := netipx.RangeOfPrefix(netip.MustParsePrefix(all))
		for low, high, n := r.From(), r.To(), 0; n < 6; low, high, n = low.Next(), high.Prev(), n+1 {
			edges = append(edges, low, high)
		}
	}
	ranges := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) netipx.IPRange {
		return netipx.IPRangeFrom(rapid.SampledFrom(edges).Draw(t, "from"), rapid.SampledFrom(edges).Draw(t, "to"))
	}), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		g, a, b := NewWithT(t), ranges.Draw(t, "a"), ranges.Draw(t, "b")
		var builder netipx.IPSetBuilder
		want := func() Set {
			// The builder reports the invalid ranges, and returns the set of the others.
			set, _ := builder.IPSet()
			return set.Ranges()
		}
		for _, r := range a {
			builder.AddRange(r)
		}
		g.Expect(Of(a...)).To(Equal(want()))
		for _, r := range b {
			builder.RemoveRange(r)
		}
		g.Expect(Of(a...).Without(Of(b...))).To(Equal(want()))
	})
}
