package objectmeta

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// IsClusterctlPause reports whether the entry says that clusterctl set spec.paused.
// Nothing else tells a move from an operator pausing one Cluster.
func IsClusterctlPause(entry metav1.ManagedFieldsEntry) bool {
	if entry.Manager != ClusterctlManager || entry.FieldsV1 == nil {
		return false
	}
	var fields struct {
		Spec struct {
			Paused *struct{} `json:"f:paused"`
		} `json:"f:spec"`
	}
	return json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.Paused != nil
}

// OwnsClusterctlLabel reports whether the entry's manager set a label that makes clusterctl list or move the object.
func OwnsClusterctlLabel(entry metav1.ManagedFieldsEntry) bool {
	return Owns(entry, clusterctlv1.ClusterctlLabel) || Owns(entry, clusterctlv1.ClusterctlMoveLabel) || Owns(entry, clusterctlv1.ClusterctlMoveHierarchyLabel)
}

// LabelledAt returns the last time that obj may have got such a label, or zero.
func LabelledAt(obj metav1.Object) time.Time {
	return LastWrite(obj, OwnsClusterctlLabel)
}

// LastWrite returns the time of the latest of the managed fields' entries that match, or zero.
func LastWrite(obj metav1.Object, match func(metav1.ManagedFieldsEntry) bool) (last time.Time) {
	for _, entry := range obj.GetManagedFields() {
		if entry.Time != nil && match(entry) {
			last = Later(last, entry.Time.UTC())
		}
	}
	return last
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// OwnersOf returns the entries of the managers that set a label or an annotation.
func OwnersOf(obj metav1.Object, key string) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(obj.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool { return !Owns(entry, key) })
}

// SetAt returns the last time that a label or an annotation may have been set, or zero.
func SetAt(obj metav1.Object, key string) time.Time {
	return LastWrite(obj, func(entry metav1.ManagedFieldsEntry) bool { return Owns(entry, key) })
}

// Owns reports whether the entry's manager set a label or an annotation.
func Owns(entry metav1.ManagedFieldsEntry, key string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+key+`"`))
}

// IsOurs reports whether the entry is the manager's, for the object itself.
func IsOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == ippoolv1.FieldManager && entry.Subresource == ""
}

// IsApply reports whether the entry is that of a manifest that was applied on the server side.
func IsApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// MayConflict reports whether the manager owns a part of the spec of an object that is applied on the server side.
func MayConflict(obj metav1.Object) bool {
	entries := obj.GetManagedFields()
	return slices.ContainsFunc(entries, IsApply) && slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return IsOurs(e) && Owns(e, "spec") })
}
