// Package topology is the one reader and writer of a Cluster's variables, and of what its class says about them and about templates.
package topology

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Path is a topology variable's name, followed by those of its fields and by indexes such as [0].
type Path []string

// maxIndex keeps a path from making a long list.
const maxIndex = 31

var indexes = regexp.MustCompile(`\[\d+\]`)

// ParsePath reads a name such as network.gateway or ranges[0].start. It returns nil for an empty one.
func ParsePath(text string) Path {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	return strings.Split(indexes.ReplaceAllString(text, ".$0"), ".")
}

// Item returns the step to an item of a list.
func Item(i int) string {
	return "[" + strconv.Itoa(i) + "]"
}

func indexOf(step string) (int, bool) {
	i, err := strconv.Atoi(strings.Trim(step, "[]"))
	return i, err == nil && i >= 0 && step == Item(i)
}

// Check reports a name that cannot be that of one of a class's own variables.
func (p Path) Check(at *field.Path) field.ErrorList {
	isWrong := func(step string) bool {
		i, isIndex := indexOf(step)
		return isIndex && i > maxIndex || !isIndex && (step == "" || strings.ContainsAny(step, "{}$[],"))
	}
	switch {
	case len(p) > 0 && p[0] == "builtin":
		return field.ErrorList{field.Invalid(at, p.String(), "builtin variables are not available: name one of the ClusterClass's own")}
	case len(p) == 0, slices.ContainsFunc(p, isWrong):
		return field.ErrorList{field.Invalid(at, p.String(),
			"write the bare name of one of the ClusterClass's own variables, such as controlPlaneEndpoint.host or ranges[0].start, with no index above "+strconv.Itoa(maxIndex))}
	}
	return nil
}

func (p Path) String() string {
	return strings.ReplaceAll(strings.Join(p, "."), ".[", "[")
}

// Child returns the path one step further.
func (p Path) Child(step string) Path {
	return append(slices.Clone(p), step)
}

// in returns the part of a variable's JSON that the path leads to, or nil.
func (p Path) in(value any) any {
	for _, step := range p {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		value = object[step]
		if i, isIndex := indexOf(step); isIndex && i < len(list) {
			value = list[i]
		}
	}
	return value
}

// put returns the JSON with a part at the path. It returns false if something of another type is in the way.
func (p Path) put(value, part any) (_ any, ok bool) {
	if len(p) == 0 {
		return part, true
	}
	if i, isIndex := indexOf(p[0]); isIndex {
		list, isList := value.([]any)
		list = append(list, make([]any, max(i+1-len(list), 0))...)
		list[i], ok = p[1:].put(list[i], part)
		return list, ok && (isList || value == nil)
	}
	object, isObject := value.(map[string]any)
	if !isObject {
		object = map[string]any{}
	}
	object[p[0]], ok = p[1:].put(object[p[0]], part)
	return object, ok && (isObject || value == nil)
}
