// Package iprange reads, writes and combines sets of IPs.
package iprange

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Set is a set of IPs: sorted ranges that neither overlap nor touch. No function here modifies one.
// netipx.IPSet is the same, but sorts its ranges again for every operation, which would be most of the cost of carving.
type Set []netipx.IPRange

// ParseIP reads an IP in any ordinary spelling: in either letter case, in brackets, with a prefix length or a zone,
// or mapped into IPv6.
func ParseIP(text string) (netip.Addr, error) {
	bare := strings.Trim(text, " \t\r\n[],")
	if strings.Contains(bare, "/") {
		if prefix, err := netip.ParsePrefix(bare); err == nil {
			return prefix.Addr().Unmap(), nil
		}
	}
	ip, err := netip.ParseAddr(bare)
	if err != nil {
		_, cause, _ := strings.Cut(err.Error(), "): ")
		return ip, fmt.Errorf("%.64q is no IP address (%.100s): write one such as 10.20.1.7 or fd00::7", text, cause)
	}
	return ip.Unmap().WithZone(""), nil
}

// ParseRange reads a single IP, first-last, or a CIDR.
func ParseRange(text string) (netipx.IPRange, error) {
	bare := strings.Trim(text, " \t\r\n,")
	if strings.Contains(bare, "/") {
		prefix, err := netip.ParsePrefix(strings.Join(strings.Fields(bare), ""))
		if err != nil || prefix.Addr().Is4In6() {
			return netipx.IPRange{}, fmt.Errorf("%.128q is no CIDR: write one such as 10.20.1.0/24", text)
		}
		return netipx.RangeOfPrefix(prefix.Masked()), nil
	}
	first, last, isRange := strings.Cut(strings.ReplaceAll(bare, "–", "-"), "-")
	if !isRange {
		last = first
	}
	from, err := ParseIP(first)
	if err != nil {
		return netipx.IPRange{}, err
	}
	to, err := ParseIP(last)
	switch {
	case err != nil:
		return netipx.IPRange{}, fmt.Errorf("a range needs both ends in full, and %w", err)
	case from.Is4() != to.Is4():
		return netipx.IPRange{}, fmt.Errorf("%.128q mixes IPv4 and IPv6: give both ends in one family", text)
	case to.Less(from):
		return netipx.IPRange{}, fmt.Errorf("%.128q ends before it starts: swap the two ends", text)
	}
	return netipx.IPRangeFrom(from, to), nil
}

// ParseAny returns the addresses that a text stands for, or none if it is no IP and no range.
// An IP that is written with its subnet's prefix is one IP.
func ParseAny(text string) Set {
	r, err := ParseRange(text)
	if ip, notIP := ParseIP(text); notIP == nil && (err != nil || ip != r.From()) {
		return Single(ip)
	}
	return Of(r)
}

