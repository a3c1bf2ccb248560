package stamp

import (
	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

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
