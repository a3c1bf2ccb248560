package stamp

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func decode[T any](text string) *T {
	out := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), out); err != nil {
		panic(err)
	}
	return out
}

// parse reads a template, given the rest of its provider and the rest of its spec.
func parse(poolSpec, rest string) (*Template, error) {
	t, errs := Parse(decode[ippoolv1.IPPoolTemplate](
		"spec: {provider: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool, spec: " + poolSpec + "}, " + rest + "}"))
	return t, errs.ToAggregate()
}

var class = decode[clusterv1.ClusterClass](`
metadata: {name: class}
status:
  variables:
  - {name: optional, definitions: [{from: extension, required: false, schema: {openAPIV3Schema: {x-kubernetes-preserve-unknown-fields: true}}}]}
  - {name: required, definitions: [{from: extension, required: true, schema: {openAPIV3Schema: {type: string}}}]}
  - {name: defaulted, definitions: [{from: extension, required: false, schema: {openAPIV3Schema: {type: string, default: a}}}]}
  - {name: net, definitions: [{from: extension, required: false, schema: {openAPIV3Schema: {type: object, properties: {prefix: {type: integer, default: 24}}}}}]}`)

func clusterWith(name, value string) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{}
	if value != "" {
		cluster.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: strings.Split(name, ".")[0], Value: apiextensionsv1.JSON{Raw: []byte(value)}}}
	}
	return cluster
}

func TestRender(t *testing.T) {
	for rule, c := range map[string]struct{ name, value, path, want, reason string }{
		"an unset optional variable leaves the template's value": {name: "optional", path: "/spec/prefix", want: `{"list":["a"],"prefix":8}`},
		"a value keeps its type":                                 {name: "net.prefix", value: `{"prefix":16}`, path: "/spec/prefix", want: `{"list":["a"],"prefix":16}`},
		"a path makes the objects on its way":                    {name: "optional", value: `true`, path: "/spec/a/b", want: `{"a":{"b":true},"list":["a"],"prefix":8}`},
		"an index replaces an item":                              {name: "optional", value: `"b"`, path: "/spec/list/0", want: `{"list":["b"],"prefix":8}`},
		"a dash appends one":                                     {name: "optional", value: `"b"`, path: "/spec/list/-", want: `{"list":["a","b"],"prefix":8}`},
		"it waits for a default":                                 {name: "defaulted", path: "/spec/a", reason: ippoolv1.WaitingForVariablesReason},
		"it waits for the default of a field":                    {name: "net", value: `{}`, path: "/spec/a", reason: ippoolv1.WaitingForVariablesReason},
		"it waits for a required variable":                       {name: "required", path: "/spec/a", reason: ippoolv1.WaitingForVariablesReason},
		"a misspelt variable is not taken for an unset one":      {name: "Optional", path: "/spec/a", reason: ippoolv1.InvalidVariableReason},
		"nor is a misspelt field":                                {name: "net.prefx", path: "/spec/a", reason: ippoolv1.InvalidVariableReason},
	} {
		g := NewWithT(t)
		template, err := parse("{prefix: 8, list: [a]}", "variables: [{name: "+c.name+", path: "+c.path+"}]")
		g.Expect(err).NotTo(HaveOccurred(), rule)
		if got, err := template.Render(class, clusterWith(c.name, c.value)); c.reason != "" {
			g.Expect(err).To(HaveField("Reason", c.reason), rule)
		} else {
			g.Expect(json.Marshal(got.Spec)).To(MatchJSON(c.want), rule)
		}
	}
}

func TestAValueNeverAddsAField(t *testing.T) {
	template, _ := parse("{prefix: 8}", "variables: [{name: optional, path: /spec/gateway}]")
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.SampledFrom([]rune(`"\,:{}[]a 1$<`+"\n"))).Draw(t, "text")
		value, _ := json.Marshal(text)
		NewWithT(t).Expect(template.Render(class, clusterWith("optional", string(value)))).To(HaveField("Spec", Spec{"prefix": int64(8), "gateway": text}))
	})
}

func TestTheCountVariable(t *testing.T) {
	template, _ := parse("{}", "carve: {from: [10.0.0.0/8], addressCount: 8, addressCountVariable: optional}")
	g := NewWithT(t)
	for value, want := range map[string]int64{"": 8, "0": 0, "32": 32, `" 32"`: 32} {
		g.Expect(template.Render(class, clusterWith("optional", value))).To(HaveField("Count", want), value)
	}
	for _, value := range []string{"-1", "1.5", `"many"`, "16777217"} {
		_, err := template.Render(class, clusterWith("optional", value))
		g.Expect(err).To(MatchError(ContainSubstring("whole number")), value)
	}
}

func TestAnUnsoundTemplateNamesTheField(t *testing.T) {
	for rest, complaint := range map[string]string{
		"carve: {from: [10.0.0.0/8, 'fd00::/8']}": "spec.carve.from: Invalid value: mixes",
		"carve: {from: [' ']}":                    "spec.carve.from: Required",
		"carve: {from: [10.0.0.1]}, variables: [{name: a, path: /spec/addresses/0}]": "carve sets /spec/addresses",
		"variables: [{name: a, path: spec.gateway}]":                                 "spec.variables[0].path",
		"variables: [{name: a, path: /spec/list/999999999}]":                         "does not fit",
		"variables: [{name: a, path: /spec/a}, {name: b, path: /spec/a}]":            "spec.variables[1].path",
		"variables: [{name: '{{ .a }}', path: /spec/a}]":                             "bare name",
		"variables: [{name: builtin.cluster.name, path: /spec/a}]":                   "builtin",
		"metadata: {labels: {ippool.cluster.x-k8s.io/pool: a}}":                      "the manager sets",
		"metadata: {labels: {a: b c}}":                                               "spec.metadata.labels[a]",
		"allowedNamespaces: {matchExpressions: [{key: a, operator: Is}]}":            "spec.allowedNamespaces",
	} {
		_, err := parse("{}", rest)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(complaint)), rest)
	}
}

func set(text string) iprange.Set {
	s, err := iprange.ParseList(text)
	if err != nil {
		panic(err)
	}
	return s
}
