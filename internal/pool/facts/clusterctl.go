package facts

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// Owners is what an object's owner references mean for a move.
type Owners struct {
	Fate Movability
	// Culprit is the kind and name of the owner that stays behind or cannot be read.
	Culprit string
	// LabelledAt is the last time that an owner may have got a move label that it depends on, or zero.
	LabelledAt time.Time
}

// Movability is what clusterctl does with an object because of its owners.
type Movability int

// From best to worst.
const (
	// NeedsLabel means that no owner is in the way and none carries the object: it moves if it has a move label.
	NeedsLabel Movability = iota
	// Carried means that the object moves with its owners.
	Carried
	// Unknown means that an owner could not be read.
	Unknown
	// StaysBehind means that an owner does not move, and so the object does not.
	StaysBehind
)

// alwaysMoved are the kinds that clusterctl moves with all that they own, whatever their labels.
var alwaysMoved = []schema.GroupKind{
	{Group: clusterv1.GroupVersion.Group, Kind: clusterv1.ClusterKind},
	{Group: clusterv1.GroupVersion.Group, Kind: clusterv1.ClusterClassKind},
	{Group: "addons.cluster.x-k8s.io", Kind: "ClusterResourceSet"},
}

// Through is the one rule of what clusterctl moves. Given the worst that an object's owners mean for it, it returns
// what the object means for its own dependents. The object itself moves if that is NeedsLabel or Carried.
func (above Movability) Through(kind provider.Kind, labels map[string]string) Movability {
	_, moves := labels[clusterctlv1.ClusterctlMoveLabel]
	_, movesHierarchy := labels[clusterctlv1.ClusterctlMoveHierarchyLabel]
	switch {
	case above != NeedsLabel:
		return above
	case kind.MovesHierarchy, movesHierarchy, slices.Contains(alwaysMoved, kind.GroupKind):
		return Carried
	case kind.Moves, moves:
		return NeedsLabel
	default:
		return StaysBehind
	}
}
