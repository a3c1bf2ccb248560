package ledger

import (
	"bytes"
	"errors"
	"net/netip"

	"go4.org/netipx"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// The packed form lists ranges in order, IPv4 first. Each is its distance from the end of the one before
// (from zero, for the first of a family), then its length minus one if it has more than one IP.
// Each number is a header byte and up to 16 big-endian bytes.
const (
	sizeMask   = 0x1f // the number of bytes that follow
	hasLength  = 0x20 // a second number follows
	startsIPv6 = 0x40 // this is the first IPv6 range
)

var errPacked = errors.New("its packed addresses are malformed")

func pack(ranges []netipx.IPRange) []byte {
	var out []byte
	end := netip.IPv4Unspecified()
	for _, r := range ranges {
		var flags byte
		if end.Is4() && r.From().Is6() {
			flags, end = startsIPv6, netip.IPv6Unspecified()
		}
		if r.From() != r.To() {
			flags |= hasLength
		}
		out = appendNumber(out, flags, numberOf(r.From()).minus(numberOf(end)))
		if flags&hasLength != 0 {
			out = appendNumber(out, 0, numberOf(r.To()).minus(numberOf(r.From())))
		}
		end = r.To()
	}
	return out
}

func appendNumber(out []byte, flags byte, n number) []byte {
	full := n.bytes()
	b := bytes.TrimLeft(full[:], "\x00")
	return append(append(out, flags|byte(len(b)&sizeMask)), b...)
}

func unpack(data []byte) (Set, error) {
	var ranges []netipx.IPRange
	end := netip.IPv4Unspecified()
	for len(data) > 0 {
		flags := data[0]
		if flags&startsIPv6 != 0 {
			end = netip.IPv6Unspecified()
		}
		var start netip.Addr
		start, data = readOffset(end, data)
		end = start
		if start.IsValid() && flags&hasLength != 0 {
			end, data = readOffset(start, data)
		}
		if !end.IsValid() {
			return Set{}, errPacked
		}
		ranges = append(ranges, netipx.IPRangeFrom(start, end))
	}
	return Set{ranges: iprange.Of(ranges...)}, nil
}

// readOffset reads one number and adds it to base. It returns the invalid IP for malformed data.
func readOffset(base netip.Addr, data []byte) (ip netip.Addr, rest []byte) {
	if len(data) == 0 {
		return netip.Addr{}, nil
	}
	size := int(data[0] & sizeMask)
	if size > 16 || size >= len(data) {
		return netip.Addr{}, nil
	}
	return numberFrom(data[1 : 1+size]).offset(base), data[1+size:]
}
