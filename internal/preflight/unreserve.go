// Package preflight has what the plugin decides before it writes. It has no client.
package preflight

import (
	"fmt"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
)

// Unreserve returns a template's reservations without some ranges, or why those may not be freed.
// ippools are the IPPools here that were stamped from the template.
func Unreserve(reserved, ranges iprange.Set, ippools []ippoolv1.IPPool) (iprange.Set, error) {
	for i := range ippools {
		slice, _ := iprange.ParseList(ippools[i].Annotations[ippoolv1.SliceAnnotation])
		if live := slice.Intersect(ranges); len(live) > 0 {
			return nil, fmt.Errorf("%s belongs to IPPool %s/%s, and is freed when its Cluster is deleted: leave it out of the range",
				prose.List(live.Strings()), ippools[i].Namespace, ippools[i].Name)
		}
	}
	return reserved.Without(ranges), nil
}
