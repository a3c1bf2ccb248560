package topology

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Definition is what a class says about a variable, or about a field of one.
type Definition struct {
	// Required is true if Cluster API builds no Cluster that lacks the value.
	Required bool
	// Schema is nil if the class accepts any value there.
	Schema *clusterv1.JSONSchemaProps
}

// Definitions returns a class's variables as the properties of one object. Those of runtime extensions are only in
// its status, so the list is complete only once Cluster API has read the class.
func Definitions(class *clusterv1.ClusterClass) (all clusterv1.JSONSchemaProps, complete bool) {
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
		if _, inline := all.Properties[v.Name]; !inline && len(v.Definitions) > 0 && v.Definitions[0].From != clusterv1.VariableDefinitionFromInline {
			add(v.Name, v.Definitions[0].Required, v.Definitions[0].Schema)
		}
	}
	external := slices.ContainsFunc(class.Spec.Patches, func(p clusterv1.ClusterClassPatch) bool { return p.External != nil })
	return all, !external || class.Status.ObservedGeneration == class.Generation && class.Generation > 0
}

func spellingAdvice(schema clusterv1.JSONSchemaProps, name string) string {
	for known := range schema.Properties {
		if strings.EqualFold(known, name) {
			return "Letter case counts: write " + known + " in the template."
		}
	}
	return "Define it there, or correct the template."
}

// Definition finds the path in a class. The error is a *message.Problem.
func (p Path) Definition(class *clusterv1.ClusterClass) (Definition, error) {
	schema, complete := Definitions(class)
	required := true
	for i, step := range p {
		next, known := schema.Properties[step]
		switch {
		case known:
		case i == 0 && !complete:
			return Definition{}, notRead(class)
		case schema.AdditionalProperties != nil:
			next = *schema.AdditionalProperties
		case ptr.Deref(schema.XPreserveUnknownFields, false):
			return Definition{}, nil
		default:
			return Definition{}, message.Problemf(ippoolv1.InvalidVariableReason, "ClusterClass %s has no variable %s. %s", class.Name, p[:i+1], spellingAdvice(schema, step))
		}
		required, schema = required && slices.Contains(schema.Required, step) && next.Default == nil, next
	}
	return Definition{Required: required, Schema: &schema}, nil
}

func notRead(class *clusterv1.ClusterClass) error {
	return message.Problemf(ippoolv1.WaitingForVariablesReason, "Cluster API has yet to read the variables of ClusterClass %s. If this lasts, see its conditions.", class.Name)
}

// Defaulted returns the JSON of the value once Cluster API has applied its defaults, or nil if it is optional and unset.
// The error is a *message.Problem.
func (p Path) Defaulted(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) ([]byte, error) {
	if class.Status.ObservedGeneration != class.Generation {
		return nil, notRead(class)
	}
	if _, err := p.Definition(class); err != nil {
		return nil, err
	}
	all, _ := Definitions(class)
	name, root := p[0], p.root(cluster)
	if lacksDefaults(all.Properties[name], root[name]) || root[name] == nil && slices.Contains(all.Required, name) {
		return nil, message.Problemf(ippoolv1.WaitingForVariablesReason, "The variable %s has yet to be defaulted. If this lasts, set it in spec.topology.variables.", name)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(root, p...)
	if value == nil {
		return nil, nil
	}
	return utiljson.Marshal(value)
}

// lacksDefaults reports whether Cluster API's defaulting would still add something to a value.
func lacksDefaults(schema clusterv1.JSONSchemaProps, value any) bool {
	switch value := value.(type) {
	case nil:
		return schema.Default != nil
	case []any:
		return schema.Items != nil && slices.ContainsFunc(value, func(item any) bool { return lacksDefaults(*schema.Items, item) })
	case map[string]any:
		for name, property := range schema.Properties {
			if lacksDefaults(property, value[name]) {
				return true
			}
		}
		for _, item := range value {
			if schema.AdditionalProperties != nil && lacksDefaults(*schema.AdditionalProperties, item) {
				return true
			}
		}
	}
	return false
}
