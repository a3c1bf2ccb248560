package facts

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// IsOurs reports whether the manager is to look after the pool. It needs only the pool and its IPPools.
//
// A scope limits which pools a manager takes on. One that already has marks may be fenced or blocked,
// so the manager looks after it as well, until the marker names another manager's scope.
func (f Facts) IsOurs() bool {
	switch {
	case f.Scope == stored.Scope{}:
		return f.Pool != nil || len(f.IPPools) > 0
	case f.IsIn(f.Scope):
		return true
	case f.Pool != nil && stored.HasAnnotation(f.Pool, ippoolv1.MarkerAnnotation):
		m, _ := stored.ReadMarker(f.Ref.String(), f.Pool)
		return m.Scope == stored.Scope{} || m.Scope == f.Scope
	case f.Pool != nil && len(f.IPPools) == 0:
		return metav1.HasLabel(f.Pool.ObjectMeta, ippoolv1.ScaledDownLabel)
	default:
		return slices.ContainsFunc(f.IPPools, func(p IPPool) bool { return slices.Contains(p.Finalizers, ippoolv1.Finalizer) })
	}
}

// ScaleDownPause is how long a pool stays paused after a scale-down that the manager outlives. By then it was another provider's.
const ScaleDownPause = 2 * time.Minute

// ExpectsStop reports whether the pool's label says that this manager may be about to be stopped.
func (f Facts) ExpectsStop() bool {
	if f.Pool == nil {
		return false
	}
	at := stored.ScaledDownAt(f.Pool)
	return at.After(f.Started) && f.Now.Sub(at).Abs() < ScaleDownPause
}

// IsScaledDown reports whether the pool is to stay paused for a scale-down.
func (f Facts) IsScaledDown() bool {
	return f.ExpectsStop() || f.GuardIsAway
}

// IsIn reports whether the scope covers one of the pool's IPPools.
func (f Facts) IsIn(scope stored.Scope) bool {
	return slices.ContainsFunc(f.IPPools, func(p IPPool) bool { return scope.Covers(p) })
}
