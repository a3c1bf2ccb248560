package stored

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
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
