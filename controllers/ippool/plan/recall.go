package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Recall is what one plan hands to the next: since when the pool has been seen paused, with the marker that it has.
// To lose it, as a crash does, only makes a departure wait for another second.
type Recall struct {
	pool   types.UID
	marker string
	since  time.Time
}

func (v *view) recall() Recall {
	if v.Pool == nil || !isPaused(v.Pool) {
		return Recall{}
	}
	now := Recall{pool: v.Pool.UID, marker: v.Pool.Annotations[ippoolv1.MarkerAnnotation], since: v.Now}
	if v.Recall != nil && v.Recall.pool == now.pool && v.Recall.marker == now.marker && !v.Recall.since.IsZero() {
		now.since = v.Recall.since
	}
	return now
}

// pauseSeen returns when the hold and its pause were first read back from the pool, if they have been.
func (v *view) pauseSeen(h *hold) (time.Time, bool) {
	if h.Seen != 0 {
		return time.UnixMilli(h.Seen), true
	}
	stored, since := v.marker.holdOf(h.Namespace), v.recall().since
	return since, stored != nil && !stored.Ending && !since.IsZero()
}