// Each returns the IPs of a set one by one, or none if there are more than limit.
func (s Set) Each(limit int64) (ips []netip.Addr) {
	for i := 0; i < len(s) && s.Count() <= limit; i++ {
		for ip := s[i].From(); s[i].Contains(ip); ip = ip.Next() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// Parse returns the set of the entries that ParseRange can read, and the error of the first that it cannot.
// It skips blank entries.
func Parse(entries ...string) (Set, error) {
	var ranges []netipx.IPRange
	var first error
	for _, entry := range entries {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		if r, err := ParseRange(entry); err == nil {
			ranges = append(ranges, r)
		} else if first == nil {
			first = err
		}
	}
	return Of(ranges...), first
}

// ParseList is Parse for entries that are separated by commas or line breaks, as String writes them.
func ParseList(text string) (Set, error) {
	return Parse(entriesOf(text)...)
}

func entriesOf(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' })
}

// CheckHostBits returns an error for a list's first CIDR that may have been meant as one IP, since ip addr prints them so.
func CheckHostBits(list string) error {
	for _, entry := range entriesOf(list) {
		if p, err := netip.ParsePrefix(strings.Join(strings.Fields(entry), "")); err == nil && p != p.Masked() {
			return fmt.Errorf("%s stands for all of %s: write that, or %s for the one IP", p, p.Masked(), p.Addr())
		}
	}
	return nil
}

// Of returns the set of the valid ranges given.
func Of(ranges ...netipx.IPRange) Set {
	sorted := slices.DeleteFunc(append(Set{}, ranges...), func(r netipx.IPRange) bool { return !r.IsValid() })
	slices.SortFunc(sorted, func(a, b netipx.IPRange) int { return a.From().Compare(b.From()) })
	set := sorted[:0]
	for _, r := range sorted {
		switch last := len(set) - 1; {
		case last < 0 || set[last].To().Less(r.From()) && set[last].To().Next() != r.From():
			set = append(set, r)
		case set[last].To().Less(r.To()):
			set[last] = netipx.IPRangeFrom(set[last].From(), r.To())
		}
	}
	return slices.Clip(set)
}

// Single returns the set of the valid IPs given.
func Single(ips ...netip.Addr) Set {
	ranges := make([]netipx.IPRange, len(ips))
	for i, ip := range ips {
		ranges[i] = netipx.IPRangeFrom(ip, ip)
	}
	return Of(ranges...)
}

// Union returns the IPs in s or other.
func (s Set) Union(other Set) Set {
	return Of(slices.Concat(s, other)...)
}

// Without returns the IPs in s that other lacks.
func (s Set) Without(other Set) Set {
	if !s.Overlaps(other) {
		return s
	}
	out := make(Set, 0, len(s)+1)
	for _, r := range s {
		for r.IsValid() && len(other) > 0 && !r.To().Less(other[0].From()) {
			cut := other[0]
			if r.From().Less(cut.From()) {
				out = append(out, netipx.IPRangeFrom(r.From(), cut.From().Prev()))
			}
			if !cut.To().Less(r.To()) {
				// The rest of cut may reach into the next range.
				r = netipx.IPRange{}
				break
			}
			if other = other[1:]; !cut.To().Less(r.From()) {
				r = netipx.IPRangeFrom(cut.To().Next(), r.To())
			}
		}
		if r.IsValid() {
			out = append(out, r)
		}
	}
	return slices.Clip(out)
}

// Intersect returns the IPs in both s and other.
func (s Set) Intersect(other Set) Set {
	return s.Without(s.Without(other))
}

// Overlaps reports whether s and other share an IP.
func (s Set) Overlaps(other Set) bool {
	for len(s) > 0 && len(other) > 0 {
		switch {
		case s[0].To().Less(other[0].From()):
			s = s[1:]
		case other[0].To().Less(s[0].From()):
			other = other[1:]
		default:
			return true
		}
	}
	return false
}

// Contains reports whether s has the IP.
func (s Set) Contains(ip netip.Addr) bool {
	i, _ := slices.BinarySearchFunc(s, ip, func(r netipx.IPRange, ip netip.Addr) int { return r.To().Compare(ip) })
	return i < len(s) && s[i].Contains(ip)
}

// Size returns the number of IPs.
func (s Set) Size() *big.Int {
	size := big.NewInt(int64(len(s)))
	for _, r := range s {
		size.Add(size, Number(r.To())).Sub(size, Number(r.From()))
	}
	return size
}

// Count returns the number of IPs, capped as the counts in a status are.
func (s Set) Count() int64 {
	return Capped(s.Size())
}

// Capped returns n, or the largest count that a status can hold.
func Capped(n *big.Int) int64 {
	if !n.IsInt64() {
		return ippoolv1.MaxAddressCount
	}
	return min(n.Int64(), ippoolv1.MaxAddressCount)
}

// Number returns an IP as an integer.
func Number(ip netip.Addr) *big.Int {
	return new(big.Int).SetBytes(ip.AsSlice())
}

// Strings returns each range as a single IP or as first-last.
func (s Set) Strings() []string {
	out := make([]string, len(s))
	for i, r := range s {
		if out[i] = r.String(); r.From() == r.To() {
			out[i] = r.From().String()
		}
	}
	return out
}

// String returns the ranges, separated by commas.
func (s Set) String() string {
	return strings.Join(s.Strings(), ", ")
}

// Block returns the addresses that an IP stands for: itself if bits is zero, and otherwise its prefix of that length.
func Block(ip netip.Addr, bits int) netipx.IPRange {
	if bits == 0 {
		return netipx.IPRangeFrom(ip, ip)
	}
	return netipx.RangeOfPrefix(netip.PrefixFrom(ip, bits).Masked())
}

// Everything has all IPs of both families.
var Everything = Of(netipx.RangeOfPrefix(netip.PrefixFrom(netip.IPv4Unspecified(), 0)), netipx.RangeOfPrefix(netip.PrefixFrom(netip.IPv6Unspecified(), 0)))

// ParseAddress reads an IPAddress's spec.address. Cluster API admits only valid IPs.
func ParseAddress(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap().WithZone("")
}

// Covers reports whether s has every IP of other.
func (s Set) Covers(other Set) bool {
	return len(other.Without(s)) == 0
}

// Coarsen returns s with its narrowest gaps filled, so that it has at most limit ranges, or one for each family.
func (s Set) Coarsen(limit int) Set {
	if len(s) <= limit {
		return s
	}
	type gap struct {
		netipx.IPRange
		size *big.Int
	}
	var gaps []gap
	for i := range s[1:] {
		if r := netipx.IPRangeFrom(s[i].To(), s[i+1].From()); r.IsValid() {
			gaps = append(gaps, gap{r, Set{r}.Size()})
		}
	}
	slices.SortStableFunc(gaps, func(a, b gap) int { return a.size.Cmp(b.size) })
	all := slices.Clone(s)
	for _, g := range gaps[:min(len(s)-limit, len(gaps))] {
		all = append(all, g.IPRange)
	}
	return Of(all...)
}

// CIDRs returns the fewest prefixes that have exactly these IPs.
func (s Set) CIDRs() (all []string) {
	for _, r := range s {
		for _, prefix := range r.Prefixes() {
			all = append(all, prefix.String())
		}
	}
	return all
}

// Last returns the count highest IPs, or all if there are fewer.
func (s Set) Last(count *big.Int) Set {
	left := new(big.Int).Set(count)
	for i := len(s) - 1; i >= 0; i-- {
		if left.Sub(left, s[i:i+1].Size()); left.Sign() < 0 {
			from, _ := netip.AddrFromSlice(left.Sub(Number(s[i].From()), left).FillBytes(make([]byte, 17))[17-s[i].From().BitLen()/8:])
			if !s[i].From().Less(from) || s[i].To().Less(from) {
				return s[i+1:]
			}
			return Of(append(Set{netipx.IPRangeFrom(from, s[i].To())}, s[i+1:]...)...)
		}
	}
	return s
}
