package preflight

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// ClusterHeldReason is that of a finding about a Cluster that waits for its addresses.
const ClusterHeldReason = "ClusterHeld"

// CheckCluster predicts what a move would do to the addresses that a Cluster has from IPAddressClaimTemplates.
func CheckCluster(cluster *clusterv1.Cluster) []Finding {
	ready := ptr.Deref(meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition), metav1.Condition{})
	switch {
	case claimtemplate.IsHeld(cluster):
		return []Finding{unsafe(ClusterHeldReason, "The Cluster is paused until it has its addresses, and clusterctl moves no namespace with a paused Cluster. %s",
			cmp.Or(ready.Message, "Check that the IPPool manager is running."))}
	case ready.Reason == ippoolv1.ClaimMissingReason, ready.Reason == ippoolv1.AddressChangedReason:
		return []Finding{unsafe(ready.Reason, "%s", ready.Message)}
	}
	return nil
}

// KeptFields returns the fields of a Cluster that its manifest may lack, because admission puts them back.
func KeptFields(cluster *clusterv1.Cluster) (fields []string) {
	for _, entry := range stored.ClaimedBy(cluster) {
		if entry.Variable != "" {
			fields = append(fields, "variable "+entry.Variable)
		}
		if entry.Endpoint {
			fields = append(fields, "spec.controlPlaneEndpoint")
		}
	}
	slices.Sort(fields)
	return fields
}
