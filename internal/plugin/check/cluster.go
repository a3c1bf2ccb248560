package check

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// clusterHeldReason is that of a finding about a Cluster that waits for its addresses.
const clusterHeldReason = "ClusterHeld"

// ofCluster predicts what a move would do to the addresses that a Cluster has from IPAddressClaimTemplates.
func ofCluster(cluster *clusterv1.Cluster) []Finding {
	ready := ptr.Deref(meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition), metav1.Condition{})
	switch {
	case stored.IsHeld(cluster):
		return []Finding{unsafe(clusterHeldReason, "The Cluster is paused until it has its addresses, and clusterctl moves no namespace with a paused Cluster. %s",
			cmp.Or(ready.Message, "Check that the IPPool manager is running."))}
	case ready.Reason == ippoolv1.ClaimMissingReason, ready.Reason == ippoolv1.AddressChangedReason, ready.Reason == ippoolv1.RangeTakenReason:
		return []Finding{unsafe(ready.Reason, "%s", ready.Message)}
	}
	return nil
}

// ofSlice predicts whether a Cluster's range would be live twice on the target.
func ofSlice(slice *provider.Pool, target *Side) []Finding {
	if target == nil {
		return nil
	} else if !target.Has(slice.GroupKind) {
		return []Finding{unsafe(missingCRDReason, "The target has no CRD for %s. Install or upgrade IPPool there first.", slice.GroupKind)}
	}
	if rival := target.Inventory.Rival(slice, target.Spans(), func(*provider.Pool) bool { return false }); rival != "" {
		return []Finding{unsafe(ippoolv1.RangeTakenReason, "On the target, %s. Give one of the two other addresses. If they are on different networks, "+
			"give them different values of the label %s.", rival, ippoolv1.NetworkLabel)}
	}
	return nil
}

// ofClaimTemplates returns a verdict for each Cluster, slice and template that a move has trouble with.
func ofClaimTemplates(source Side, target *Side, within string) (verdicts []Verdict) {
	var outdated []Finding
	kind := ippoolv1.GroupVersion.WithKind(ippoolv1.IPAddressClaimTemplateKind).GroupKind()
	if target != nil && !target.Has(kind) {
		outdated = []Finding{unsafe(missingCRDReason, "The target has no CRD for %s. Install or upgrade IPPool there first.", kind)}
	}
	add := func(kind string, obj metav1.Object, findings []Finding) {
		if len(findings) > 0 && covers(within, obj.GetNamespace()) {
			verdicts = append(verdicts, NewVerdict(obj.GetNamespace(), kind, obj.GetName(), findings...))
		}
	}
	for i := range source.ClaimTemplates {
		add(kind.Kind, &source.ClaimTemplates[i], outdated)
	}
	for _, slice := range source.Inventory.Slices() {
		add(ippoolv1.IPSliceKind, slice, ofSlice(slice, target))
	}
	for i := range source.Clusters {
		add(clusterv1.ClusterKind, &source.Clusters[i], append(ofCluster(&source.Clusters[i]), outdated...))
	}
	return verdicts
}
