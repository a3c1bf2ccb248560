package ledger

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// anyIP clusters around the edges of both families, where arithmetic overflows and ranges meet.
func anyIP() *rapid.Generator[netip.Addr] {
	bases := []string{"0.0.0.0", "10.0.0.0", "255.255.255.0", "::", "fd00::", "fd00::ffff:ffff:ffff:ff00", "fd00:0:0:1::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ff00"}
	return rapid.Custom(func(t *rapid.T) netip.Addr {
		b := netip.MustParseAddr(rapid.SampledFrom(bases).Draw(t, "base")).AsSlice()
		b[len(b)-1] = rapid.Byte().Draw(t, "host")
		ip, _ := netip.AddrFromSlice(b)
		return ip
	})
}

func anySet() *rapid.Generator[Set] {
	return rapid.Custom(func(t *rapid.T) Set {
		size := rapid.SampledFrom([]int{0, 5, 600}).Draw(t, "size")
		return SetOf(rapid.SliceOfN(anyIP(), size, size).Draw(t, "ips")...)
	})
}

func anyLedger() *rapid.Generator[Ledger] {
	return rapid.Custom(func(t *rapid.T) Ledger {
		return Ledger{
			IPPool: rapid.String().Draw(t, "ippool"), IPPoolUID: types.UID(rapid.String().Draw(t, "uid")),
			Pool:    rapid.SampledFrom([]string{"Pool.ipam/a", checksumKey}).Draw(t, "pool"),
			Written: time.UnixMilli(rapid.Int64Range(0, 1<<42).Draw(t, "written")),
			Held:    rapid.Bool().Draw(t, "held"), Standby: rapid.Bool().Draw(t, "standby"),
			Clusters: rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "clusters"), Others: rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "others"),
			Own: anySet().Draw(t, "own"), Rest: anySet().Draw(t, "rest"),
		}
	})
}

// scattered returns IPv6 addresses from all over the address space, which is the worst case for the codec.
func scattered(n int) []netip.Addr {
	r := rand.New(rand.NewPCG(1, 2))
	ips := make([]netip.Addr, n)
	for i := range ips {
		var b [16]byte
		binary.BigEndian.PutUint64(b[:8], r.Uint64())
		binary.BigEndian.PutUint64(b[8:], r.Uint64())
		ips[i] = netip.AddrFrom16(b)
	}
	return ips
}

func TestALedgerSurvivesARoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := anyLedger().Draw(t, "ledger")
		got, err := Decode(want.Encode())
		if err != nil || !got.SameAs(want) || !got.Written.Equal(want.Written) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestACutOrEditedLedgerIsUnreadable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := anyLedger().Draw(t, "ledger").Encode()
		at := rapid.IntRange(0, len(value)-1).Draw(t, "at")
		edited := []byte(value)
		edited[at] ^= rapid.ByteMin(1).Draw(t, "flip")
		for _, damaged := range []string{value[:at], string(edited)} {
			if _, err := Decode(damaged); err == nil {
				t.Fatalf("read %q", damaged)
			}
		}
	})
}

func TestAnUnreadableLedgerSaysWhy(t *testing.T) {
	good := Ledger{Own: SetOf(netip.MustParseAddr("10.0.0.1"))}.Encode()
	for value, why := range map[string]string{
		"":        "cut short",
		good[:40]: "cut short",
		strings.Replace(good, "10.0.0.1", "10.0.0.2", 1): "edited",
		`{"own":[1,2],"version":3}`:                      "format version 3",
		seal(`{"version":1,"own":{"ranges":"b-a"}`):      "is no IP address",
		seal(`{"version":1,"own":{"packed":"Hw=="}`):     "malformed",
		seal(`{"version":1,"rest":{"digest":"00"}`):      "without a count",
	} {
		_, err := Decode(value)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(why)), value)
	}
}

func TestTenThousandScatteredAddressesFitAndStayListed(t *testing.T) {
	g := NewWithT(t)
	ips := scattered(10000)
	value := Ledger{Own: SetOf(ips[:6000]...), Rest: SetOf(ips[6000:]...)}.Encode()
	g.Expect(len(value)).To(BeNumerically("<", validation.TotalAnnotationSizeLimitB-30<<10))

	got, err := Decode(value)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(got.Own.Without(SetOf(ips[1:]...)).Ranges()).To(ConsistOf(ips[0].String()))
	g.Expect(got.Rest.IsSummary()).To(BeFalse())
}

