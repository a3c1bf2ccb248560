package stamp

import (
	"iter"
	"slices"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// TakenOn returns the addresses on a network that a pool has or a template lists, and the gateways of both.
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
			ranges = append(append(ranges, parsed.Listed()...), parsed.Gateways()...)
		}
	}
	return iprange.Of(ranges...)
}

// Listed returns the addresses that the template itself knows to be taken. Some may have yet to become reservations.
func (t *Template) Listed() iprange.Set {
	if t.HasArrived && !t.Ledger.Stays.IsZero() {
		return t.ToReserve.Union(t.From)
	} else if t.HasArrived {
		return t.ToReserve.Union(t.Ledger.Slices.Set).Union(t.Ledger.Reserved.Set)
	}
	return t.ToReserve.Union(t.Ledger.Slices.Set)
}

// IsStrangerTo reports whether a pool is a slice of a template of this name that another management cluster has carved,
// and of which this one has not taken note. site is this one's token.
func (t *Template) IsStrangerTo(pool *provider.Pool, site string) bool {
	if stored.TemplateOf(pool) != (types.NamespacedName{Namespace: t.Namespace, Name: t.Name}) {
		return false
	}
	carvers := stored.CarversOf(pool)
	return len(carvers) > 0 && !slices.Contains(carvers, site) && !slices.ContainsFunc(carvers, func(carver string) bool { return slices.Contains(t.Ledger.Carvers, carver) })
}

// Contesting returns the strangers that lie outside the reservations, but for that of their own move. Each proves that both management clusters carve the same range.
func (t *Template) Contesting(pools iter.Seq[*provider.Pool], site string, reservations stored.Reservations) (all []*provider.Pool) {
	for pool := range pools {
		if slice := pool.Addresses.Intersect(t.From); len(slice) > 0 && t.IsStrangerTo(pool, site) && !reservations.In(slice).For("", ippoolv1.Inherited, ippoolv1.Contested).IPs().Covers(slice) {
			all = append(all, pool)
		}
	}
	return all
}
