package network

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// View returns the holders on one network that take any address in a range, in order of their IPs.
type View func(netipx.IPRange) iter.Seq[Holder]

// In returns the holders in a set of addresses.
func (v View) In(set iprange.Set) iter.Seq[Holder] {
	return func(yield func(Holder) bool) {
		var last netip.Addr
		for _, r := range set {
			for h := range v(r) {
				// A prefix may reach into several ranges.
				if last.Less(h.IP) && !yield(h) {
					return
				}
			}
			last = r.To()
		}
	}
}

// Taken returns those of some addresses that have a holder.
func (v View) Taken(set iprange.Set) iprange.Set {
	var taken iprange.Set
	for h := range v.In(set) {
		taken = append(taken, h.Range())
	}
	return iprange.Of(taken...).Intersect(set)
}

// Pool is a pool on its network.
type Pool struct {
	View
	// Allocatable has the IPs that it may hand out. It is empty if they are unknown.
	Allocatable iprange.Set
	// Withheld has the IPs that go only to a claim that has had them, because they are being excluded.
	Withheld iprange.Set
	// Reservations are those that apply to the pool. Their IPs, too, go only to a claim that has had them.
	Reservations stored.Reservations
	// Bits is the length of the prefix that each claim gets, or zero for one IP.
	Bits int
}

// At returns the holders of what a claim would get with this IP.
func (p Pool) At(ip netip.Addr) []Holder {
	return slices.Collect(p.View(iprange.Block(ip, p.Bits)))
}

// Obstacle says why a claim cannot have an IP that has these holders, or returns nothing if it can.
// It completes a sentence such as "10.0.0.7 ...".
func (p Pool) Obstacle(c Claim, ip netip.Addr, holders []Holder) string {
	// A preallocation is a pin in the pool's spec.
	if !c.Want.IsSet() && slices.ContainsFunc(holders, func(h Holder) bool { return h.Use == Preallocation && !h.Blocks(c) }) {
		c.Want.IP = ip
	}
	switch i := slices.IndexFunc(holders, func(h Holder) bool { return h.Blocks(c) }); {
	case i >= 0:
		return holders[i].Describe(c.Pool, c.Namespace)
	case c.Want.IsSet() && len(p.Allocatable) > 0 && !p.Allocatable.Contains(ip):
		return "is not among the IPs that the pool hands out"
	case !c.Want.Recorded && p.Withheld.Contains(ip):
		return "is about to be excluded"
	}
	if reserving := p.Reserving(ip); len(reserving) > 0 && !c.Want.Recorded {
		return "is reserved by IPReservation " + message.List(reserving.Names())
	}
	return ""
}

// Reserving returns the reservations of what a claim would get with this IP.
func (p Pool) Reserving(ip netip.Addr) stored.Reservations {
	return p.Reservations.In(iprange.Set{iprange.Block(ip, p.Bits)})
}

// Share returns the addresses that this management cluster may hand out, whether or not they are taken.
func (p Pool) Share() iprange.Set {
	return p.Allocatable.Without(p.Blocks(p.Reservations.IPs()))
}

// NextFree returns the first IP from start on that may go to any claim, or else the first before it, or else the invalid IP.
func (p Pool) NextFree(start netip.Addr) netip.Addr {
	open := p.Share().Without(p.Withheld)
	later := open.Without(iprange.Of(netipx.IPRangeFrom(netip.PrefixFrom(start, 0).Masked().Addr(), start.Prev())))
	for _, r := range slices.Concat(later, open.Without(later)) {
		block := iprange.Block(r.From(), p.Bits)
		if block.From() != r.From() {
			block = iprange.Block(block.To().Next(), p.Bits)
		}
		for h := range p.View(r) {
			if !block.IsValid() || block.To().Less(h.IP) {
				break
			}
			if last := h.Range().To(); !last.Less(block.From()) {
				block = iprange.Block(iprange.Block(last, p.Bits).To().Next(), p.Bits)
			}
		}
		if block.IsValid() && r.Contains(block.To()) {
			return block.From()
		}
	}
	return netip.Addr{}
}

// Free returns the addresses that may go to any claim.
func (p Pool) Free() iprange.Set {
	return p.Share().Without(p.Withheld).Without(p.Blocks(p.Taken(p.Allocatable)))
}

// PassedOver returns the addresses that the provider of the pool takes for free, and that may go to no new claim.
func (p Pool) PassedOver(ref provider.Ref) iprange.Set {
	known, unknown, bounds := iprange.Set{}, p.Reservations.IPs(), p.Allocatable
	if len(bounds) == 0 {
		bounds = iprange.Everything
	}
	for h := range p.In(bounds) {
		if h.Pool == ref && h.IsKnownToProvider() {
			known = append(known, h.Range())
		} else {
			unknown = append(unknown, h.Range())
		}
	}
	return p.Blocks(iprange.Of(unknown...)).Without(iprange.Of(known...)).Intersect(bounds)
}

// Blocks returns all of what a claim would get, wherever it has one of these addresses.
func (p Pool) Blocks(set iprange.Set) iprange.Set {
	blocks := make(iprange.Set, len(set))
	for i, r := range set {
		blocks[i] = netipx.IPRangeFrom(iprange.Block(r.From(), p.Bits).From(), iprange.Block(r.To(), p.Bits).To())
	}
	return iprange.Of(blocks...)
}

// Count returns the number of claims that whole Blocks could serve.
func (p Pool) Count(blocks iprange.Set) int64 {
	size := blocks.Size()
	if p.Bits != 0 && len(blocks) > 0 {
		size.Div(size, iprange.Of(iprange.Block(blocks[0].From(), p.Bits)).Size())
	}
	return iprange.Capped(size)
}

// ViewOf returns a view of some holders, which it sorts.
func ViewOf(holders []Holder) View {
	slices.SortStableFunc(holders, func(a, b Holder) int { return a.IP.Compare(b.IP) })
	lengths := map[int]bool{}
	for i := range holders {
		lengths[holders[i].Bits] = true
	}
	return func(r netipx.IPRange) iter.Seq[Holder] {
		return func(yield func(Holder) bool) {
			for _, part := range withPrefixes(r, lengths) {
				i, _ := slices.BinarySearchFunc(holders, part.From(), func(h Holder, ip netip.Addr) int { return h.IP.Compare(ip) })
				for ; i < len(holders) && part.Contains(holders[i].IP); i++ {
					if holders[i].Range().Overlaps(r) && !yield(holders[i]) {
						return
					}
				}
			}
		}
	}
}

// withPrefixes adds to a range the IPs under which a prefix of one of these lengths is filed that begins before it.
func withPrefixes(r netipx.IPRange, lengths map[int]bool) iprange.Set {
	all := iprange.Set{r}
	for bits := range lengths {
		if bits != 0 {
			all = all.Union(iprange.Single(iprange.Block(r.From(), bits).From()))
		}
	}
	return all
}
