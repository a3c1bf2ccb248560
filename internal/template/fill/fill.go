package fill

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Values has the texts for each sort of field. A field without any is left alone.
type Values map[ippoolv1.OutputValue][]string

// OfIPs returns the values of an IPAddressClaimTemplate. They need not be IPs.
func OfIPs(texts []string) Values {
	return Values{oneIP: texts[:min(len(texts), 1)], manyIPs: texts}
}

// Grant is what a Cluster gets from one template.
type Grant struct {
	Target
	Values Values
	// Addresses are for the Cluster's annotation. Claimed are the IPs among them that a claim has.
	Addresses []string
	Claimed   []netip.Addr
	// Given is true if they are all the Cluster's own.
	Given bool
}

// Fill writes a grant into a Cluster. The class is nil if it has none.
func Fill(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, g Grant) {
	entry, served := stored.ClaimedBy(cluster)[g.Name]
	next := stored.Claimed{IPs: g.Claimed, Given: g.Given, Endpoint: entry.Endpoint}
	var filled []string
	for i := 0; i < len(g.Fields) && class != nil; i++ {
		f := g.Fields[i]
		texts, has, kept := g.Values[f.Value], f.Own(cluster, class), slices.Contains(entry.Variables(), f.Path.String())
		hasGrown := kept && !g.Given && f.takesAddresses() && strings.Join(has, ",") != strings.Join(texts, ",")
		switch {
		case len(texts) == 0:
		// A variable that is new to a live Cluster can roll its machines.
		case len(has) == 0 && (kept || IsNew(cluster)), hasGrown, slices.ContainsFunc(f.Path.Texts(cluster), isPlaceholder):
			f.set(cluster, class, texts)
		case served && !kept && len(has) > 0 && f.takesAddresses():
			next.Given = true
		}
		if len(texts) > 0 && len(f.Path.Texts(cluster)) > 0 || kept {
			filled = append(filled, f.Path.String())
		}
	}
	switch {
	case len(filled) == 0:
		next.Variable, next.Outputs = entry.Variable, entry.Outputs
	case g.Kind == ippoolv1.IPPoolTemplateKind:
		next.Outputs = filled
	default:
		next.Variable = filled[0]
	}
	if is, ip := &cluster.Spec.ControlPlaneEndpoint, g.Values[oneIP]; g.Endpoint != nil && len(ip) > 0 {
		is.Host, is.Port, next.Endpoint = cmp.Or(is.Host, strings.TrimSpace(ip[0])), cmp.Or(is.Port, g.Endpoint.Port), true
	}
	g.Record(cluster, next, g.Addresses)
}

// Record notes on the Cluster what it has from the template.
func (t Target) Record(cluster *clusterv1.Cluster, entry stored.Claimed, addresses []string) {
	all := stored.ClaimedBy(cluster)
	all[t.Name] = entry
	e := objectmeta.For(cluster)
	e.Annotations.Set(t.Annotation(), strings.Join(addresses, ","))
	e.Annotations.Set(ippoolv1.ClaimedAnnotation, stored.EncodeClaimed(cluster.Name, all))
	e.Done().ApplyTo(cluster)
}

// CheckUse returns a *message.Problem if a Cluster that has been filled is not built with its addresses.
func (g Grant) CheckUse(cluster *clusterv1.Cluster) error {
	var lacking []string
	for _, f := range g.Fields {
		if part := f.Path.OverriddenBy(cluster); part != "" {
			return message.Problemf(ippoolv1.AddressNotUsedReason, "%s overrides the variable %s, so nothing keeps those addresses for it. Take that out of its overrides.", part, f.Path)
		}
		if texts := g.Values[f.Value]; len(texts) > 0 && len(f.Path.Texts(cluster)) == 0 && cluster.Spec.Topology.IsDefined() && (f.takesAddresses() || !g.Given) {
			lacking = append(lacking, "set the variable "+f.Path.String()+" to "+strings.Join(texts, ", "))
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return message.Problemf(ippoolv1.AddressNotUsedReason, "The Cluster was built without its addresses, and is not given them, because that can roll its machines. "+
		"To use them, %s. To do without, add %s to its annotation %s.", strings.Join(lacking, ", and "), g.Name, ippoolv1.SkipAnnotation)
}
