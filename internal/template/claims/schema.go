package claims

import (
	"net/netip"
	"regexp"
	"slices"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// LookUp finds a template's variable in a class, and checks its type. The error is a *message.Problem.
func LookUp(t *Template, class *clusterv1.ClusterClass) (topology.Definition, error) {
	p := pathOf(t)
	if p == nil {
		return topology.Definition{Required: true}, nil
	}
	d, err := p.Definition(class)
	if err != nil || d.Schema == nil {
		return d, err
	}
	misfit := ""
	switch text, list := textOf(*d.Schema); {
	case text == nil:
		misfit = "is of type " + d.Schema.Type + ". Name a string, such as a field of an object, or with count a list of strings."
	case list && !isList(t):
		misfit = "is a list. Use a template with spec.count."
	case !list && isList(t):
		misfit = "is one string, and spec.count gives a list. Name a variable of type array."
	default:
		return d, nil
	}
	return d, message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s of ClusterClass %s %s", p, class.Name, misfit)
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

// Placeholders come from blocks that are reserved and lead to no host (RFC 1112 and RFC 6666).
var placeholders4, placeholders6 = netip.MustParsePrefix("240.0.0.0/25"), netip.MustParsePrefix("100::/121")

func isPlaceholder(text string) bool {
	ip, _ := netip.ParseAddr(text)
	return placeholders4.Contains(ip) || placeholders6.Contains(ip)
}

// placeholders returns that many different ones, of the IP family that the schema accepts.
func placeholders(schema *clusterv1.JSONSchemaProps, count int) []string {
	ip := placeholders4.Addr()
	if text, _ := textOf(ptr.Deref(schema, clusterv1.JSONSchemaProps{})); text != nil {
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

// valuesOf returns a variable's texts that are not placeholders.
func valuesOf(p topology.Path, cluster *clusterv1.Cluster) []string {
	return slices.DeleteFunc(p.Texts(cluster), isPlaceholder)
}
