package stored

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// HasAnnotation reports whether obj has the annotation, with any value.
func HasAnnotation(obj metav1.Object, key string) bool {
	_, ok := obj.GetAnnotations()[key]
	return ok
}

// IsPaused reports whether obj has Cluster API's paused annotation.
func IsPaused(obj metav1.Object) bool {
	return HasAnnotation(obj, clusterv1.PausedAnnotation)
}

// PausedByUs reports whether the manager set that annotation. A claim that it has paused is fenced.
func PausedByUs(obj metav1.Object) bool {
	return obj.GetAnnotations()[clusterv1.PausedAnnotation] == ippoolv1.ManagedValue
}

// PausedForMove reports whether kubectl ippool move set that annotation.
func PausedForMove(obj metav1.Object) bool {
	return obj.GetAnnotations()[clusterv1.PausedAnnotation] == ippoolv1.MovePause
}

// ScaledDownAt returns the time in a pool's scaled-down label, or zero.
func ScaledDownAt(pool metav1.Object) time.Time {
	millis, err := strconv.ParseInt(pool.GetLabels()[ippoolv1.ScaledDownLabel], 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// BlocksMove reports whether clusterctl would wait for obj.
func BlocksMove(obj metav1.Object) bool {
	return HasAnnotation(obj, clusterctlv1.BlockMoveAnnotation)
}

// HasMoveLabel reports whether obj has a label that makes clusterctl move it.
func HasMoveLabel(obj metav1.Object) bool {
	_, moves := obj.GetLabels()[clusterctlv1.ClusterctlMoveLabel]
	_, movesHierarchy := obj.GetLabels()[clusterctlv1.ClusterctlMoveHierarchyLabel]
	return moves || movesHierarchy
}

// AnnotatedForMove reports whether obj has the annotation that clusterctl sets before it deletes an object.
func AnnotatedForMove(obj metav1.Object) bool {
	return HasAnnotation(obj, clusterctlv1.DeleteForMoveAnnotation)
}

// IsDeleting reports whether anybody is deleting obj.
func IsDeleting(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil
}

// DeletedForMove reports whether clusterctl, and nobody else, is deleting obj.
func DeletedForMove(obj metav1.Object) bool {
	return IsDeleting(obj) && AnnotatedForMove(obj)
}

// DeletedForGood reports whether somebody other than clusterctl is deleting obj.
func DeletedForGood(obj metav1.Object) bool {
	return IsDeleting(obj) && !AnnotatedForMove(obj)
}

// ExcludingOf returns the IPs that a stamped pool is to exclude once they are released.
func ExcludingOf(pool metav1.Object) iprange.Set {
	ips, _ := iprange.ParseList(pool.GetAnnotations()[ippoolv1.ExcludingAnnotation])
	return ips
}

// MovedFrom returns the namespace for whose departure a reservation or an IPAddress keeps IPs taken, or nothing.
func MovedFrom(obj metav1.Object) string {
	return obj.GetLabels()[ippoolv1.MovedFromLabel]
}
