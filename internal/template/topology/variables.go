// Package topology is the one reader and writer of a Cluster's variables, and of what its class says about them and about templates.
package topology

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Path is a topology variable's name, followed by those of its fields.
type Path []string

// ParsePath reads a name such as network.gateway. It returns nil for an empty one.
func ParsePath(text string) Path {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	return strings.Split(text, ".")
}

// Check reports a name that cannot be that of one of a class's own variables.
func (p Path) Check(at *field.Path) field.ErrorList {
	switch {
	case len(p) > 0 && p[0] == "builtin":
		return field.ErrorList{field.Invalid(at, p.String(), "builtin variables are not available: name one of the ClusterClass's own")}
	case len(p) == 0, slices.Contains(p, ""), strings.ContainsAny(p.String(), "{}$[],"):
		return field.ErrorList{field.Invalid(at, p.String(), "write the bare name of one of the ClusterClass's own variables, such as nodeGateway or controlPlaneEndpoint.host")}
	}
	return nil
}

func (p Path) String() string {
	return strings.Join(p, ".")
}

// root returns the Cluster's variable inside an object, under its name. A variable is JSON of any shape.
func (p Path) root(cluster *clusterv1.Cluster) map[string]any {
	root := map[string]any{}
	for _, v := range cluster.Spec.Topology.Variables {
		var value any
		if v.Name == p[0] && utiljson.Unmarshal(v.Value.Raw, &value) == nil && value != nil {
			root[v.Name] = value
		}
	}
	return root
}

// Texts returns the value if that is a text or a list of them. It leaves out the empty ones.
func (p Path) Texts(cluster *clusterv1.Cluster) (texts []string) {
	if p == nil {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(p.root(cluster), p...)
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if text, _ := item.(string); strings.TrimSpace(text) != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// JSON returns the value, whatever its type.
func (p Path) JSON(cluster *clusterv1.Cluster) string {
	value, _, _ := unstructured.NestedFieldNoCopy(p.root(cluster), p...)
	raw, _ := utiljson.Marshal(value)
	return string(raw)
}

// SetTexts writes a list, or else the one text. It leaves a variable alone that is of the wrong type, for Cluster API to refuse.
func (p Path) SetTexts(cluster *clusterv1.Cluster, texts []string, list bool) {
	root := p.root(cluster)
	var err error
	if list {
		err = unstructured.SetNestedStringSlice(root, texts, p...)
	} else {
		err = unstructured.SetNestedField(root, texts[0], p...)
	}
	if err == nil {
		p.store(cluster, root)
	}
}

// IsSet reports whether the Cluster has a value there.
func (p Path) IsSet(cluster *clusterv1.Cluster) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(p.root(cluster), p...)
	return found
}

// EnsureObject writes an empty object where there is no value.
func (p Path) EnsureObject(cluster *clusterv1.Cluster) {
	if root := p.root(cluster); !p.IsSet(cluster) && unstructured.SetNestedStringMap(root, nil, p...) == nil {
		p.store(cluster, root)
	}
}

// Restore gives the Cluster the value that an earlier version of it had.
func (p Path) Restore(cluster, old *clusterv1.Cluster) {
	root := p.root(cluster)
	if value, found, _ := unstructured.NestedFieldNoCopy(p.root(old), p...); found && unstructured.SetNestedField(root, value, p...) == nil {
		p.store(cluster, root)
	}
}

func (p Path) store(cluster *clusterv1.Cluster, root map[string]any) {
	raw, err := utiljson.Marshal(root[p[0]])
	if err != nil {
		return
	}
	variables := &cluster.Spec.Topology.Variables
	i := slices.IndexFunc(*variables, func(v clusterv1.ClusterVariable) bool { return v.Name == p[0] })
	if i < 0 {
		i, *variables = len(*variables), append(*variables, clusterv1.ClusterVariable{Name: p[0]})
	}
	(*variables)[i].Value.Raw = raw
}
