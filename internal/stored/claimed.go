package stored

import (
	"encoding/json"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Claimed is what a Cluster has been given from one template.
type Claimed struct {
	// IPs are those of the Cluster's addresses that a claim has.
	IPs []netip.Addr `json:"ips,omitempty"`
	// Variable, Outputs and Endpoint say where the addresses are, for admission to keep them there.
	Variable string   `json:"variable,omitempty"`
	Outputs  []string `json:"outputs,omitempty"`
	Endpoint bool     `json:"endpoint,omitempty"`
	// Given is true if the Cluster came with its addresses.
	Given bool `json:"given,omitempty"`
}

// Variables returns all that have been filled.
func (c Claimed) Variables() []string {
	if c.Variable == "" {
		return c.Outputs
	}
	return []string{c.Variable}
}

// IsHeld reports whether a Cluster waits for its addresses, and may have placeholders in their stead.
func IsHeld(cluster metav1.Object) bool {
	return HasAnnotation(cluster, ippoolv1.HeldAnnotation)
}

// IsServed reports whether a Cluster has been given its addresses from a template.
func IsServed(cluster metav1.Object, template string) bool {
	_, served := ClaimedBy(cluster)[template]
	return served
}

// RangesOf returns those that a Cluster has from an IPPoolTemplate with outputs.
func RangesOf(cluster metav1.Object, template string) iprange.Set {
	ranges, _ := iprange.ParseList(cluster.GetAnnotations()[ippoolv1.RangesAnnotation(template)])
	return ranges
}

// claimedV1 is the claimed annotation. It names its Cluster, so that a clone ignores it and a copy does not.
type claimedV1 struct {
	Version   int                `json:"v"`
	Cluster   string             `json:"cluster"`
	Templates map[string]Claimed `json:"templates"`
}

// ClaimedBy returns a Cluster's record by template. It is empty, and not nil, if the Cluster has none that can be read.
func ClaimedBy(cluster metav1.Object) map[string]Claimed {
	var record claimedV1
	text := cluster.GetAnnotations()[ippoolv1.ClaimedAnnotation]
	if text == "" || json.Unmarshal([]byte(text), &record) != nil || record.Cluster != cluster.GetName() || record.Templates == nil {
		return map[string]Claimed{}
	}
	return record.Templates
}

// EncodeClaimed returns the value of a Cluster's claimed annotation.
func EncodeClaimed(cluster string, templates map[string]Claimed) string {
	data, _ := json.Marshal(claimedV1{Version: 1, Cluster: cluster, Templates: templates}) //nolint:errchkjson // An IP always marshals.
	return string(data)
}
