// Package requeue combines the waits after which a reconciler runs again.
package requeue

import (
	"time"
)

// Sooner returns the shorter of two waits, of which zero stands for never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
