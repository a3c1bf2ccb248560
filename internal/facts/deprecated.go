package facts

import (
	"time"
)

// Recall has no meaning. It is part of the released API of package plan.
type Recall struct{}

// IsPausing reports whether PausingSince is within ten seconds of now.
//
// Deprecated: No plan depends on it.
func (c Cluster) IsPausing(now time.Time) bool {
	return !c.PausingSince.IsZero() && now.Sub(c.PausingSince).Abs() < 10*time.Second
}
