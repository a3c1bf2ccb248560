package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Set is an immutable set of IPs, kept as ranges. The zero value is empty.
//
// A set too large for the annotation comes back from Decode as a summary: its size and a digest.
// A summary can be recognised in full, but cannot tell which of its members is missing.
type Set struct {
	ranges  iprange.Set
	summary summary
}

type summary struct {
	count  int64
	digest string
}

// SetOf returns the set of the valid IPs given.
func SetOf(ips ...netip.Addr) Set {
	return Set{ranges: iprange.Single(ips...)}
}

// IsSummary reports whether the set knows only its size and digest.
func (s Set) IsSummary() bool {
	return s.summary != summary{}
}

// IsEmpty reports whether the set has no member.
func (s Set) IsEmpty() bool {
	return len(s.ranges) == 0 && !s.IsSummary()
}

// Count returns the number of members, capped as the counts in a status are.
func (s Set) Count() int64 {
	return max(s.summary.count, s.ranges.Count())
}

// Ranges returns the members as text, each range a single IP or "first-last".
func (s Set) Ranges() []string {
	return s.ranges.Strings()
}

// IPs returns the members. A summary has none that it knows of.
func (s Set) IPs() iprange.Set {
	return s.ranges
}

// Contains reports whether the set has the IP. A summary has none that it knows of.
func (s Set) Contains(ip netip.Addr) bool {
	return s.ranges.Contains(ip)
}

// Equal reports whether both sets have the same members.
func (s Set) Equal(other Set) bool {
	if s.IsSummary() || other.IsSummary() {
		return s.summarise() == other.summarise()
	}
	return slices.Equal(s.ranges, other.ranges)
}

// Union returns the members of either set. A summary cannot be merged, so there the larger set wins.
func (s Set) Union(other Set) Set {
	if s.IsSummary() || other.IsSummary() {
		if s.Count() > other.Count() {
			return s
		}
		return other
	}
	return Set{ranges: s.ranges.Union(other.ranges)}
}

// Without returns the members of s that other lacks. A summary is taken away by an equal set only.
func (s Set) Without(other Set) Set {
	if s.IsSummary() || other.IsSummary() {
		if s.Equal(other) {
			return Set{}
		}
		return s
	}
	return Set{ranges: s.ranges.Without(other.ranges)}
}

func (s Set) summarise() summary {
	if s.IsSummary() {
		return s.summary
	}
	digest := sha256.Sum256(pack(s.ranges))
	return summary{count: s.Count(), digest: hex.EncodeToString(digest[:16])}
}

// number is an IP, or the distance between two, as an unsigned 128-bit integer.
type number struct{ hi, lo uint64 }

func numberOf(ip netip.Addr) number {
	if ip.Is4() {
		b := ip.As4()
		return numberFrom(b[:])
	}
	b := ip.As16()
	return numberFrom(b[:])
}

// numberFrom reads at most 16 big-endian bytes.
func numberFrom(b []byte) number {
	var full [16]byte
	copy(full[16-len(b):], b)
	return number{hi: binary.BigEndian.Uint64(full[:8]), lo: binary.BigEndian.Uint64(full[8:])}
}

func (n number) bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:8], n.hi)
	binary.BigEndian.PutUint64(b[8:], n.lo)
	return b
}

func (n number) minus(m number) number {
	lo, borrow := bits.Sub64(n.lo, m.lo, 0)
	hi, _ := bits.Sub64(n.hi, m.hi, borrow)
	return number{hi: hi, lo: lo}
}

// offset returns the IP that lies n after base, or the invalid IP if that is past the end of base's family.
func (n number) offset(base netip.Addr) netip.Addr {
	from := numberOf(base)
	lo, carry := bits.Add64(from.lo, n.lo, 0)
	hi, carry := bits.Add64(from.hi, n.hi, carry)
	b := number{hi: hi, lo: lo}.bytes()
	switch {
	case carry != 0, base.Is4() && (hi != 0 || lo > math.MaxUint32):
		return netip.Addr{}
	case base.Is4():
		return netip.AddrFrom4([4]byte(b[12:]))
	default:
		return netip.AddrFrom16(b)
	}
}
