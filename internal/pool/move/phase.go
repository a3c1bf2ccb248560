// Package move is the state machine of a move. It has no client and no clock.
//
// Each namespace that has to do with a pool is in one Phase. A step starts from the phase that is stored (state.go),
// takes the rows of the table that apply (transitions.go), and ends in a phase that wants certain marks (this file).
// Package writes makes up the difference. fence.go does in admission what a step would be too late for.
package move

import (
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Phase is where a namespace stands in a move of its pool.
type Phase string

// The phases. In all but Serving and Standby, the namespace has a hold in the marker.
const (
	Serving   Phase = "Serving"
	Standby   Phase = "Standby"
	Pausing   Phase = "Pausing"
	Blocked   Phase = "Blocked"
	Departing Phase = "Departing"
	Arriving  Phase = "Arriving"
	Complete  Phase = "Complete"
	Left      Phase = "Left"
	MovedAway Phase = "MovedAway"
	Ending    Phase = "Ending"
)

// Marks is what a phase wants on the objects.
type Marks struct {
	// Pause is the paused annotation on the concrete pool, which stays if any namespace wants it.
	Pause When
	// BlockMove is the annotation on the IPPool that clusterctl waits for before it copies anything.
	BlockMove When
	// Fence is the paused annotation that admission gave to the copies of claims. The manager only takes it off.
	Fence When
	// Why gives the reason for BlockMove.
	Why string
}

// When is the condition under which a phase wants a mark.
type When string

// The conditions.
const (
	Always When = "yes"
	Never  When = "no"
	// IfAsked is while the Cluster in spec.clusterName is paused, or an IPPool that replaces this one asks for a pause.
	IfAsked When = "if asked"
	// IfPaused keeps a pause that is there, and makes one if the namespace asks for any or for a new hold.
	IfPaused When = "stays"
	// UnlessEmpty leaves out a namespaced pool with no claim, address or Cluster. It has nothing to lose, and no Cluster
	// would tell us that clusterctl has come.
	UnlessEmpty When = "unless empty"
	// UntilBound is until the claim has its address.
	UntilBound When = "until bound"
)

var marks = map[Phase]Marks{
	Serving:   {Pause: IfAsked, BlockMove: UnlessEmpty, Fence: UntilBound, Why: "The pool allocates, so clusterctl must wait until it has stopped."},
	Standby:   {Pause: Always, BlockMove: UnlessEmpty, Fence: Always, Why: "The namespace may leave too, and needs a hold first."},
	Pausing:   {Pause: Always, BlockMove: Always, Fence: Always, Why: "The provider may not have seen the pause yet."},
	Blocked:   {Pause: Always, BlockMove: Always, Fence: Always, Why: "clusterctl would leave an address behind."},
	Departing: {Pause: Always, BlockMove: Never, Fence: Always, Why: "The ledger is frozen, so clusterctl may copy and delete."},
	Arriving:  {Pause: Always, BlockMove: Never, Fence: Always, Why: "Nothing allocates, and the ledger still says what must be there."},
	Complete:  {Pause: Always, BlockMove: UnlessEmpty, Fence: Always, Why: "It must be back before the hold ends, or a move that starts then would not wait."},
	Left:      {Pause: Always, BlockMove: Never, Fence: Always, Why: "An IPPool that was created again has nothing to protect."},
	MovedAway: {Pause: Always, BlockMove: Never, Fence: Always, Why: "An IPPool that was created again has nothing to protect."},
	Ending:    {Pause: IfPaused, BlockMove: UnlessEmpty, Fence: Never, Why: "The pool is about to allocate again."},
}

// IsHeld reports whether the namespace has a hold that is not ending.
func (p Phase) IsHeld() bool {
	return p != Serving && p != Standby && p != Ending
}

// WantsPause reports whether the concrete pool is to be paused.
func (s *State) WantsPause() bool {
	return s.Pool != nil && (s.Next.Standby || len(s.Stopping) > 0 || s.IsScaledDown() || slices.ContainsFunc(s.Namespaces, func(ns *facts.Namespace) bool {
		asked := s.PausedByCluster(ns) || s.PausedByReplacement(ns)
		switch marks[s.Phase(ns)].Pause {
		case IfAsked:
			return asked
		case IfPaused:
			return asked || stored.IsPaused(s.Pool) || AsksForHold(s.Index, ns)
		default:
			return true
		}
	}))
}

// WantsBlockMove reports whether clusterctl must wait for the namespace's IPPool.
func (s *State) WantsBlockMove(ns *facts.Namespace) bool {
	when := marks[s.Phase(ns)].BlockMove
	return when == Always || when == UnlessEmpty && !IsEmpty(s.Index, ns)
}

// WantsBlockMoveOnPool reports whether the concrete pool must have block-move too, because clusterctl does not list IPPools.
func (s *State) WantsBlockMoveOnPool() bool {
	hidden := slices.Contains(s.Kind.Undiscoverable, "ippools."+ippoolv1.GroupVersion.Group)
	return slices.ContainsFunc(s.Namespaces, func(ns *facts.Namespace) bool {
		return hidden && wouldLoseAddresses(s.Index, ns) || s.RunIsBlocked(ns) && stored.BlocksMove(s.Pool)
	})
}

// WantsFence reports whether a claim is to stay fenced.
func (s *State) WantsFence(ns *facts.Namespace, claim facts.Binding) bool {
	when := marks[s.Phase(ns)].Fence
	return claim.IsFenced() && (when == Always || when == UntilBound && claim.Address == nil)
}

// IsEmpty reports whether the pool can move with no hold.
func IsEmpty(x *facts.Index, ns *facts.Namespace) bool {
	return !x.Kind.ClusterScoped && len(x.Addresses) == 0 && len(ns.Claims) == 0 && len(ns.Clusters) == 0 && len(ns.AtRisk()) == 0
}
