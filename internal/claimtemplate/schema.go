package claimtemplate

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/facts"
)

// Variable is what a class says about the variable of a template.
type Variable struct {
	// Required is true if Cluster API builds no Cluster that lacks the value.
	Required bool
	schema   clusterv1.JSONSchemaProps
}

// definitionsOf returns a class's variables as the properties of one object. Those of runtime extensions are only in
// its status, so the list is complete only once Cluster API has read the class.
func definitionsOf(class *clusterv1.ClusterClass) (all clusterv1.JSONSchemaProps, complete bool) {
	all.Properties = map[string]clusterv1.JSONSchemaProps{}
	add := func(name string, required *bool, schema clusterv1.VariableSchema) {
		if all.Properties[name] = schema.OpenAPIV3Schema; ptr.Deref(required, false) {
			all.Required = append(all.Required, name)
		}
	}
	for _, v := range class.Spec.Variables {
		add(v.Name, v.Required, v.Schema)
	}
	for _, v := range class.Status.Variables {
		for _, d := range v.Definitions {
			if d.From != clusterv1.VariableDefinitionFromInline {
				add(v.Name, d.Required, d.Schema)
			}
		}
	}
	external := slices.ContainsFunc(class.Spec.Patches, func(p clusterv1.ClusterClassPatch) bool { return p.External != nil })
	return all, !external || class.Status.ObservedGeneration == class.Generation && class.Generation > 0
}

// LookUp finds a template's variable in a class. The error is a *facts.Problem.
func LookUp(t *Template, class *clusterv1.ClusterClass) (Variable, error) {
	schema, complete := definitionsOf(class)
	v, steps := Variable{Required: true}, pathOf(t)
	if steps == nil {
		return v, nil
	}
	for i, step := range steps {
		next, known := schema.Properties[step]
		switch {
		case known:
		case i == 0 && !complete:
			return v, facts.Problemf(ippoolv1.WaitingForVariablesReason, "Cluster API has yet to read the variables of ClusterClass %s. If this lasts, see its conditions.", class.Name)
		case schema.AdditionalProperties != nil:
			next = *schema.AdditionalProperties
		case ptr.Deref(schema.XPreserveUnknownFields, false):
			return Variable{}, nil
		default:
			return v, facts.Problemf(ippoolv1.InvalidVariableReason, "ClusterClass %s has no variable %s. %s", class.Name, steps[:i+1], spellingAdvice(schema, step))
		}
		v.Required, schema = v.Required && slices.Contains(schema.Required, step) && next.Default == nil, next
	}
	v.schema = schema
	switch text, list := textOf(schema); {
	case text == nil:
		return v, facts.Problemf(ippoolv1.InvalidVariableReason, "The variable %s of ClusterClass %s is of type %s. Name a string, such as a field of an object, or with count a list of strings.",
			steps, class.Name, schema.Type)
	case list && !isList(t):
		return v, facts.Problemf(ippoolv1.InvalidVariableReason, "The variable %s of ClusterClass %s is a list. Use a template with spec.count.", steps, class.Name)
	case !list && isList(t):
		return v, facts.Problemf(ippoolv1.InvalidVariableReason, "The variable %s of ClusterClass %s is one string, and spec.count gives a list. Name a variable of type array.", steps, class.Name)
	}
	return v, nil
}

// textOf returns the schema of a string, or that of the strings in a list. It is nil for any other type.
func textOf(schema clusterv1.JSONSchemaProps) (text *clusterv1.JSONSchemaProps, list bool) {
	if list = schema.Type == "array"; list {
		schema = ptr.Deref(schema.Items, schema)
	}
	if schema.Type != "string" {
		return nil, list
	}
	return &schema, list
}

func spellingAdvice(schema clusterv1.JSONSchemaProps, name string) string {
	for known := range schema.Properties {
		if strings.EqualFold(known, name) {
			return "Letter case counts: write " + known + " in the template's spec.variable."
		}
	}
	return "Define it there, or correct the template's spec.variable."
}

// Placeholders come from blocks that are reserved and lead to no host (RFC 1112 and RFC 6666).
var placeholders4, placeholders6 = netip.MustParsePrefix("240.0.0.0/25"), netip.MustParsePrefix("100::/121")

func isPlaceholder(text string) bool {
	ip, _ := netip.ParseAddr(text)
	return placeholders4.Contains(ip) || placeholders6.Contains(ip)
}

// placeholders returns that many different ones, of the IP family that the schema accepts.
func (v Variable) placeholders(count int) []string {
	ip := placeholders4.Addr()
	if text, _ := textOf(v.schema); text != nil {
		if matches, err := regexp.MatchString(text.Pattern, ip.Next().String()); text.Format == "ipv6" || err == nil && !matches {
			ip = placeholders6.Addr()
		}
	}
	texts := make([]string, count)
	for i := range texts {
		ip = ip.Next()
		texts[i] = ip.String()
	}
	return texts
}
