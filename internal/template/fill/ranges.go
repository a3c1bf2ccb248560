package fill

import (
	"slices"
	"strconv"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// OfSlice returns the values of a slice. It lacks those that would say more or less than the slice has.
func OfSlice(slice provider.Layout) Values {
	values := Values{}
	for _, r := range slice.Addresses {
		values[ippoolv1.OutputRanges] = append(values[ippoolv1.OutputRanges], r.String())
	}
	if len(slice.Addresses) == 1 {
		r := slice.Addresses[0]
		values[ippoolv1.OutputFirst], values[ippoolv1.OutputLast] = []string{r.From().String()}, []string{r.To().String()}
		if block, isBlock := r.Prefix(); isBlock {
			values[ippoolv1.OutputCIDR] = []string{block.String()}
		}
	}
	if slice.Gateway.IsValid() {
		values[ippoolv1.OutputGateway] = []string{slice.Gateway.String()}
	}
	if slice.Prefix > 0 {
		values[ippoolv1.OutputPrefix] = []string{strconv.Itoa(slice.Prefix)}
	}
	return values
}

// CanTake reports whether there is a value for each variable that gets addresses.
func (t Target) CanTake(values Values) bool {
	return !slices.ContainsFunc(t.Fields, func(f Field) bool { return f.takesAddresses() && len(values[f.Value]) == 0 })
}

// OwnRanges returns the addresses in a Cluster's variables. Where an output is an item of a list, the list's other items
// count too, unless one of the other templates fills them. The error is a *message.Problem.
func (t Target) OwnRanges(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, others []Target) (iprange.Set, error) {
	own := Values{}
	var variables []string
	for _, f := range t.Fields {
		for i, p := range f.Path.InEachItem(cluster) {
			if !f.takesAddresses() || i > 0 && slices.ContainsFunc(others, func(other Target) bool { return other.fills(p) }) {
				continue
			}
			if texts := (Field{Path: p, Value: f.Value}).Own(cluster, class); len(texts) > 0 {
				own[f.Value], variables = append(own[f.Value], texts...), append(variables, p.String())
			}
		}
	}
	entries, firsts, lasts := slices.Concat(own[ippoolv1.OutputRanges], own[ippoolv1.OutputCIDR]), own[ippoolv1.OutputFirst], own[ippoolv1.OutputLast]
	if len(firsts) != len(lasts) {
		return nil, message.Problemf(ippoolv1.InvalidVariableReason, "The Cluster has only one end of a range in %s. Give both ends, or neither.", message.List(variables))
	}
	for i := range firsts {
		entries = append(entries, firsts[i]+"-"+lasts[i])
	}
	ranges, err := iprange.ParseList(strings.Join(entries, ","))
	if err != nil {
		return nil, message.Problemf(ippoolv1.InvalidVariableReason, "The Cluster's range in %s cannot be read: %v.", message.List(variables), err)
	}
	return ranges, nil
}

// CheckGateway returns a *message.Problem if a Cluster that is given a slice has a gateway of its own outside the slice's subnet.
func (t Target) CheckGateway(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, slice provider.Layout) error {
	for _, f := range t.Fields {
		own := f.Own(cluster, class)
		if f.Value != ippoolv1.OutputGateway || len(own) == 0 {
			continue
		}
		if gateway, err := iprange.ParseIP(own[0]); err != nil || slice.Addresses.Contains(gateway) ||
			!gateway.IsLinkLocalUnicast() && !iprange.Of(iprange.Block(gateway, slice.Prefix)).Covers(slice.Addresses) {
			return message.Problemf(ippoolv1.InvalidVariableReason, "The variable %s is %.64q, which is no gateway for the Cluster's slice, %s. Leave it out, or give the Cluster a range of its own too.",
				f.Path, own[0], message.List(slice.Addresses.Strings()))
		}
	}
	return nil
}

// CheckPrefix returns a *message.Problem if a held Cluster would be built with the placeholder for a prefix, since its own range lies in no subnet of the template.
func (t Target) CheckPrefix(cluster *clusterv1.Cluster, slice provider.Layout) error {
	for _, f := range t.Fields {
		isIt := func(texts []string) bool { return slices.Equal(texts, f.Path.Texts(cluster)) }
		if f.Value == ippoolv1.OutputPrefix && slice.Prefix == 0 && stored.IsHeld(cluster) && slices.ContainsFunc(f.placeholders(), isIt) {
			return message.Problemf(ippoolv1.InvalidVariableReason, "The Cluster's range lies in no subnet of the template. Set the variable %s to the prefix of its subnet.", f.Path)
		}
	}
	return nil
}
