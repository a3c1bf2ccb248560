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
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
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
// The error is a *message.Problem.
func (t *Template) Render(class *clusterv1.ClusterClass, cluster *clusterv1.Cluster) (Desired, error) {
	d := t.Base()
	for _, v := range t.Spec.Variables {
		value, err := topology.ParsePath(v.Name).Defaulted(class, cluster)
		if err != nil {
			return d, err
		}
		if value == nil {
			continue
		}
		if d.Spec, err = d.Spec.with(strings.TrimSpace(v.Path), value); err != nil {
			return d, message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s does not fit at %s: %v. Correct the template's variables.", v.Name, v.Path, err)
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
	value, err := topology.ParsePath(name).Defaulted(class, cluster)
	if err != nil || value == nil {
		return count, err
	}
	if count, err = strconv.ParseInt(strings.Trim(string(value), `" `), 10, 64); err != nil || count < 0 || count > ippoolv1.MaxSliceSize {
		return count, message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s is %.64s. Set it to a whole number from 1 to %d, or to 0 for no pool.", name, value, ippoolv1.MaxSliceSize)
	}
	if t.Shape() == carve.Block && count&(count-1) != 0 {
		return count, message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s is %d, and a CIDR has a power of two of addresses. Set it to one, such as 16 or 256.", name, count)
	}
	return count, nil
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
		slice := carve.Runs.Slice(first.from, t.Layout(spec), 1)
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

// PutInto makes it the spec of a pool.
func (s Spec) PutInto(pool *unstructured.Unstructured) {
	pool.Object["spec"] = map[string]any(s)
}
