package plan

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
)

// withSlice returns a held Cluster whose class names the template nodes, and which has a slice from some template.
func withSlice(t *testing.T, template, spec string) *fixture {
	f := newFixture("…/templates: nodes")
	f.Class.Spec.Variables = append(f.Class.Spec.Variables,
		*decode[clusterv1.ClusterClassVariable](`{name: prefix, required: true, schema: {openAPIV3Schema: {type: integer, minimum: 8}}}`))
	nodes, problems := stamp.Parse(decode[ippoolv1.IPPoolTemplate](`{metadata: {namespace: home, name: nodes}, spec: {
  carve: {subnets: [{name: a, from: [10.0.0.10-10.0.0.99], prefix: 24}], addressCount: 4}, outputs: [{variable: vip, value: Ranges}, {variable: prefix, value: Prefix}]}}`))
	NewWithT(t).Expect(problems).To(BeEmpty())
	slice := provider.ReadSlice(decode[ippoolv1.IPSlice](`{spec: ` + spec + `, metadata: {namespace: home, name: prod-` + template + `,
  labels: {…/template: ` + template + `, …/template-namespace: home, cluster.x-k8s.io/cluster-name: prod},
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: prod, uid: prod}]}}`))
	f.Slices, f.Ranges = []OwnSlice{{Pool: slice}}, []Range{{Name: "nodes", Template: nodes}}
	if template == "nodes" {
		f.Ranges[0].Slice = slice
	}
	fill.Hold(f.Cluster, f.Class, f.targets())
	return f
}

const inSubnet = "{addresses: [10.0.0.10-10.0.0.13], prefix: 24}"

func TestAHoldLastsWhileSomethingElseHasAPartOfTheSlice(t *testing.T) {
	g, f := NewWithT(t), withSlice(t, "nodes", inSubnet)
	f.Slices[0].Intruder = "another has 10.0.0.11"
	g.Expect(f.settle()).To(BeEmpty())
	g.Expect(f.reason()).To(Equal(ippoolv1.RangeTakenReason))
	f.Slices[0].Intruder = ""
	g.Expect(f.settle()).To(ConsistOf("writing Cluster"))
}

func TestAHoldDoesNotEndWithThePlaceholderForAPrefix(t *testing.T) {
	g, f := NewWithT(t), withSlice(t, "nodes", "{addresses: [10.9.0.1-10.9.0.4]}")
	topology.ParsePath("vip").Set(f.Cluster, "10.9.0.1-10.9.0.4")
	g.Expect(f.settle()).To(BeEmpty())
	g.Expect(f.reason()).To(Equal(ippoolv1.InvalidVariableReason))
	topology.ParsePath("prefix").Set(f.Cluster, int64(16))
	g.Expect(f.settle()).To(ConsistOf("writing Cluster"))
}

func TestASliceFromBeforeARebaseCanBeGivenUp(t *testing.T) {
	g, f := NewWithT(t), withSlice(t, "earlier", inSubnet)
	fill.Unpause(f.Cluster)
	f.Cluster.Spec.InfrastructureRef.Name = "built"
	topology.ParsePath("vip").Set(f.Cluster, "10.0.0.10-10.0.0.11")
	f.targets()[0].Record(f.Cluster, stored.Claimed{}, []string{"10.0.0.10-10.0.0.13"})
	f.Cluster.Annotations[ippoolv1.RangesAnnotation("earlier")] = "10.0.0.10-10.0.0.13"
	f.settle()
	g.Expect(f.reason()).To(Equal(ippoolv1.AddressChangedReason))
	g.Expect(stored.RangesOf(f.Cluster, "earlier").String()).To(Equal("10.0.0.10-10.0.0.11"))
}
