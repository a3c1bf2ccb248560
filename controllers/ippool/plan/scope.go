package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Scope is a manager's --namespace and --watch-filter. The zero value covers everything.
type Scope struct {
	Namespace   string `json:"namespace,omitempty"`
	WatchFilter string `json:"watchFilter,omitempty"`
}

// Covers reports whether the object is in the scope.
func (s Scope) Covers(obj metav1.Object) bool {
	return (s.Namespace == "" || s.Namespace == obj.GetNamespace()) &&
		(s.WatchFilter == "" || s.WatchFilter == obj.GetLabels()[clusterv1.WatchLabel])
}

func (s Scope) coversAny(ippools []IPPool) bool {
	return slices.ContainsFunc(ippools, func(p IPPool) bool { return s.Covers(p) })
}

// IsOurs reports whether the manager is to look after the pool. It needs only the pool and its IPPools.
//
// A scope limits which pools a manager takes on. One that already has marks may be fenced or blocked,
// so the manager looks after it as well, until the marker names another manager's scope.
func (f Facts) IsOurs() bool {
	switch {
	case f.Scope == Scope{}:
		return f.Pool != nil || len(f.IPPools) > 0
	case f.Scope.coversAny(f.IPPools):
		return true
	case f.Pool != nil && annotated(f.Pool, ippoolv1.MarkerAnnotation):
		m, _ := readMarker(f.Ref, f.Pool)
		return m.Scope == Scope{} || m.Scope == f.Scope
	default:
		return slices.ContainsFunc(f.IPPools, func(p IPPool) bool { return slices.Contains(p.Finalizers, ippoolv1.Finalizer) })
	}
}

// takeOn records the manager's scope, unless the pool is outside it, or inside another that is recorded.
func (d *decision) takeOn() {
	if d.Scope.coversAny(d.IPPools) && (d.next.Scope == Scope{} || !d.next.Scope.coversAny(d.IPPools)) {
		d.next.Scope = d.Scope
	}
}
