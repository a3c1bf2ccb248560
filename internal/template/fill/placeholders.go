package fill

import (
	"net/netip"

	"go4.org/netipx"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Placeholders come from blocks that are reserved and lead to no host (RFC 1112 and RFC 6666).
var (
	placeholders4, placeholders6 = netip.MustParsePrefix("240.0.0.0/25"), netip.MustParsePrefix("100::/121")
	placeholderIPs               = iprange.Of(netipx.RangeOfPrefix(placeholders4), netipx.RangeOfPrefix(placeholders6))
)

const placeholderNumber = "-240"

func isPlaceholder(text string) bool {
	r, err := iprange.ParseRange(text)
	return text == placeholderNumber || err == nil && placeholderIPs.Covers(iprange.Of(r))
}

// placeholders returns the values to try, in order. No subnet has a prefix as long as its addresses.
func (f Field) placeholders() [][]string {
	if f.Value == ippoolv1.OutputPrefix {
		return [][]string{{placeholderNumber}, {"32"}, {"128"}}
	}
	return [][]string{f.example(placeholders4), f.example(placeholders6)}
}

// example returns a value that lies in a block.
func (f Field) example(block netip.Prefix) []string {
	ip := block.Addr().Next()
	switch f.Value {
	case ippoolv1.OutputRanges:
		return []string{netipx.IPRangeFrom(ip, ip.Next()).String()}
	case ippoolv1.OutputCIDR:
		return []string{block.String()}
	case ippoolv1.OutputPrefix:
		return []string{"24"}
	case ippoolv1.OutputLast:
		return []string{ip.Next().String()}
	}
	texts := make([]string, max(f.Count, 1))
	for i := range texts {
		texts[i], ip = ip.String(), ip.Next()
	}
	return texts
}
