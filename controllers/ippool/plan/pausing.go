package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

const (
	// pausingLifetime is how long a Cluster's pausing annotation stands in for a pause that may never be stored.
	// Another replica's clock wrote it, so it counts for as long before its time as after.
	pausingLifetime = 10 * time.Second
	// pausingHold is how long it keeps a hold from ending. A clusterctl that is started again while block-move is gone
	// waits for nothing, so the pool stays paused until that run has had the time to get from its listing to its pause.
	pausingHold = 30 * time.Second
)

// PausingSince returns the time in a Cluster's pausing annotation, or zero if it has none that can be read.
func PausingSince(cluster metav1.Object) time.Time {
	value, ok := cluster.GetAnnotations()[ippoolv1.PausingAnnotation]
	if !ok {
		return time.Time{}
	}
	since, _ := time.Parse(time.RFC3339, value)
	return since.UTC()
}

// IsPausing reports whether clusterctl's pause of the Cluster is on its way through admission.
func (c Cluster) IsPausing(now time.Time) bool {
	return !c.PausingSince.IsZero() && now.Sub(c.PausingSince).Abs() < pausingLifetime
}

// notePausing sorts a Cluster by the age of its pausing annotation.
func (s *space) notePausing(c Cluster, now time.Time) {
	switch {
	case c.PausingSince.IsZero():
	case c.IsPausing(now):
		s.pausing = true
		fallthrough
	case now.After(c.PausingSince) && now.Sub(c.PausingSince) < pausingHold:
		s.awaited = append(s.awaited, c)
	}
}

// MarkPausing puts the pausing annotation on a Cluster, or takes it off if since is zero.
func MarkPausing(cluster metav1.Object, since time.Time) Edit {
	e := edit(cluster)
	if since.IsZero() {
		e.annotations.remove(ippoolv1.PausingAnnotation)
	} else {
		e.annotations.put(ippoolv1.PausingAnnotation, since.UTC().Format(time.RFC3339Nano))
	}
	return e.done()
}

// awaitPausing asks to decide again when a pausing annotation runs out, since no event tells of that.
func (d *decision) awaitPausing() {
	for _, s := range d.spaces {
		for _, cluster := range s.awaited {
			d.reached(cluster.PausingSince.Add(pausingLifetime))
			d.reached(cluster.PausingSince.Add(pausingHold))
		}
	}
}
