package stamp

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// HasOutputs reports whether the template gives each Cluster an IPSlice in place of a pool.
func (t *Template) HasOutputs() bool {
	return len(t.Spec.Outputs) > 0
}

func (t *Template) outputsOf(value ippoolv1.OutputValue) (count int) {
	for _, output := range t.Spec.Outputs {
		if output.Value == value {
			count++
		}
	}
	return count
}

// Shape returns that of the template's slices.
func (t *Template) Shape() carve.Shape {
	switch {
	case t.outputsOf(ippoolv1.OutputCIDR) > 0:
		return carve.Block
	case t.outputsOf(ippoolv1.OutputFirst) > 0:
		return carve.OneRun
	}
	return carve.Runs
}

func (t *Template) describe(count int64) string {
	return fmt.Sprint(count, " addresses", map[carve.Shape]string{carve.OneRun: " in one run", carve.Block: " in one CIDR"}[t.Shape()])
}

func (t *Template) parseOutputs(spec *field.Path) (errs field.ErrorList) {
	outputs, c := spec.Child("outputs"), t.Spec.Carve
	for i, output := range t.Spec.Outputs {
		p, at := topology.ParsePath(output.Variable), outputs.Index(i).Child("variable")
		if errs = append(errs, p.Check(at)...); slices.ContainsFunc(t.Spec.Outputs[:i], func(o ippoolv1.Output) bool { return slices.Equal(topology.ParsePath(o.Variable), p) }) {
			errs = append(errs, invalid(at, "another output sets %s already: remove one of the two", p))
		}
	}
	if t.outputsOf(ippoolv1.OutputFirst) != t.outputsOf(ippoolv1.OutputLast) || t.Shape() == carve.Runs && t.outputsOf(ippoolv1.OutputRanges) == 0 {
		errs = append(errs, invalid(outputs, "they must give the whole slice: have Ranges, CIDR, or First together with Last"))
	}
	if len(t.Spec.Variables) > 0 {
		errs = append(errs, field.Forbidden(spec.Child("variables"), "they are for a provider's pool: remove them"))
	}
	if c == nil {
		return append(errs, field.Required(spec.Child("carve"), "outputs need addresses to carve from"))
	}
	if c.KeepFree > 0 {
		errs = append(errs, field.Forbidden(spec.Child("carve", "keepFree"), "the manager cannot see how full a range is: remove keepFree, and raise addressCount"))
	}
	if t.Shape() == carve.Block && c.AddressCount&(c.AddressCount-1) != 0 {
		errs = append(errs, invalid(spec.Child("carve", "addressCount"), "a CIDR has a power of two of addresses, and %d is none: give one such as 16 or 256", c.AddressCount))
	}
	if len(c.From) > 0 && t.outputsOf(ippoolv1.OutputGateway)+t.outputsOf(ippoolv1.OutputPrefix) > 0 {
		errs = append(errs, field.Forbidden(spec.Child("carve", "from"), "it has no prefix and no gateway for the outputs: move its ranges to spec.carve.subnets"))
	}
	for i, subnet := range c.Subnets {
		if strings.TrimSpace(subnet.Gateway) == "" && t.outputsOf(ippoolv1.OutputGateway) > 0 {
			errs = append(errs, field.Required(spec.Child("carve", "subnets").Index(i).Child("gateway"), "an output has the value Gateway"))
		}
	}
	if t.Shape() != carve.Block {
		t.leaveOutEdges()
	}
	return errs
}

// leaveOutEdges takes the ends off each CIDR in carve.from, since without a prefix nothing else says which addresses are no hosts.
func (t *Template) leaveOutEdges() {
	for entry := range strings.SplitSeq(strings.Join(t.Spec.Carve.From, ","), ",") {
		if r, err := iprange.ParseRange(entry); err == nil && strings.Contains(entry, "/") && iprange.Of(r).Count() > 2 {
			t.subnets[0].from = t.subnets[0].from.Without(iprange.Single(r.From(), r.To()))
		}
	}
}

// LayoutOf returns some addresses with the prefix and the gateway of the template's subnet that has them all, if there is one.
func (t *Template) LayoutOf(addresses iprange.Set) provider.Layout {
	for _, s := range t.subnets {
		if around := iprange.Of(carve.SubnetOf(addresses[0].From(), s.prefix)); s.prefix != 0 && around.Covers(addresses) && around.Overlaps(s.from) {
			return provider.Layout{Addresses: addresses, Prefix: s.prefix, Gateway: s.gateway}
		}
	}
	return provider.Layout{Addresses: addresses}
}

// SpecOf returns the spec of an IPSlice with a layout's prefix and gateway.
func SpecOf(l provider.Layout) Spec {
	return subnet{prefix: l.Prefix, gateway: l.Gateway}.apply(Desired{Spec: Spec{}}).Spec
}

// Example returns a slice that the template could carve. It has no addresses if none fits.
func (t *Template) Example() provider.Layout {
	for _, s := range t.subnets {
		layout := t.Layout(s.apply(t.Base()).Spec)
		if layout.Addresses = t.Shape().Slice(s.from, layout, int64(t.Spec.Carve.AddressCount)); len(layout.Addresses) > 0 {
			return layout
		}
	}
	return provider.Layout{}
}

// Inputs returns the variables that the template reads.
func (t *Template) Inputs() (paths []topology.Path) {
	c := ptr.Deref(t.Spec.Carve, ippoolv1.Carve{})
	names := []string{c.SubnetVariable, c.AddressCountVariable}
	for _, v := range t.Spec.Variables {
		names = append(names, v.Name)
	}
	for _, name := range names {
		if p := topology.ParsePath(name); p != nil {
			paths = append(paths, p)
		}
	}
	return paths
}

// IgnoredOverride says which part of a Cluster overrides one of those in vain, or returns nothing.
func (t *Template) IgnoredOverride(cluster *clusterv1.Cluster) string {
	for _, p := range t.Inputs() {
		if part := p.OverriddenBy(cluster); part != "" {
			return fmt.Sprintf("%s overrides the variable %s, but a Cluster has one slice from each template, which goes by the Cluster's own value. "+
				"To put its machines elsewhere, name a second IPPoolTemplate on the class and in their machine template.", part, p)
		}
	}
	return ""
}
