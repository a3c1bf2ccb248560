package stored

import (
	"encoding/json"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Claimed is what a Cluster has been given from one IPAddressClaimTemplate.
type Claimed struct {
	// IPs are those of the Cluster's addresses that a claim has.
	IPs []netip.Addr `json:"ips,omitempty"`
	// Variable and Endpoint say where the addresses are, for admission to keep them there.
	Variable string `json:"variable,omitempty"`
	Endpoint bool   `json:"endpoint,omitempty"`
	// Given is true if the Cluster came with its addresses.
	Given bool `json:"given,omitempty"`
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
