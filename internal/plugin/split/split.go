// Package split divides a pool between two management clusters. It has no client.
package split

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// MaxCount is the most free IPs that a split can give to the target.
const MaxCount = 1 << 20

// Plan is the division of a cluster-scoped pool between two management clusters.
type Plan struct {
	// Given are the free IPs that pass to the target, and Arrived those that its claims have.
	Given, Arrived iprange.Set
	// ExcludeOnSource are those of both that no IPAddress keeps taken on the source.
	ExcludeOnSource iprange.Set
	// Done is true if the target allocates already, and no IP is free on both sides.
	Done bool
}

// Mark returns the annotation with which the source's pool remembers a split that is under way.
func Mark(target metav1.Object, given iprange.Set) string {
	return string(target.GetUID()) + "=" + given.String()
}

// Decide gives the target the count highest free IPs, or those that an interrupted split has set aside for it.
// A provider hands out the lowest first, and so is least likely to take one of these meanwhile.
func Decide(source, target facts.Facts, count int64) (Plan, error) {
	here, there := facts.NewIndex(source), facts.NewIndex(target)
	s := Plan{Arrived: taken(there)}
	mark, resumed := strings.CutPrefix(source.Pool.Annotations[ippoolv1.SplitAnnotation], Mark(target.Pool, nil))
	switch shared := free(here).Intersect(free(there).Union(s.Arrived)).Union(free(there).Intersect(bound(here))); {
	case here.Marker.Standby && !there.Marker.Standby:
		return s, errors.New("the source's pool is a copy or has moved away, and the target's allocates. If the kubeconfigs are swapped, exchange them. Otherwise there is nothing to split")
	case here.Marker.Standby:
		return s, errors.New("neither side allocates from the pool. Finish the moves first: kubectl ippool recover")
	case !there.Marker.Standby && len(shared) > 0:
		return s, fmt.Errorf("both sides allocate already, and one can hand out these IPs of the other: %s. Add each to spec.excludedAddresses on a side that does not use it", message.List(shared.Strings()))
	case !there.Marker.Standby:
		return Plan{Done: true}, nil
	}
	for _, x := range []*facts.Index{here, there} {
		for _, ns := range x.Namespaces {
			if h := ns.StoredHold; ns.IsMoving() || h != nil && !h.Ending && len(move.MissingInNamespace(ns, h)) > 0 {
				return s, fmt.Errorf("the move of namespace %s is not over. End it first: kubectl ippool recover -n %[1]s", ns.Name)
			}
		}
	}
	if twice := bound(here).Intersect(s.Arrived); len(twice) > 0 {
		return s, fmt.Errorf("these IPs are in use on both sides: %s. Find their claims with kubectl ippool who, and release each on one side", message.List(twice.Strings()))
	}
	if !slices.ContainsFunc(there.Namespaces, func(ns *facts.Namespace) bool { return ns.Ledger.IsCopy() && ns.Ledger.PoolUID == source.Pool.UID }) && !resumed {
		return s, errors.New("no namespace that uses the pool has moved from this source to this target. Check both kubeconfigs, or move one first")
	}

	if resumed {
		earlier, err := iprange.ParseList(mark)
		if err != nil {
			return s, fmt.Errorf("the annotation %s of the source's pool is damaged; remove it: %w", ippoolv1.SplitAnnotation, err)
		}
		s.Given = earlier.Without(taken(here))
	} else if both := free(here).Intersect(free(there)); both.Count() < count {
		return s, fmt.Errorf("only %d IPs are free on the source and lie in the target's copy. Lower --count", both.Count())
	} else {
		s.Given = highest(both, count)
	}
	s.ExcludeOnSource = s.Given.Union(s.Arrived).Intersect(source.Pool.Allocatable).Without(taken(here))
	return s, nil
}

// FreeOnBoth returns the IPs that both sides would hand out, if neither is paused and the target has begun to.
func FreeOnBoth(source, target facts.Facts) iprange.Set {
	here, there := facts.NewIndex(source), facts.NewIndex(target)
	if stored.IsPaused(source.Pool) || stored.IsPaused(target.Pool) || len(bound(there)) == 0 {
		return nil
	}
	return free(here).Intersect(free(there))
}

// taken returns the IPs that an address of the pool has, or that one of its claims remembers or is pinned to.
func taken(x *facts.Index) (ips iprange.Set) {
	for h := range x.OnNetwork().In(iprange.Everything) {
		if h.Pool == x.Ref && h.Use != network.GracePeriod {
			ips = append(ips, h.Range())
		}
	}
	return iprange.Of(ips...)
}

// bound returns the IPs that claims have.
func bound(x *facts.Index) iprange.Set {
	var ips iprange.Set
	for _, ns := range x.Namespaces {
		for _, claim := range ns.Claims {
			if claim.Address != nil {
				ips = append(ips, iprange.Single(claim.Address.IP)...)
			}
		}
	}
	return iprange.Of(ips...)
}

func free(x *facts.Index) iprange.Set {
	return x.OnNetwork().Free()
}

// highest returns the last count addresses of a set that has as many.
func highest(set iprange.Set, count int64) (out iprange.Set) {
	for i := len(set) - 1; count > 0; i-- {
		from := set[i].To()
		for count--; count > 0 && from != set[i].From(); count-- {
			from = from.Prev()
		}
		out = append(out, netipx.IPRangeFrom(from, set[i].To()))
	}
	return iprange.Of(out...)
}
