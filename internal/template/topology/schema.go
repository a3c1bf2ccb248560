package topology

import (
	"slices"
	"strings"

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
	// Defaults has the texts that Cluster API may put there, from the value's own default or from that of an object around it.
	Defaults [][]string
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

// child returns the schema of a field or an item.
func child(schema clusterv1.JSONSchemaProps, step string) (clusterv1.JSONSchemaProps, bool) {
	next := schema.AdditionalProperties
	if _, isIndex := indexOf(step); isIndex {
		next = schema.Items
	} else if property, known := schema.Properties[step]; known {
		next = &property
	}
	return ptr.Deref(next, clusterv1.JSONSchemaProps{}), next != nil
}

// requires reports whether Cluster API refuses an object or a list that lacks a field or an item.
func requires(schema clusterv1.JSONSchemaProps, step string) bool {
	next, _ := child(schema, step)
	i, isIndex := indexOf(step)
	return next.Default == nil && (slices.Contains(schema.Required, step) || isIndex && int64(i) < ptr.Deref(schema.MinItems, 0))
}

// Definition finds the path in a class. The error is a *message.Problem.
func (p Path) Definition(class *clusterv1.ClusterClass) (Definition, error) {
	schema, complete := Definitions(class)
	d := Definition{Required: true}
	for i, step := range p {
		next, known := child(schema, step)
		switch {
		case known:
		case i == 0 && !complete:
			return Definition{}, notRead(class)
		case ptr.Deref(schema.XPreserveUnknownFields, false):
			return Definition{}, nil
		default:
			return Definition{}, message.Problemf(ippoolv1.InvalidVariableReason, "ClusterClass %s has no variable %s. %s", class.Name, p[:i+1], spellingAdvice(schema, step))
		}
		if texts := textsOf(p[i+1:].in(decode(next.Default))); len(texts) > 0 {
			d.Defaults = append(d.Defaults, texts)
		}
		d.Required, schema = d.Required && requires(schema, step), next
	}
	d.Schema = &schema
	return d, nil
}

// Demand gives the Cluster the empty objects and lists that its class requires on the way to the path.
// It reports whether the class then requires a value there which the Cluster lacks.
func (p Path) Demand(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) bool {
	schema, _ := Definitions(class)
	for i, step := range p {
		next, _ := child(schema, step)
		switch at := p[:i+1]; {
		case at.IsSet(cluster):
		case !requires(schema, step):
			return false
		case i == len(p)-1:
			return true
		case next.Type == "array":
			at.Set(cluster, []any{})
		default:
			at.Set(cluster, map[string]any{})
		}
		schema = next
	}
	return false
}

// Default gives the Cluster the defaults of the objects around the path. Cluster API would not apply them once there is a value inside.
func (p Path) Default(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) {
	schema, _ := Definitions(class)
	for i := 1; i < len(p); i++ {
		if schema, _ = child(schema, p[i-1]); !p[:i].IsSet(cluster) {
			p[:i].Set(cluster, decode(schema.Default))
		}
	}
}

// IsRuledOut reports whether the path leads through one of several choices, and the Cluster has made another.
func (p Path) IsRuledOut(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) bool {
	schema, _ := Definitions(class)
	var value any = p.root(cluster.Spec.Topology.Variables)
	for _, step := range p {
		object, _ := value.(map[string]any)
		offers := func(choice clusterv1.JSONSchemaProps) bool { return slices.Contains(choice.Required, step) }
		isMade := func(choice clusterv1.JSONSchemaProps) bool {
			return len(choice.Required) > 0 && !slices.ContainsFunc(choice.Required, func(name string) bool { return object[name] == nil })
		}
		isFull := schema.MaxProperties != nil && int64(len(object)) >= *schema.MaxProperties
		if value = (Path{step}).in(value); value == nil && (isFull || slices.ContainsFunc(schema.OneOf, offers) && slices.ContainsFunc(schema.OneOf, isMade)) {
			return true
		}
		if schema, _ = child(schema, step); value == nil {
			value = decode(schema.Default)
		}
	}
	return false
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
	name, root := p[0], p.root(cluster.Spec.Topology.Variables)
	if lacksDefaults(all.Properties[name], root[name]) || root[name] == nil && slices.Contains(all.Required, name) {
		return nil, message.Problemf(ippoolv1.WaitingForVariablesReason, "The variable %s has yet to be defaulted. If this lasts, set it in spec.topology.variables.", name)
	}
	value := p.in(root)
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
