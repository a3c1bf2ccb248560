package stamp

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
)

// Desired is what a template asks of one Cluster's pool.
type Desired struct {
	// Spec lacks the addresses if the template carves. Count is then their number.
	Spec   Spec              `json:"spec,omitempty"`
	Count  int64             `json:"count,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Base returns what the template asks for before any variable is applied.
func (t *Template) Base() Desired {
	d := Desired{Spec: t.spec.clone().tidy(), Labels: maps.Clone(t.Spec.Metadata.Labels)}
	if t.Spec.Carve != nil {
		d.Count = int64(t.Spec.Carve.AddressCount)
	}
	return d
}

// Render applies a Cluster's variables. One that is optional and unset leaves the template's own value.
// The error is a *Problem.
func (t *Template) Render(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) (Desired, error) {
	d := t.Base()
	for _, v := range t.Spec.Variables {
		value, err := lookUp(class, cluster, v.Name)
		if err != nil {
			return d, err
		}
		if value == nil {
			continue
		}
		if d.Spec, err = d.Spec.with(strings.TrimSpace(v.Path), value); err != nil {
			return d, Problemf(ippoolv1.InvalidVariableReason, "The variable %s does not fit at %s: %v. Correct the template's variables.", v.Name, v.Path, err)
		}
	}
	d.Spec = d.Spec.tidy()
	if err := t.CheckGateway(d, nil); err != nil {
		return d, err
	}

	if t.Spec.Carve == nil {
		return d, nil
	}
	var err error
	d.Count, err = t.countFor(class, cluster)
	return d, err
}

// countFor returns the size of a Cluster's slice.
func (t *Template) countFor(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) (int64, error) {
	count, name := int64(t.Spec.Carve.AddressCount), t.Spec.Carve.AddressCountVariable
	if name == "" {
		return count, nil
	}
	value, err := lookUp(class, cluster, name)
	if err != nil || value == nil {
		return count, err
	}
	if count, err = strconv.ParseInt(strings.Trim(string(value), `" `), 10, 64); err != nil || count < 0 || count > ippoolv1.MaxSliceSize {
		return count, Problemf(ippoolv1.InvalidVariableReason, "The variable %s is %.64s. Set it to a whole number from 1 to %d, or to 0 for no pool.", name, value, ippoolv1.MaxSliceSize)
	}
	return count, nil
}

// lookUp returns the JSON of a variable or of a field of one, or nil if it is optional and unset.
func lookUp(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster, reference string) ([]byte, error) {
	steps := strings.Split(strings.TrimSpace(reference), ".")
	name := steps[0]
	if class.Status.ObservedGeneration != class.Generation {
		return nil, Problemf(ippoolv1.WaitingForVariablesReason, "Cluster API has yet to read the variables of ClusterClass %s. If this lasts, see its conditions.", class.Name)
	}
	i := slices.IndexFunc(class.Status.Variables, func(v clusterv1.ClusterClassStatusVariable) bool { return v.Name == name && len(v.Definitions) > 0 })
	if i < 0 {
		return nil, undefined(class, name)
	}
	definition := class.Status.Variables[i].Definitions[0]
	schema := definition.Schema.OpenAPIV3Schema

	values := map[string]any{}
	for _, v := range cluster.Spec.Topology.Variables {
		var value any
		if v.Name == name && json.Unmarshal(v.Value.Raw, &value) == nil {
			values[name] = value
		}
	}
	if lacksDefaults(schema, values[name]) || values[name] == nil && ptr.Deref(definition.Required, false) {
		return nil, Problemf(ippoolv1.WaitingForVariablesReason, "The variable %s has yet to be defaulted. If this lasts, set it in spec.topology.variables.", name)
	}

	for _, step := range steps[1:] {
		next, known := schema.Properties[step]
		if !known && schema.AdditionalProperties == nil && !ptr.Deref(schema.XPreserveUnknownFields, false) {
			return nil, Problemf(ippoolv1.InvalidVariableReason, "The variable %s has no field %s. Correct the template.", name, strings.Join(steps[1:], "."))
		}
		if schema = next; !known {
			break
		}
	}
	value, _, _ := unstructured.NestedFieldNoCopy(values, steps...)
	if value == nil {
		return nil, nil
	}
	return json.Marshal(value)
}

