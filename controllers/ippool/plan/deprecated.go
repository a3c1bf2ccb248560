package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

const pausingAnnotation = ippoolv1.PausingAnnotation //nolint:staticcheck // These functions are deprecated with it.

// PausingSince returns the time in a Cluster's pausing annotation, or zero if it has none that can be read.
//
// Deprecated: No plan depends on that annotation.
func PausingSince(cluster metav1.Object) time.Time {
	since, _ := time.Parse(time.RFC3339, cluster.GetAnnotations()[pausingAnnotation])
	return since.UTC()
}

// IsPausing reports whether PausingSince is within ten seconds of now.
//
// Deprecated: No plan depends on it.
func (c Cluster) IsPausing(now time.Time) bool {
	return !c.PausingSince.IsZero() && now.Sub(c.PausingSince).Abs() < 10*time.Second
}

// MarkPausing puts the pausing annotation on a Cluster, or takes it off if since is zero.
//
// Deprecated: No plan depends on that annotation.
func MarkPausing(cluster metav1.Object, since time.Time) Edit {
	e := edit(cluster)
	if since.IsZero() {
		e.annotations.remove(pausingAnnotation)
	} else {
		e.annotations.put(pausingAnnotation, since.UTC().Format(time.RFC3339Nano))
	}
	return e.done()
}
