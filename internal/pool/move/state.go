package move

import (
	"slices"
	"time"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// ProviderLag is how long a provider is given to see a change to its pool. Nothing tells when it has.
const ProviderLag = time.Second

// State is the facts, and where one step has taken them. Only Advance changes it.
type State struct {
	*facts.Index
	// Next is the marker that the step leaves on the pool.
	Next    stored.Marker
	Notices []Notice
	// Irreversible is true if the step blocks a run, ends a hold or gives the pool up.
	Irreversible bool

	phases map[*facts.Namespace]Phase
	// overridden is true if an operator has unpaused a held pool. A copy that is not paused has only got past the fence.
	overridden bool
	// arrived is set by the first call to poolHasArrived.
	arrived *bool
}

// Notice is an event for the concrete pool and for its IPPools.
type Notice struct {
	// Namespace, if set, leaves out the IPPools of other namespaces.
	Namespace       string
	Warning         bool
	Reason, Message string
}

func newState(x *facts.Index) *State {
	s := &State{Index: x, Next: x.Marker, phases: make(map[*facts.Namespace]Phase, len(x.Namespaces))}
	s.Next.Holds, s.Next.Left = slices.Clone(x.Marker.Holds), slices.Clone(x.Marker.Left)
	s.overridden = x.Marker.HoldsPool() && x.MarkerOrigin != stored.Copy && !stored.IsPaused(x.Pool)
	for _, ns := range x.Namespaces {
		s.phases[ns] = storedPhase(x, ns)
	}
	return s
}

// storedPhase reads a phase from the marker and the ledger. The other phases are not stored: each step finds them anew,
// so they last only as long as their guard holds.
func storedPhase(x *facts.Index, ns *facts.Namespace) Phase {
	switch h := ns.StoredHold; {
	case h == nil && x.Marker.Standby:
		return Standby
	case h == nil:
		return Serving
	case h.Ending:
		return Ending
	case ns.Ledger.IsForeign():
		return Arriving
	case ns.Ledger.Holds(), ns.LostLedger(h):
		return Departing
	default:
		return Pausing
	}
}

// Phase returns the phase that the step leaves the namespace in.
func (s *State) Phase(ns *facts.Namespace) Phase {
	return s.phases[ns]
}

// Hold returns the hold that the step leaves the namespace with, or nil.
func (s *State) Hold(ns *facts.Namespace) *stored.Hold {
	return s.Next.HoldOf(ns.Name)
}

// ProviderStopsAt returns when the provider can be trusted to have seen the pause of a namespace's hold.
// It is zero until that pause has been read back from the pool.
func (s *State) ProviderStopsAt(ns *facts.Namespace) time.Time {
	if h := s.Hold(ns); h != nil && h.Seen != 0 {
		return time.UnixMilli(h.Seen).Add(ProviderLag)
	}
	return time.Time{}
}

// commit records a change that cannot be taken back.
func (s *State) commit(n Notice) {
	s.Irreversible, s.Notices = true, append(s.Notices, n)
}

// noteScope records the manager's scope, unless the pool is outside it, or inside another that is recorded.
func (s *State) noteScope() {
	if s.IsIn(s.Scope) && (s.Next.Scope == stored.Scope{} || !s.IsIn(s.Next.Scope)) {
		s.Next.Scope = s.Scope
	}
}

// noteResume records the end of a pause, for a provider whose claims must then be woken.
func (s *State) noteResume() {
	s.Next.Asleep = !s.Kind.WakesClaims && stored.IsPaused(s.Pool) && !stored.PausedByUs(s.Pool)
	wasPaused := stored.PausedByUs(s.Pool) || s.Marker.Standby || len(s.Marker.Holds) > 0 || s.Marker.Asleep && !s.Next.Asleep
	if !s.Kind.WakesClaims && wasPaused && !s.WantsPause() {
		s.Next.Resumed = s.Now.UnixMilli()
	}
}

// ClusterctlGrace is how long a finalizer is left for clusterctl to remove. It fails and backs off
// if the object is gone before it gets there.
const ClusterctlGrace = 5 * time.Second