func TestALargerSetBecomesASummaryThatOnlyTheSameSetSatisfies(t *testing.T) {
	g := NewWithT(t)
	ips := scattered(12001)
	all := SetOf(ips[1:]...)
	got, err := Decode(Ledger{Own: all}.Encode())
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(got.Own.IsSummary()).To(BeTrue())
	g.Expect(got.Own.Count()).To(BeEquivalentTo(12000))
	g.Expect(got.Own.Without(all).IsEmpty()).To(BeTrue())
	g.Expect(got.Own.Without(SetOf(ips[:12000]...)).IsEmpty()).To(BeFalse(), "as many addresses, but not the same")
	g.Expect(got.Own.Union(SetOf(ips[2:]...)).Equal(all)).To(BeTrue(), "a held summary does not shrink")
}

func TestAHugeRangeIsNeverExpanded(t *testing.T) {
	g := NewWithT(t)
	got, err := Decode(seal(`{"version":1,"own":{"ranges":"::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff,0.0.0.0-255.255.255.255"}`))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(got.Own.Count()).To(BeEquivalentTo(ippoolv1.MaxAddressCount))
	g.Expect(got.Own.Without(SetOf(netip.MustParseAddr("fd00::1"))).Ranges()).To(HaveLen(3))
}

func TestSetsAgreeWithMaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.SliceOf(anyIP()).Draw(t, "a"), rapid.SliceOf(anyIP()).Draw(t, "b")
		either, onlyA := map[netip.Addr]bool{}, map[netip.Addr]bool{}
		for _, ip := range a {
			either[ip], onlyA[ip] = true, true
		}
		for _, ip := range b {
			either[ip] = true
			delete(onlyA, ip)
		}
		if got := SetOf(a...).Union(SetOf(b...)).Count(); got != int64(len(either)) {
			t.Fatalf("the union has %d members, want %d", got, len(either))
		}
		if got := SetOf(a...).Without(SetOf(b...)).Count(); got != int64(len(onlyA)) {
			t.Fatalf("the difference has %d members, want %d", got, len(onlyA))
		}
	})
}

// golden has what each file in testdata holds. The files are what releases have stored: never change one.
func golden() map[string]Ledger {
	ledger := func(own Set) Ledger {
		return Ledger{
			IPPool: "nodes", IPPoolUID: "ippool-uid", Pool: "InClusterIPPool.ipam.cluster.x-k8s.io/nodes", PoolUID: "pool-uid",
			Written: time.UnixMilli(1700000000000), Held: true, Standby: true, Clusters: []string{"prod"}, Others: []string{"0123456789abcdef"},
			Own: own, Rest: SetOf(netip.MustParseAddr("fd00::1")),
		}
	}
	var mixed []netip.Addr
	for i := range byte(130) {
		ip := netip.AddrFrom4([4]byte{10, 0, i, 1})
		mixed = append(mixed, ip, ip.Next(), netip.AddrFrom16([16]byte{0: 0xfd, 14: i}))
	}
	return map[string]Ledger{
		"v1-ranges.json":  ledger(SetOf(mixed[:5]...)),
		"v1-packed.json":  ledger(SetOf(mixed...)),
		"v1-summary.json": ledger(SetOf(scattered(12000)...)),
	}
}

func TestEveryStoredFormatStillOpens(t *testing.T) {
	for name, want := range golden() {
		g := NewWithT(t)
		value, err := os.ReadFile(filepath.Join("testdata", name))
		g.Expect(err).NotTo(HaveOccurred())
		got, err := Decode(string(value))
		g.Expect(err).NotTo(HaveOccurred(), name)
		g.Expect(got.SameAs(want) && got.Written.Equal(want.Written)).To(BeTrue(), name)
	}
}

func FuzzDecode(f *testing.F) {
	for _, l := range golden() {
		open, _, _ := strings.Cut(l.Encode(), checksumKey)
		f.Add(open)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Sealed, the text gets past the checksum and into the parsers.
		for _, value := range []string{text, seal(text)} {
			first, err := Decode(value)
			if err != nil {
				continue
			}
			if again, err := Decode(first.Encode()); err != nil || !again.SameAs(first) {
				t.Fatalf("%q does not survive a round trip: %v", value, err)
			}
		}
	})
}
