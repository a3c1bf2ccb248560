package stamp

import (
	"iter"

	"go4.org/netipx"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// TakenOn returns the addresses on a network that a pool has or a template reserves, and the gateways of both.
func TakenOn(network string, pools iter.Seq[*provider.Pool], templates []ippoolv1.IPPoolTemplate) iprange.Set {
	var ranges []netipx.IPRange
	for pool := range pools {
		if pool.Network == network {
			ranges = append(ranges, pool.Addresses...)
			if pool.Gateway.IsValid() {
				ranges = append(ranges, netipx.IPRangeFrom(pool.Gateway, pool.Gateway))
			}
		}
	}
	for i := range templates {
		if t := &templates[i]; t.Spec.Metadata.Labels[ippoolv1.NetworkLabel] == network {
			parsed, _ := Parse(t)
			ranges = append(append(ranges, parsed.Reserved...), parsed.Gateways()...)
		}
	}
	return iprange.Of(ranges...)
}
