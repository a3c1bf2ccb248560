package stamp

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Place finds a Cluster's first slice among the free addresses. It returns what the template asks of a pool there.
// The error is a *message.Problem.
func (t *Template) Place(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster, free iprange.Set) (Desired, iprange.Set, error) {
	want, err := t.Render(class, cluster)
	if err != nil {
		return want, nil, err
	}
	candidates, err := t.candidates(class, cluster)
	if err != nil {
		return want, nil, err
	}
	for _, s := range candidates {
		if room := s.from.Intersect(free); room.Count() >= want.Count {
			there := s.apply(want)
			layout := t.Layout(there.Spec)
			if slice := t.Shape().Slice(carve.Usable(s.from, layout).Intersect(room), layout, want.Count); len(slice) > 0 {
				return there, slice, nil
			}
		}
	}
	if len(candidates) == 0 {
		return want, nil, message.Problemf(ippoolv1.ExhaustedReason, "Every subnet is closed. Add one to spec.carve.subnets, or set closed to false on one.")
	}
	if t.HasOutputs() {
		return want, nil, message.Problemf(ippoolv1.ExhaustedReason, "The Cluster needs %s, and no subnet that it may use has room for that (%s). "+
			"Append a range to the from of such a subnet, delete a Cluster in it, or ask for fewer.", t.describe(want.Count), namesOf(candidates))
	}
	if len(t.Spec.Carve.Subnets) == 0 {
		return want, nil, message.Problemf(ippoolv1.ExhaustedReason, "The pool needs %d more addresses in one /%d subnet, and spec.carve.from has no room for them. "+
			"Append a range to it, add a subnet to spec.carve.subnets, delete a Cluster, or ask for fewer.", want.Count, t.Layout(want.Spec).Prefix)
	}
	return want, nil, message.Problemf(ippoolv1.ExhaustedReason, "The pool needs %d addresses, and no subnet that it may use has room for them (%s). "+
		"Append a range to the from of such a subnet, delete a Cluster in it, add a subnet to spec.carve.subnets, or ask for fewer.", want.Count, namesOf(candidates))
}

// RenderFor is Render for a pool that has a slice, and so is in a subnet already.
func (t *Template) RenderFor(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster, slice iprange.Set) (Desired, error) {
	want, err := t.Render(class, cluster)
	if err != nil || t.Spec.Carve == nil || len(t.Spec.Carve.Subnets) == 0 {
		return want, cmp.Or(err, t.CheckGateway(want, slice))
	}
	s, found := t.subnetWith(slice)
	if !found {
		return want, message.Problemf(ippoolv1.InvalidTemplateReason, "No subnet has the pool's addresses, %s. Add one that does, with closed: true.", message.List(slice.Strings()))
	}
	want = s.apply(want)
	return want, t.CheckGateway(want, slice)
}

// MayKeep reports whether a new Cluster could have been given a slice in the same subnet as this one.
func (t *Template) MayKeep(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster, slice iprange.Set) bool {
	if t.Spec.Carve == nil || len(t.Spec.Carve.Subnets) == 0 {
		return true
	}
	candidates, _ := t.candidates(class, cluster)
	return slices.ContainsFunc(candidates, func(s subnet) bool { return s.from.Overlaps(slice) })
}

func (t *Template) subnetWith(slice iprange.Set) (subnet, bool) {
	for _, s := range t.subnets {
		if s.from.Overlaps(slice) {
			return s, true
		}
	}
	return subnet{name: defaultSubnet, from: t.DefaultFrom()}, false
}

