package topology

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// A variable is JSON of any shape.

func decode(json *apiextensionsv1.JSON) (value any) {
	if json == nil || utiljson.Unmarshal(json.Raw, &value) != nil {
		return nil
	}
	return value
}

// root returns the path's variable inside an object, under its name.
func (p Path) root(variables []clusterv1.ClusterVariable) map[string]any {
	root := map[string]any{}
	for i, v := range variables {
		if len(p) > 0 && v.Name == p[0] {
			root[v.Name] = decode(&variables[i].Value)
		}
	}
	return root
}

// Value returns what the Cluster has there, or nil.
func (p Path) Value(cluster *clusterv1.Cluster) any {
	return p.in(p.root(cluster.Spec.Topology.Variables))
}

// Texts returns the value if that is a text or a whole number, or a list of them. It leaves out the empty ones.
func (p Path) Texts(cluster *clusterv1.Cluster) []string {
	return textsOf(p.Value(cluster))
}

func textsOf(value any) (texts []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			texts = append(texts, textsOf(item)...)
		}
	case int64:
		texts = append(texts, strconv.FormatInt(value, 10))
	case string:
		if strings.TrimSpace(value) != "" {
			texts = append(texts, value)
		}
	}
	return texts
}

// AllTexts returns the texts and whole numbers of a variable, however deep they lie.
func AllTexts(v clusterv1.ClusterVariable) (texts []string) {
	for left := []any{decode(&v.Value)}; len(left) > 0; left = left[1:] {
		switch value := left[0].(type) {
		case map[string]any:
			left = slices.AppendSeq(left, maps.Values(value))
		case []any:
			left = append(left, value...)
		default:
			texts = append(texts, textsOf(value)...)
		}
	}
	return texts
}

// JSON returns the value, whatever its type.
func (p Path) JSON(cluster *clusterv1.Cluster) string {
	raw, _ := utiljson.Marshal(p.Value(cluster))
	return string(raw)
}

// IsSet reports whether the Cluster has a value there.
func (p Path) IsSet(cluster *clusterv1.Cluster) bool {
	return p.Value(cluster) != nil
}

// Set writes a value. It leaves a variable alone that is of the wrong type, for Cluster API to refuse.
func (p Path) Set(cluster *clusterv1.Cluster, value any) {
	variables := &cluster.Spec.Topology.Variables
	root, fits := p.put(p.root(*variables), value)
	raw, err := utiljson.Marshal(p[:1].in(root))
	if !fits || err != nil || value == nil {
		return
	}
	i := slices.IndexFunc(*variables, func(v clusterv1.ClusterVariable) bool { return v.Name == p[0] })
	if i < 0 {
		i, *variables = len(*variables), append(*variables, clusterv1.ClusterVariable{Name: p[0]})
	}
	(*variables)[i].Value.Raw = raw
}

// InEachItem returns the path, and the same path through each other item that its last list has in the Cluster.
func (p Path) InEachItem(cluster *clusterv1.Cluster) []Path {
	all := []Path{p}
	for at, step := range slices.Backward(p) {
		if own, isIndex := indexOf(step); isIndex {
			list, _ := p[:at].Value(cluster).([]any)
			for i := range list {
				if i != own {
					all = append(all, slices.Concat(p[:at].Child(Item(i)), p[at+1:]))
				}
			}
			break
		}
	}
	return all
}

// OverriddenBy names the first part of the Cluster that has another value there than the Cluster, or returns nothing.
func (p Path) OverriddenBy(cluster *clusterv1.Cluster) string {
	topology := &cluster.Spec.Topology
	differs := func(overrides []clusterv1.ClusterVariable) bool {
		texts := textsOf(p.in(p.root(overrides)))
		return len(texts) > 0 && !slices.Equal(texts, p.Texts(cluster))
	}
	for _, deployment := range topology.Workers.MachineDeployments {
		if differs(deployment.Variables.Overrides) {
			return "MachineDeployment " + deployment.Name
		}
	}
	for _, pool := range topology.Workers.MachinePools {
		if differs(pool.Variables.Overrides) {
			return "MachinePool " + pool.Name
		}
	}
	if differs(topology.ControlPlane.Variables.Overrides) {
		return "The control plane"
	}
	return ""
}
