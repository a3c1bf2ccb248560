package fill

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// CheckTypes finds the template's variables in a class, and checks their types. The error is a *message.Problem.
func (t Target) CheckTypes(class *clusterv1.ClusterClass) error {
	for _, f := range t.Fields {
		d, err := f.Path.Definition(class)
		if err != nil {
			return err
		}
		if misfit := f.misfit(d.Schema); misfit != "" {
			return f.problem(class, misfit)
		}
	}
	return nil
}

func (f Field) problem(class *clusterv1.ClusterClass, text string) error {
	return message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s of ClusterClass %s %s", f.Path, class.Name, text)
}

func (f Field) misfit(schema *clusterv1.JSONSchemaProps) string {
	if schema == nil {
		return ""
	}
	list := schema.Type == "array"
	switch text := schema.Type == "string" || list && ptr.Deref(schema.Items, *schema).Type == "string"; {
	case f.Value == ippoolv1.OutputPrefix && isNumber(schema):
	case !text && list && f.Value != oneIP && f.Value != manyIPs:
		return "is no list of strings. Name a field of one of its items, such as " + f.Path.String() + "[0].start."
	case !text:
		return "is of type " + schema.Type + ". Name a string, such as a field of an object, or a list of strings."
	case list && f.Value == oneIP:
		return "is a list. Use a template with spec.count."
	case !list && f.Value == manyIPs:
		return "is one string, and spec.count gives a list. Name a variable of type array."
	case list && f.Value != manyIPs && f.Value != ippoolv1.OutputRanges && f.Value != ippoolv1.OutputCIDR:
		return "is a list, and " + string(f.Value) + " is one value. Name an item, such as " + f.Path.String() + "[0]."
	}
	return ""
}

func isNumber(schema *clusterv1.JSONSchemaProps) bool {
	return schema.Type == "integer" || schema.Type == "number"
}

// json returns texts in the type that a schema has. A nil schema takes any.
func (f Field) json(schema *clusterv1.JSONSchemaProps, texts []string) any {
	switch {
	case schema == nil && f.Value == ippoolv1.OutputPrefix, schema != nil && isNumber(schema):
		number, _ := strconv.ParseInt(texts[0], 10, 64)
		return number
	case schema == nil && (f.Value == manyIPs || f.Value == ippoolv1.OutputRanges), schema != nil && schema.Type == "array":
		list := make([]any, len(texts))
		for i, text := range texts {
			list[i] = text
		}
		return list
	default:
		return strings.Join(texts, ",")
	}
}

// set writes texts into the Cluster.
func (f Field) set(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, texts []string) {
	d, _ := f.Path.Definition(class)
	f.Path.Default(class, cluster)
	f.Path.Set(cluster, f.json(d.Schema, texts))
}

// refusal returns why the class refuses texts, or nothing.
func (f Field) refusal(class *clusterv1.ClusterClass, texts []string) string {
	d, _ := f.Path.Definition(class)
	return strings.Join(validate(d.Schema, f.json(d.Schema, texts), nil), "; ")
}

// Optional returns a variable for addresses that Cluster API lets a Cluster of the class lack, or nil.
func (t Target) Optional(class *clusterv1.ClusterClass) topology.Path {
	for _, f := range t.Fields {
		if d, _ := f.Path.Definition(class); f.takesAddresses() && !d.Required {
			return f.Path
		}
	}
	return nil
}

// documentation has IPs that are no placeholders (RFC 5737).
var documentation = netip.MustParsePrefix("192.0.2.0/24")

// CheckSchema says why Cluster API would refuse to have a new Cluster held, or filled afterwards.
// sample has values that the template could give, and is nil if none are known. The error is a *message.Problem.
func (t Target) CheckSchema(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, sample Values) error {
	held := cluster.DeepCopy()
	var problem error
	for _, f := range t.Fields {
		problem = cmp.Or(problem, f.hold(held, class))
	}
	filled := held.DeepCopy()
	for _, f := range t.Fields {
		if len(f.Own(held, class)) == 0 {
			f.set(filled, class, f.example(documentation))
		}
		if texts := sample[f.Value]; len(texts) > 0 && problem == nil {
			if why := f.refusal(class, texts); why != "" {
				problem = f.problem(class, "does not accept "+message.List(texts)+", which the template would give ("+why+"). Name another variable, or widen its schema.")
			}
		}
	}
	for _, f := range t.Fields {
		problem = cmp.Or(problem, f.checkChange(class, held, filled))
	}
	return problem
}

// checkChange finds a rule, on the field or on an object around it, that accepts the new value and refuses the change to it.
func (f Field) checkChange(class *clusterv1.ClusterClass, before, after *clusterv1.Cluster) error {
	for i := range f.Path {
		at := f.Path[:i+1]
		d, _ := at.Definition(class)
		if d.Schema == nil || !slices.ContainsFunc(d.Schema.XValidations, func(r clusterv1.ValidationRule) bool { return strings.Contains(r.Rule, "oldSelf") }) {
			continue
		}
		anyway := validate(d.Schema, at.Value(after), at.Value(after))
		for _, why := range validate(d.Schema, at.Value(after), at.Value(before)) {
			if !slices.Contains(anyway, why) {
				return f.problem(class, "cannot be filled in once the Cluster exists ("+why+"). Let the rule on "+at.String()+
					" accept a change from "+at.JSON(before)+", or give each Cluster its value.")
			}
		}
	}
	return nil
}
