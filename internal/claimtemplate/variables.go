package claimtemplate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// path is a topology variable's name, followed by those of its fields.
type path []string

func parsePath(text string) path {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	return strings.Split(text, ".")
}

func pathOf(t *Template) path {
	return parsePath(t.Spec.Variable)
}

func (p path) String() string {
	return strings.Join(p, ".")
}

// root returns the Cluster's variable inside an object, under its name. A variable is JSON of any shape.
func (p path) root(cluster *clusterv1.Cluster) map[string]any {
	root := map[string]any{}
	for _, v := range cluster.Spec.Topology.Variables {
		var value any
		if v.Name == p[0] && utiljson.Unmarshal(v.Value.Raw, &value) == nil && value != nil {
			root[v.Name] = value
		}
	}
	return root
}

// texts returns the value if that is a text or a list of them. It leaves out the empty ones.
func (p path) texts(cluster *clusterv1.Cluster) (texts []string) {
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

// values returns the texts that are not placeholders.
func (p path) values(cluster *clusterv1.Cluster) []string {
	return slices.DeleteFunc(p.texts(cluster), isPlaceholder)
}

// set writes a list, or else the one text. It leaves a variable alone that is of the wrong type, for Cluster API to refuse.
func (p path) set(cluster *clusterv1.Cluster, texts []string, list bool) {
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

func (p path) isSet(cluster *clusterv1.Cluster) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(p.root(cluster), p...)
	return found
}

// ensureObject writes an empty object where there is no value.
func (p path) ensureObject(cluster *clusterv1.Cluster) {
	if root := p.root(cluster); !p.isSet(cluster) && unstructured.SetNestedStringMap(root, nil, p...) == nil {
		p.store(cluster, root)
	}
}

// restore gives the Cluster the value that an earlier version of it had.
func (p path) restore(cluster, old *clusterv1.Cluster) {
	root := p.root(cluster)
	if value, found, _ := unstructured.NestedFieldNoCopy(p.root(old), p...); found && unstructured.SetNestedField(root, value, p...) == nil {
		p.store(cluster, root)
	}
}

func (p path) store(cluster *clusterv1.Cluster, root map[string]any) {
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
