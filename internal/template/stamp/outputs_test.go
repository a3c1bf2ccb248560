package stamp

import (
	"fmt"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"go4.org/netipx"
	"pgregory.net/rapid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func withOutputs(g Gomega, spec string) (*Template, error) {
	in := &ippoolv1.IPPoolTemplate{}
	g.Expect(yaml.UnmarshalStrict([]byte(spec), &in.Spec)).To(Succeed())
	t, errs := Parse(in)
	return t, errs.ToAggregate()
}

func TestSlicesForOutputsStayApartAndHaveTheirShape(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, base := NewWithT(t), netip.MustParseAddr(rapid.SampledFrom([]string{"10.0.0.0", "fd00::"}).Draw(t, "family"))
		ip := func(n uint8) netip.Addr {
			raw := base.AsSlice()
			raw[len(raw)-1] = n
			addr, _ := netip.AddrFromSlice(raw)
			return addr
		}
		some := func(name string) iprange.Set {
			a, b := rapid.Uint8().Draw(t, name), rapid.Uint8().Draw(t, name)
			return iprange.Of(netipx.IPRangeFrom(ip(min(a, b)), ip(max(a, b))))
		}
		shape := rapid.SampledFrom([]carve.Shape{carve.Runs, carve.OneRun, carve.Block}).Draw(t, "shape")
		outputs := []string{"{variable: a, value: Ranges}", "{variable: a, value: First}, {variable: b, value: Last}", "{variable: a, value: CIDR}"}[shape]
		count, from := rapid.Int64Range(1, 20).Draw(t, "count"), some("from").Union(some("from")).Union(some("from"))
		if shape == carve.Block {
			count = 1 << (count % 6)
		}
		ranges, never := fmt.Sprintf("from: [%q]", from), iprange.Set{}
		if gateway := ip(rapid.Uint8Range(1, 254).Draw(t, "gateway")); rapid.Bool().Draw(t, "in a subnet") {
			ranges, never = fmt.Sprintf("subnets: [{name: a, %s, prefix: %d, gateway: %q}]", ranges, base.BitLen()-8, gateway), iprange.Single(gateway, base)
		}
		template, err := withOutputs(g, fmt.Sprintf("{carve: {%s, addressCount: %d}, outputs: [%s]}", ranges, count, outputs))
		g.Expect(err).NotTo(HaveOccurred())

		taken := some("taken").Intersect(some("taken"))
		_, _, room := template.Capacity(nil, taken)
		for served := int64(0); ; served++ {
			_, slice, err := template.Place(&clusterv1.ClusterClass{}, &clusterv1.Cluster{}, template.From.Without(taken))
			if err != nil {
				g.Expect(served).To(Equal(room), "the room that the status has promised")
				return
			}
			g.Expect(slice.Count()).To(Equal(count))
			g.Expect(from.Without(taken).Without(never).Covers(slice)).To(BeTrue(), "%s is free", slice)
			_, isAligned := slice[0].Prefix()
			g.Expect(shape == carve.Runs || len(slice) == 1).To(BeTrue(), "%s is one run", slice)
			g.Expect(shape != carve.Block || isAligned).To(BeTrue(), "%s is a CIDR", slice)
			taken = taken.Union(slice)
		}
	})
}

func TestOutputsThatCouldNotWorkAreRefusedWithTheFix(t *testing.T) {
	const carved = "carve: {from: [10.0.0.0/24], addressCount: 6}, "
	g := NewWithT(t)
	for spec, fix := range map[string]string{
		"outputs: [{variable: a, value: Ranges}]":                                        "spec.carve: Required",
		carved + "outputs: [{variable: a, value: First}]":                                "First together with Last",
		carved + "outputs: [{variable: a, value: CIDR}]":                                 "power of two",
		carved + "outputs: [{variable: a, value: Ranges}, {variable: b, value: Prefix}]": "move its ranges to spec.carve.subnets",
		carved + "outputs: [{variable: a, value: First}, {variable: ' a', value: Last}]": "another output sets a",
		carved + "outputs: [{variable: 'a[99]', value: Ranges}]":                         "no index above 31",
	} {
		_, err := withOutputs(g, "{"+spec+"}")
		g.Expect(err).To(MatchError(ContainSubstring(fix)))
	}
	template, err := withOutputs(g, "{"+carved+"outputs: [{variable: a, value: Ranges}]}")
	g.Expect(template.Example().Addresses.String(), err).To(Equal("10.0.0.1-10.0.0.6"), "a CIDR's first address is no host")
}
