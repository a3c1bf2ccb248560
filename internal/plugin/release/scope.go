package release

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Scope is what an operator has asked to release.
type Scope struct {
	// Namespace is empty for all of them.
	Namespace string
	// Force releases the pools that a move holds too.
	Force bool
	// Installed is true if the manager is.
	Installed bool
}

// MustKeep says why a pool keeps its marks, or returns nothing.
func (s Scope) MustKeep(catalog *provider.Catalog, sighting observe.Sighting) string {
	pool := sighting.Facts
	reserved, _ := Exclusions(pool)
	switch held := heldByMove(pool); {
	case !catalog.Accepts(pool.Ref.GroupKind()) &&
		slices.ContainsFunc(pool.IPPools, func(p facts.IPPool) bool { return metav1.HasAnnotation(p.ObjectMeta, ippoolv1.LedgerAnnotation) }):
		return "it is in another API group. Add --pool-groups=" + pool.Ref.Group + "."
	case held && s.IsShared(pool):
		return "a move holds it, and another namespace wraps it too. Finish that move first. kubectl ippool resume says what it waits for."
	case held && !s.Force:
		return "a move holds it, and another management cluster may allocate from its range. If none does, and nothing uses the IPs that are missing here, add --force."
	case len(reserved) > 0 && sighting.Concrete.ExclusionsField == "" && !s.IsShared(pool) && !s.Force:
		return "only IPReservations keep it from handing out " + message.List(reserved.Strings()) + ". Take those out of its ranges, or add --force."
	}
	for _, p := range pool.IPPools {
		upToDate := meta.FindStatusCondition(p.Status.Conditions, ippoolv1.UpToDateCondition)
		if template := p.Labels[ippoolv1.TemplateLabel]; s.Installed && template != "" && (upToDate == nil || upToDate.Reason != ippoolv1.TemplateNotFoundReason) {
			return "the manager would stamp its IPPool again. Take " + template + " out of its ClusterClass's annotation, or uninstall first."
		}
	}
	return ""
}

// Covers reports whether the object is in the namespace.
func (s Scope) Covers(obj metav1.Object) bool {
	return s.Namespace == "" || obj.GetNamespace() == s.Namespace
}

// IsShared reports whether another namespace wraps the pool too.
func (s Scope) IsShared(pool facts.Facts) bool {
	return slices.ContainsFunc(pool.IPPools, func(p facts.IPPool) bool { return !s.Covers(p) })
}
