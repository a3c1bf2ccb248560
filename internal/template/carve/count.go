package carve

import (
	"math/big"
	"net/netip"

	"go4.org/netipx"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// CountSlices returns how many slices of a size can be carved from free addresses, each within one subnet.
func (s Shape) CountSlices(free iprange.Set, prefix int, size int64) int64 {
	sum, partial := new(big.Int), map[netipx.IPRange]iprange.Set{}
	fitting := func(hosts iprange.Set) *big.Int {
		pieces, count := []iprange.Set{hosts}, new(big.Int)
		if s != Runs {
			pieces = s.pieces(hosts)
		}
		for _, piece := range pieces {
			count.Add(count, new(big.Int).Div(piece.Size(), big.NewInt(size)))
		}
		return count
	}
	for _, r := range free {
		first, last := SubnetOf(r.From(), prefix), SubnetOf(r.To(), prefix)
		if !first.IsValid() {
			return 0
		}
		if partial[first] = append(partial[first], r); first == last {
			continue
		}
		partial[last] = append(partial[last], r)
		between := iprange.Of(r).Without(iprange.Of(first, last)).Size()
		between.Div(between, iprange.Of(first).Size())
		sum.Add(sum, between.Mul(between, fitting(hostsOf(first, prefix))))
	}
	for subnet, ranges := range partial {
		sum.Add(sum, fitting(ranges.Intersect(hostsOf(subnet, prefix))))
	}
	return iprange.Capped(sum)
}

// CountHosts returns the number of addresses in a set, without the subnets' network and broadcast addresses.
func CountHosts(set iprange.Set, prefix int) int64 {
	hosts := set.Size()
	for _, r := range set {
		if prefix < 0 || prefix >= r.From().BitLen() {
			return 0
		}
		// multiples counts the subnets that start in the range, once that is shifted.
		multiples := func(shift int64) *big.Int {
			subnetAt := func(ip netip.Addr, offset int64) *big.Int {
				n := iprange.Number(ip)
				return n.Rsh(n.Add(n, big.NewInt(offset)), uint(ip.BitLen()-prefix))
			}
			last := subnetAt(r.To(), shift)
			return last.Sub(last, subnetAt(r.From(), shift-1))
		}
		if hosts.Sub(hosts, multiples(0)); r.From().Is4() {
			hosts.Sub(hosts, multiples(1))
		}
	}
	return iprange.Capped(hosts)
}