func undefined(class *clusterv1.ClusterClass, name string) *Problem {
	fix := "Define it there, or correct the template."
	for _, v := range class.Status.Variables {
		if strings.EqualFold(v.Name, name) {
			fix = "Letter case counts: write " + v.Name + " in the template."
		}
	}
	return Problemf(ippoolv1.InvalidVariableReason, "ClusterClass %s has no variable %s. %s", class.Name, name, fix)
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

func (s Spec) clone() Spec {
	if s == nil {
		return Spec{}
	}
	return runtime.DeepCopyJSON(s)
}

// with returns the spec with a JSON value at a pointer under /spec. The value is never read as anything but a value.
func (s Spec) with(pointer string, value []byte) (Spec, error) {
	type document struct {
		Spec Spec `json:"spec"`
	}
	before, err := json.Marshal(document{Spec: s.clone()})
	if err != nil {
		return nil, err
	}
	path, err := json.Marshal(pointer)
	if err != nil {
		return nil, err
	}
	apply := func(op string) ([]byte, error) {
		patch, err := jsonpatch.DecodePatch(slices.Concat([]byte(`[{"op":"`+op+`","path":`), path, []byte(`,"value":`), value, []byte("}]")))
		if err != nil {
			return nil, err
		}
		// Making up a missing list would pad it up to any index that is asked for.
		indexed := slices.ContainsFunc(strings.Split(pointer, "/"), func(step string) bool { _, err := strconv.Atoi(step); return err == nil })
		return patch.ApplyWithOptions(before, &jsonpatch.ApplyOptions{EnsurePathExistsOnAdd: !indexed})
	}
	after, err := apply("replace")
	if err != nil {
		after, err = apply("add")
	}
	var out struct {
		Spec map[string]any `json:"spec"`
	}
	err = cmp.Or(err, json.Unmarshal(after, &out))
	return out.Spec, err
}

// tidy takes the spaces out of the ranges in a spec, since providers refuse them.
func (s Spec) tidy() Spec {
	for _, name := range []string{addressesField, excludedField} {
		entries, _ := s[name].([]any)
		for i, entry := range entries {
			text, _ := entry.(string)
			if _, err := iprange.ParseRange(text); err == nil {
				entries[i] = strings.Trim(strings.Join(strings.Fields(text), ""), ",")
			}
		}
	}
	return s
}

// WithAddresses returns the spec with more ranges after those that it has.
func (s Spec) WithAddresses(more iprange.Set) Spec {
	return s.withRanges(addressesField, more)
}

func (s Spec) withRanges(field string, more iprange.Set) Spec {
	out := s.clone()
	entries, _ := out[field].([]any)
	for _, r := range more.Strings() {
		entries = append(entries, r)
	}
	if len(entries) > 0 {
		out[field] = entries
	}
	return out
}

// Sample returns a spec for a dry run: the template's own, with a slice if it carves. A field that only a variable
// sets is null, which a strict decoder still checks the name of. open lists those fields, as in spec.gateway.
func (t *Template) Sample() (spec Spec, open []string) {
	spec = t.Base().Spec
	if t.Spec.Carve != nil {
		first := t.subnets[0]
		spec = first.apply(t.Base()).Spec
		slice := Carve(first.from, t.Layout(spec), 1)
		if len(slice) == 0 {
			slice = iprange.Single(first.from[0].From())
		}
		spec = spec.WithAddresses(slice)
	}
	for _, v := range t.Spec.Variables {
		pointer := strings.TrimSuffix(strings.TrimSpace(v.Path), "/-")
		steps := strings.Split(pointer, "/")[1:]
		if _, found, err := unstructured.NestedFieldNoCopy(spec, steps[1:]...); found || err != nil {
			continue
		}
		if next, err := spec.with(pointer, []byte("null")); err == nil {
			spec, open = next, append(open, strings.Join(steps, "."))
		}
	}
	return spec, open
}