// Extend finds addresses to append to a pool's slice, in its own subnet: as many as most, and at least least.
// The error is a *message.Problem.
func (t *Template) Extend(pool provider.Layout, want Desired, free iprange.Set, least, most int64) (iprange.Set, error) {
	s, _ := t.subnetWith(pool.Addresses)
	// A live pool may not have the template's latest gateway and exclusions, and must not grow into them.
	asked := t.Layout(want.Spec)
	room := carve.Usable(s.from, pool).Intersect(free).Without(asked.Excluded).Without(iprange.Single(asked.Gateway))
	if count := min(most, carve.CountHosts(room, pool.Prefix)); count >= least {
		if more := t.Shape().Slice(room, pool, count); len(more) > 0 {
			return more, nil
		}
	}
	where, list := fmt.Sprintf("one /%d subnet", pool.Prefix), "spec.carve.from"
	if len(pool.Addresses) > 0 {
		where = netip.PrefixFrom(pool.Addresses[0].From(), pool.Prefix).Masked().String()
	}
	if s.prefix != 0 {
		list = "the from of subnet " + s.name
	}
	return nil, message.Problemf(ippoolv1.ExhaustedReason, "The pool needs %d more addresses in %s, and %s has no room for them. "+
		"Append a range in that subnet to it, delete a Cluster, or send new claims to another IPPool with spec.redirectTo.", most, where, list)
}

// Headroom returns the number of addresses by which a pool is to grow, so that keepFree stay free beyond those that are
// asked for. If maxAddressCount keeps it from that, the error is a *message.Problem.
func (t *Template) Headroom(pool provider.Layout, demand int64) (int64, error) {
	carve := t.Spec.Carve
	lacking := demand + int64(carve.KeepFree) - pool.Allocatable().Count()
	allowed := max(int64(carve.MaxAddressCount)-pool.Addresses.Count(), 0)
	if lacking > allowed {
		return allowed, message.Problemf(ippoolv1.MaxAddressCountReachedReason, "The pool needs %d addresses to keep %d free, so a rollout may have to wait. Raise spec.carve.maxAddressCount of IPPoolTemplate %s, which is %d.",
			pool.Addresses.Count()+lacking, carve.KeepFree, t.Name, carve.MaxAddressCount)
	}
	return max(lacking, 0), nil
}

// WantsNoPool reports whether the Cluster asks for a slice of no addresses.
func (t *Template) WantsNoPool(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) bool {
	if t.Spec.Carve == nil {
		return false
	}
	count, err := t.countFor(class, cluster)
	return err == nil && count == 0
}

func (t *Template) checkGrowth(path *field.Path) field.ErrorList {
	switch carve := t.Spec.Carve; {
	case carve.KeepFree > 0 && carve.MaxAddressCount == 0:
		return field.ErrorList{field.Required(path.Child("maxAddressCount"), "keepFree needs a limit: give the most addresses that a slice may grow to")}
	case carve.MaxAddressCount == 0:
	case carve.KeepFree > carve.MaxAddressCount:
		return field.ErrorList{invalid(path.Child("keepFree"), "%d is above maxAddressCount: lower it, or raise that", carve.KeepFree)}
	case carve.AddressCount > carve.MaxAddressCount:
		return field.ErrorList{invalid(path.Child("maxAddressCount"), "%d is below addressCount: raise it, or lower that", carve.MaxAddressCount)}
	}
	return nil
}

// CheckGateway returns a *message.Problem if machines could not reach the gateway that is asked for. slice is the addresses
// of a live pool, or empty. A link-local gateway is always in reach, and so is that of a subnet with one address.
func (t *Template) CheckGateway(want Desired, slice iprange.Set) error {
	l := t.Layout(want.Spec)
	subnet := iprange.Of(carve.SubnetOf(l.Gateway, l.Prefix))
	if len(subnet) == 0 || l.Gateway.IsLinkLocalUnicast() || l.Prefix == l.Gateway.BitLen() {
		return nil
	}
	var outside iprange.Set
	switch {
	case t.Spec.Carve == nil:
		outside = l.Addresses.Without(subnet)
	case len(slice) > 0:
		outside = slice.Without(subnet)
	case !t.DefaultFrom().Overlaps(subnet):
		outside = t.DefaultFrom()
	}
	if len(outside) == 0 {
		return nil
	}
	reason, fix := ippoolv1.InvalidTemplateReason, "Correct the gateway or the prefix in spec.provider.spec."
	if len(t.Spec.Variables) > 0 {
		reason, fix = ippoolv1.InvalidVariableReason, "Correct the variable that gives the gateway or the prefix, or else the template."
	}
	return message.Problemf(reason, "The gateway %s/%d is not in the subnet of the pool's addresses, %s. %s", l.Gateway, l.Prefix, message.List(outside.Strings()), fix)
}
