package fill

import (
	"testing"

	. "github.com/onsi/gomega"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

func decode[T any](text string) *T {
	out := new(T)
	utilruntime.Must(yaml.UnmarshalStrict([]byte(text), out))
	return out
}

// classWith returns a class whose one variable is v.
func classWith(required, schema string) *clusterv1.ClusterClass {
	return decode[clusterv1.ClusterClass](`{metadata: {name: class}, spec: {variables: [{name: v, required: ` + required + `, schema: {openAPIV3Schema: ` + schema + `}}]}}`)
}

// clusterWith returns a new Cluster with a value for v, or with none.
func clusterWith(value string) *clusterv1.Cluster {
	if value != "" {
		value = `{name: v, value: ` + value + `}`
	}
	return decode[clusterv1.Cluster](`{metadata: {name: prod}, spec: {topology: {classRef: {name: class}, variables: [` + value + `]}}}`)
}

func vipIn(variable string) Target {
	return OfClaims(decode[ippoolv1.IPAddressClaimTemplate](`{metadata: {name: api}, spec: {variable: "` + variable + `"}}`))
}

func outputs(list string) Target {
	return OfOutputs(decode[ippoolv1.IPPoolTemplate](`{metadata: {name: nodes}, spec: {outputs: [` + list + `]}}`))
}

func valueOf(cluster *clusterv1.Cluster) string {
	return topology.ParsePath("v").JSON(cluster)
}

const ranges = `{type: array, minItems: 1, items: {type: object, required: [start, end], properties: {start: {type: string, format: ipv4}, end: {type: string, format: ipv4}}}}`

var ends = outputs(`{variable: "v[0].start", value: First}, {variable: "v[0].end", value: Last}`)

func TestOnlyWhatAClassRequiresGetsAPlaceholder(t *testing.T) {
	const host = `{type: object, properties: {host: {type: string}}}`
	for _, c := range []struct {
		class     *clusterv1.ClusterClass
		target    Target
		has, want string
	}{
		{classWith("false", `{type: string}`), vipIn("v"), "", `null`},
		{classWith("false", `{type: string}`), vipIn("v"), `""`, `"240.0.0.1"`},
		{classWith("true", `{type: string, default: 10.0.0.1}`), vipIn("v"), "", `null`},
		{classWith("true", `{type: string, x-kubernetes-validations: [{rule: "ip(self).family() == 6"}]}`), vipIn("v"), "", `"100::1"`},
		{classWith("true", host), vipIn("v.host"), "", `{}`},
		{classWith("true", ranges), ends, "", `[{"start":"240.0.0.1","end":"240.0.0.2"}]`},
		{classWith("true", `{type: string, format: cidr}`), outputs(`{variable: v, value: CIDR}`), "", `"240.0.0.0/25"`},
		{classWith("true", `{type: integer, minimum: 8}`), outputs(`{variable: v, value: Prefix}`), "", `32`},
	} {
		g, cluster := NewWithT(t), clusterWith(c.has)
		Hold(cluster, c.class, []Target{c.target})
		g.Expect(valueOf(cluster)).To(MatchJSON(c.want))
		g.Expect(c.target.Fields[0].Own(cluster, c.class)).To(BeEmpty(), c.want)
	}
}

func TestAHoldDoesNotEndWithAPlaceholderThatNoTemplateFills(t *testing.T) {
	for schema, want := range map[string]string{
		`{type: string, pattern: ":"}`: `"100::1"`, `{type: string, format: cidr}`: `"240.0.0.0/25"`, ranges: `[{"start":"240.0.0.1","end":"240.0.0.1"}]`,
		`{type: object, required: [port], properties: {port: {type: integer}, host: {type: string}}}`: `{"port":-240}`,
	} {
		g, cluster, class := NewWithT(t), clusterWith(""), classWith("true", schema)
		Hold(cluster, class, nil)
		HoldForUnknown(cluster, class)
		g.Expect(valueOf(cluster)).To(MatchJSON(want))
		g.Expect(EndHold(cluster)).To(MatchError(ContainSubstring("The variable v has a placeholder")))
		g.Expect(stored.IsPaused(cluster)).To(BeTrue())
	}
}

func TestWhatASchemaWouldRefuseIsKnownBeforehand(t *testing.T) {
	const immutable = `x-kubernetes-validations: [{rule: "self == oldSelf"}]`
	g := NewWithT(t)
	check := func(required, schema, variable, has string) error {
		return vipIn(variable).CheckSchema(clusterWith(has), classWith(required, schema), OfIPs([]string{"10.0.0.7"}))
	}
	g.Expect(check("true", `{type: string, pattern: "^10[.]"}`, "v", "")).To(MatchError(ContainSubstring("does not accept the placeholder")))
	g.Expect(check("false", `{type: string, pattern: "^10[.]"}`, "v", "")).To(Succeed())
	g.Expect(check("false", `{type: string, pattern: "^https"}`, "v", "")).To(MatchError(ContainSubstring("does not accept 10.0.0.7")))
	g.Expect(check("true", `{type: string, `+immutable+`}`, "v", "")).To(MatchError(ContainSubstring(`accept a change from "240.0.0.1"`)))
	g.Expect(check("true", `{type: string, `+immutable+`}`, "v", "10.0.0.9")).To(Succeed())
	g.Expect(check("false", `{type: string, `+immutable+`}`, "v", "")).To(Succeed())
	g.Expect(check("true", `{type: string, x-kubernetes-validations: [{rule: "self == oldSelf || oldSelf == '240.0.0.1'"}]}`, "v", "")).To(Succeed())
	g.Expect(check("true", `{type: object, properties: {host: {type: string}}, `+immutable+`}`, "v.host", "")).To(MatchError(ContainSubstring("Let the rule on v accept")))
}

func TestAChoiceWithoutAnAddressRulesTheTemplateOut(t *testing.T) {
	const choices = `type: object, properties: {lxc: {type: object}, vip: {type: object, properties: {host: {type: string}}}}`
	g, target := NewWithT(t), vipIn("v.vip.host")
	for _, rule := range []string{"maxProperties: 1", "oneOf: [{required: [lxc]}, {required: [vip]}]"} {
		class := classWith("true", `{`+choices+`, `+rule+`}`)
		g.Expect(target.IsRuledOut(clusterWith(`{lxc: {}}`), class)).To(BeTrue(), rule)
		g.Expect(target.IsRuledOut(clusterWith(`{vip: {}}`), class)).To(BeFalse(), rule)
	}
	g.Expect(target.IsRuledOut(clusterWith(`{lxc: {}}`), classWith("true", `{`+choices+`}`))).To(BeFalse())
}

func TestADefaultIsAClustersOwnOnlyOnceItIsBuilt(t *testing.T) {
	g, target := NewWithT(t), outputs(`{variable: v.addresses, value: Ranges}, {variable: v.prefix, value: Prefix}`)
	class := classWith("false", `{type: object, default: {metric: 7}, properties: {addresses: {type: array, items: {type: string}, default: [10.9.0.1-10.9.0.5]}, prefix: {type: integer}, metric: {type: integer}}}`)
	const byDefault = `{addresses: [10.9.0.1-10.9.0.5], metric: 7}`
	grant := Grant{Target: target, Values: OfSlice(provider.Layout{Addresses: objects.IPs("10.0.0.7, 10.0.0.9-10.0.0.10"), Prefix: 24}), Addresses: []string{"some"}}
	for _, has := range []string{"", byDefault} {
		cluster := clusterWith(has)
		g.Expect(target.OwnRanges(cluster, class, nil)).To(BeEmpty())
		Fill(cluster, class, grant)
		g.Expect(valueOf(cluster)).To(MatchJSON(`{"addresses":["10.0.0.7-10.0.0.7","10.0.0.9-10.0.0.10"],"prefix":24,"metric":7}`))
		again := clusterWith(`{metric: 7}`)
		if has != "" {
			again = clusterWith(has)
		}
		Keep(cluster, again, class)
		g.Expect(valueOf(again)).To(MatchJSON(valueOf(cluster)))
	}
	built := clusterWith(byDefault)
	built.Spec.InfrastructureRef.Name = "built"
	g.Expect(target.OwnRanges(built, class, nil)).To(Equal(objects.IPs("10.9.0.1-10.9.0.5")))
}

func TestAllItemsOfAClustersListOfRangesAreItsOwn(t *testing.T) {
	g, class := NewWithT(t), classWith("true", ranges)
	cluster := clusterWith(`[{start: " 10.0.0.1", end: 10.0.0.2}, {start: 10.0.1.1, end: 10.0.1.2}]`)
	g.Expect(ends.OwnRanges(cluster, class, nil)).To(Equal(objects.IPs("10.0.0.1-10.0.0.2, 10.0.1.1-10.0.1.2")))
	second := outputs(`{variable: "v[1].start", value: First}, {variable: "v[1].end", value: Last}`)
	g.Expect(ends.OwnRanges(cluster, class, []Target{ends, second})).To(Equal(objects.IPs("10.0.0.1-10.0.0.2")))
	g.Expect(ends.OwnRanges(clusterWith(`[{start: 10.0.0.1}]`), class, nil)).Error().To(MatchError(ContainSubstring("Give both ends")))
	g.Expect(ends.OwnRanges(clusterWith(`[{start: 10.0.0.9, end: 10.0.0.1}]`), class, nil)).Error().To(MatchError(ContainSubstring("swap")))
}
