// Package carve finds and counts slices in a range of addresses.
package carve

import (
	"math/big"
	"net/netip"

	"go4.org/netipx"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Usable returns the part of from that a pool with that layout can have, apart from the subnets' edges.
// A pool lies in one subnet: that of its addresses if it has some, or else that of its gateway.
// A gateway outside from's subnets, such as a link-local one, does not choose.
func Usable(from iprange.Set, l provider.Layout) iprange.Set {
	if len(l.Addresses) > 0 {
		from = from.Intersect(iprange.Of(SubnetOf(l.Addresses[0].From(), l.Prefix)))
	} else if near := from.Intersect(iprange.Of(SubnetOf(l.Gateway, l.Prefix))); len(near) > 0 {
		from = near
	}
	return from.Without(l.Excluded).Without(l.Addresses).Without(iprange.Single(l.Gateway))
}

// Shape is what a slice must look like.
type Shape int

// The shapes.
const (
	// Runs is one run if there is room for that, and otherwise several.
	Runs Shape = iota
	OneRun
	// Block is a CIDR. Its size is a power of two.
	Block
)

// pieces returns the parts of a set that a slice of one piece may begin with.
func (s Shape) pieces(set iprange.Set) (pieces []iprange.Set) {
	for i, r := range set {
		if s != Block {
			pieces = append(pieces, set[i:i+1])
			continue
		}
		for _, block := range r.Prefixes() {
			pieces = append(pieces, iprange.Set{netipx.RangeOfPrefix(block)})
		}
	}
	return pieces
}

// inOnePiece returns the lowest slice of one piece in a set, or nothing.
func (s Shape) inOnePiece(set iprange.Set, count int64) iprange.Set {
	for _, piece := range s.pieces(set) {
		if piece.Count() >= count {
			return first(piece, count)
		}
	}
	return nil
}

// Slice returns count of the free addresses for a pool with that layout, or nothing if no subnet has as many.
// It takes the lowest that are in one piece. free must be a part of what Usable returns, for the slice to lie in the right subnet.
func (s Shape) Slice(free iprange.Set, l provider.Layout, count int64) iprange.Set {
	free = Usable(free, l)
	// Past this check any whole subnet will do, so the search ends at the first, however many there are.
	if len(free) == 0 || s.inOnePiece(hostsOf(SubnetOf(free[0].From(), l.Prefix), l.Prefix), count) == nil {
		return nil
	}
	var hosts, gathered, scattered iprange.Set
	var subnet netipx.IPRange
	var size int64
	for _, r := range free {
		for from := r.From(); r.Contains(from); from = subnet.To().Next() {
			if !subnet.Contains(from) {
				subnet, gathered, size = SubnetOf(from, l.Prefix), nil, 0
				hosts = hostsOf(subnet, l.Prefix)
			}
			run := hosts.Intersect(iprange.Set{netipx.IPRangeFrom(from, r.To())})
			if slice := s.inOnePiece(run, count); slice != nil {
				return slice
			}
			if scattered == nil && s == Runs {
				if gathered, size = append(gathered, run...), size+run.Count(); size >= count {
					scattered = first(gathered, count)
				}
			}
		}
	}
	return scattered
}

// SubnetOf returns an invalid range if the IP is invalid or the prefix does not fit it.
func SubnetOf(ip netip.Addr, prefix int) netipx.IPRange {
	return netipx.RangeOfPrefix(netip.PrefixFrom(ip, prefix).Masked())
}

// hostsOf returns a subnet without its network address, and without its broadcast address if it is IPv4.
func hostsOf(subnet netipx.IPRange, prefix int) iprange.Set {
	if !subnet.IsValid() || prefix >= subnet.From().BitLen() {
		return nil
	}
	last := subnet.To()
	if last.Is4() {
		last = last.Prev()
	}
	return iprange.Of(netipx.IPRangeFrom(subnet.From().Next(), last))
}

// first returns the lowest count addresses of a set that has as many.
func first(set iprange.Set, count int64) iprange.Set {
	var out iprange.Set
	for i, r := range set {
		size := set[i : i+1].Count()
		if size >= count {
			n := iprange.Number(r.From())
			last, _ := netip.AddrFromSlice(n.Add(n, big.NewInt(count-1)).FillBytes(make([]byte, r.From().BitLen()/8)))
			return append(out, netipx.IPRangeFrom(r.From(), last))
		}
		out, count = append(out, r), count-size
	}
	return out
}
