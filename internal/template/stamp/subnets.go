package stamp

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// defaultSubnet is the name of carve.from among the subnets.
const defaultSubnet = "default"

// subnet is carve.from, or an entry of carve.subnets.
type subnet struct {
	name   string
	from   iprange.Set
	closed bool
	// prefix is zero for carve.from, whose prefix and gateway are in the pool's spec already.
	prefix  int
	gateway netip.Addr
}

// apply returns what a template asks of a pool in the subnet.
func (s subnet) apply(want Desired) Desired {
	if s.prefix == 0 {
		return want
	}
	want.Spec = want.Spec.clone()
	want.Spec["prefix"] = int64(s.prefix)
	if delete(want.Spec, "gateway"); s.gateway.IsValid() {
		want.Spec["gateway"] = s.gateway.String()
	}
	return want
}

// parseRanges reads one list of ranges, which must be of the family of those before it.
func (t *Template) parseRanges(entries []string, path *field.Path) (from iprange.Set, errs field.ErrorList) {
	for i, entry := range entries {
		set, err := iprange.ParseList(entry)
		if err != nil {
			errs = append(errs, invalid(path.Index(i), "%v", err))
		}
		from = from.Union(set)
	}
	switch all := t.From.Union(from); {
	case len(errs) > 0:
	case len(from) == 0:
		errs = append(errs, field.Required(path, "list at least one IP, range or CIDR"))
	case all[0].From().Is4() != all[len(all)-1].From().Is4():
		errs = append(errs, invalid(path, "mixes IPv4 and IPv6: use one template for each family"))
	}
	t.From = t.From.Union(from)
	return from, errs
}

func (t *Template) parseSubnets(path *field.Path) (errs field.ErrorList) {
	carve := t.Spec.Carve
	if len(carve.From) > 0 || len(carve.Subnets) == 0 {
		s := subnet{name: defaultSubnet}
		s.from, errs = t.parseRanges(carve.From, path.Child("from"))
		t.subnets = append(t.subnets, s)
	}
	for i, in := range carve.Subnets {
		s, more := t.parseSubnet(in, path.Child("subnets").Index(i))
		t.subnets, errs = append(t.subnets, s), append(errs, more...)
	}
	if carve.SubnetVariable != "" {
		errs = append(errs, topology.ParsePath(carve.SubnetVariable).Check(path.Child("subnetVariable"))...)
	}
	return errs
}

func (t *Template) parseSubnet(in ippoolv1.Subnet, path *field.Path) (s subnet, errs field.ErrorList) {
	s = subnet{name: in.Name, prefix: int(in.Prefix), closed: ptr.Deref(in.Closed, false)}
	if s.from, errs = t.parseRanges(in.From, path.Child("from")); len(errs) > 0 {
		return s, errs
	}
	for _, other := range t.subnets {
		if other.name == s.name {
			errs = append(errs, invalid(path.Child("name"), "%s is the name of another subnet, or of spec.carve.from: choose another", s.name))
		}
		if shared := other.from.Intersect(s.from); len(shared) > 0 {
			errs = append(errs, invalid(path.Child("from"), "%s is in subnet %s too: take it out of one of the two", message.List(shared.Strings()), other.name))
		}
	}
	first := s.from[0].From()
	if s.prefix < 1 || s.prefix >= first.BitLen() {
		return s, append(errs, invalid(path.Child("prefix"), "/%d leaves no address for a host: give the length of the subnet's prefix, from 1 to %d", s.prefix, first.BitLen()-1))
	}
	if strings.TrimSpace(in.Gateway) == "" {
		return s, errs
	}
	var err error
	if s.gateway, err = iprange.ParseIP(in.Gateway); err != nil {
		return s, append(errs, invalid(path.Child("gateway"), "%v", err))
	}
	outside := s.from.Without(iprange.Of(carve.SubnetOf(s.gateway, s.prefix)))
	if s.gateway.Is4() != first.Is4() || len(outside) > 0 && !s.gateway.IsLinkLocalUnicast() {
		errs = append(errs, invalid(path.Child("gateway"), "%s/%d is not in the subnet of %s: correct the gateway, the prefix or the range", s.gateway, s.prefix, message.List(outside.Strings())))
	}
	return s, errs
}

// DefaultFrom returns the addresses in carve.from.
func (t *Template) DefaultFrom() iprange.Set {
	if len(t.subnets) == 0 || t.subnets[0].prefix != 0 {
		return nil
	}
	return t.subnets[0].from
}

// Gateways returns those that the template itself names.
func (t *Template) Gateways() iprange.Set {
	gateways := iprange.Single(t.Layout(t.Base().Spec).Gateway)
	for _, s := range t.subnets {
		gateways = gateways.Union(iprange.Single(s.gateway))
	}
	return gateways
}

// CheckUpdate refuses an edit that takes addresses away, unless they are a whole subnet in which nothing is carved.
// Addresses may change places, so that carve.from can become a subnet and then be closed.
func (t *Template) CheckUpdate(old *Template, carved iprange.Set) (errs field.ErrorList) {
	carve := field.NewPath("spec", "carve")
	for _, was := range old.subnets {
		lost, i := was.from.Without(t.From), t.indexOf(was.name)
		switch inUse := lost.Intersect(carved); {
		case len(lost) == 0:
		case was.prefix == 0:
			errs = append(errs, field.Forbidden(carve.Child("from"), "may only be appended to: put back "+message.List(lost.Strings())))
		case i >= 0:
			errs = append(errs, field.Forbidden(carve.Child("subnets").Key(was.name).Child("from"), "may only be appended to: put back "+message.List(lost.Strings())))
		case len(inUse) > 0:
			errs = append(errs, field.Forbidden(carve.Child("subnets"), fmt.Sprintf(
				"subnet %s has the slices %s: put it back with closed: true, and remove it once they are gone", was.name, message.List(inUse.Strings()))))
		}
	}
	return errs
}

func (t *Template) indexOf(name string) int {
	return slices.IndexFunc(t.subnets, func(s subnet) bool { return s.name == name })
}

// candidates returns the subnets that a Cluster's new slice may lie in, in order. The error is a *message.Problem.
func (t *Template) candidates(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) ([]subnet, error) {
	open := slices.DeleteFunc(slices.Clone(t.subnets), func(s subnet) bool { return s.closed })
	variable := t.Spec.Carve.SubnetVariable
	if variable == "" {
		return open, nil
	}
	value, err := topology.ParsePath(variable).Defaulted(class, cluster)
	name := strings.ToLower(strings.Trim(string(value), `" `))
	if err != nil || name == "" {
		return open, err
	}
	switch i := t.indexOf(name); {
	case i < 0:
		return nil, message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s is %.64s, and the template has no such subnet. Choose from: %s.", variable, value, namesOf(open))
	case t.subnets[i].closed:
		return nil, message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s names subnet %s, which is closed. Choose from: %s.", variable, name, namesOf(open))
	default:
		return t.subnets[i : i+1], nil
	}
}

func namesOf(subnets []subnet) string {
	var names []string
	for _, s := range subnets {
		names = append(names, s.name)
	}
	return cmp.Or(message.List(names), "none is open")
}
