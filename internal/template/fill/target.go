// Package fill writes a template's addresses into a Cluster, for both kinds of template. It has no client and no clock.
//
// A new Cluster is held (hold.go) until it has its claims and slices. One write then fills in their addresses and ends the
// hold (fill.go), and admission keeps them there (keep.go).
package fill

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Target is where one template's addresses go in a Cluster.
type Target struct {
	Kind, Name string
	Fields     []Field
	Endpoint   *ippoolv1.ControlPlaneEndpoint
	// source is the same for two templates that give the same sort of thing from the same addresses.
	source string
}

// Field is one variable, or a part of one.
type Field struct {
	Path  topology.Path
	Value ippoolv1.OutputValue
	// Count is the number of IPs in a list of them.
	Count int
}

// The values of an IPAddressClaimTemplate.
const (
	oneIP   ippoolv1.OutputValue = "IP"
	manyIPs ippoolv1.OutputValue = "IPs"
)

// OfClaims returns the target of an IPAddressClaimTemplate. It has one field or none.
func OfClaims(t *ippoolv1.IPAddressClaimTemplate) Target {
	f := Field{Path: topology.ParsePath(t.Spec.Variable), Value: oneIP, Count: int(ptr.Deref(t.Spec.Count, 1))}
	if t.Spec.Count != nil {
		f.Value = manyIPs
	}
	target := Target{Kind: ippoolv1.IPAddressClaimTemplateKind, Name: t.Name, Endpoint: t.Spec.ControlPlaneEndpoint, source: fmt.Sprint(t.Spec.PoolRef, f.Value)}
	if f.Path != nil {
		target.Fields = []Field{f}
	}
	return target
}

// OfOutputs returns the target of an IPPoolTemplate.
func OfOutputs(t *ippoolv1.IPPoolTemplate) Target {
	carve := ptr.Deref(t.Spec.Carve, ippoolv1.Carve{})
	from := carve.From
	for _, subnet := range carve.Subnets {
		from = slices.Concat(from, subnet.From)
	}
	target := Target{Kind: ippoolv1.IPPoolTemplateKind, Name: t.Name, source: fmt.Sprint(from)}
	for _, output := range t.Spec.Outputs {
		target.Fields = append(target.Fields, Field{Path: topology.ParsePath(output.Variable), Value: output.Value})
	}
	return target
}

// Title returns the template's kind and name, for a message.
func (t Target) Title() string {
	return t.Kind + " " + t.Name
}

// Annotation returns the key under which a Cluster lists its addresses from the template.
func (t Target) Annotation() string {
	if t.Kind == ippoolv1.IPPoolTemplateKind {
		return ippoolv1.RangesAnnotation(t.Name)
	}
	return ippoolv1.AddressesAnnotation(t.Name)
}

// IsRuledOut reports whether the Cluster has chosen something that needs no address, where its class offers a choice. The class may be nil.
func (t Target) IsRuledOut(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) bool {
	return class != nil && slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Path.IsRuledOut(class, cluster) })
}

// Lacks reports whether the Cluster has no value of its own for a variable that gets addresses.
func (t Target) Lacks(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) bool {
	return slices.ContainsFunc(t.Fields, func(f Field) bool { return f.takesAddresses() && len(f.Own(cluster, class)) == 0 })
}

// CheckTogether reports two templates that would get in each other's way. The error is a *message.Problem.
func CheckTogether(targets []Target) error {
	for i, t := range targets {
		if err := t.CheckBeside(targets[i+1:]); err != nil {
			return err
		}
	}
	return nil
}

// CheckBeside does the same for one template, which may be among the others.
func (t Target) CheckBeside(others []Target) error {
	for _, other := range others {
		shared := ""
		if i := slices.IndexFunc(t.Fields, func(f Field) bool { return other.fills(f.Path) }); i >= 0 {
			shared = "the variable " + t.Fields[i].Path.String()
		}
		if t.Endpoint != nil && other.Endpoint != nil {
			shared = "spec.controlPlaneEndpoint"
		}
		switch isIdle := t.Kind == ippoolv1.IPPoolTemplateKind && len(t.Fields) == 0; {
		case isIdle, t.Title() == other.Title():
		case t.Name == other.Name:
			return message.Problemf(ippoolv1.InvalidTemplatesReason, "%s and %s have the same name. Rename one of them.", t.Title(), other.Title())
		case shared != "":
			return message.Problemf(ippoolv1.InvalidTemplatesReason, "%s and %s both set %s. Name only one of them.", t.Title(), other.Title(), shared)
		}
	}
	return nil
}

func (t Target) fills(p topology.Path) bool {
	return slices.ContainsFunc(t.Fields, func(f Field) bool { return slices.Equal(f.Path, p) })
}

// takesAddresses is false for what only describes a subnet.
func (f Field) takesAddresses() bool {
	return f.Value != ippoolv1.OutputGateway && f.Value != ippoolv1.OutputPrefix
}

// Own returns the Cluster's texts there, but for placeholders. A default of its class, which may be nil,
// is the Cluster's own only once something has been built with it.
func (f Field) Own(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) []string {
	texts := slices.DeleteFunc(f.Path.Texts(cluster), isPlaceholder)
	isIt := func(other []string) bool { return slices.Equal(other, texts) }
	if IsNew(cluster) && (f.hasDefault(cluster, class) || slices.ContainsFunc(f.placeholders(), isIt)) {
		return nil
	}
	return texts
}

func (f Field) hasDefault(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) bool {
	if class == nil {
		return false
	}
	d, _ := f.Path.Definition(class)
	return slices.ContainsFunc(d.Defaults, func(texts []string) bool { return slices.Equal(texts, f.Path.Texts(cluster)) })
}
