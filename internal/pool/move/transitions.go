package move

import (
	"cmp"
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
)

// transition is one row of the table.
type transition struct {
	from []Phase
	// to is empty for a row that only updates the hold.
	to     Phase
	reason string
	// guard says whether the row applies, and effect, if any, changes the marker.
	guard  func(*State, *facts.Namespace) bool
	effect func(*State, *facts.Namespace)
}

var (
	unheld = []Phase{Serving, Standby}
	held   = []Phase{Pausing, Departing, Arriving}
)

// transitions is the whole protocol. A step goes through the rows once, from the top, so it can take several.
// Each row's guard is asked about all namespaces before its effect is applied to any.
var transitions = []transition{
	{[]Phase{Ending}, Serving, "claims let go and ledger reset", isAtRest, dropHold},
	{slices.Concat(unheld, held, []Phase{Ending}), Ending, "an operator unpaused the concrete pool", isOverridden, overrideHold},

	// A hold begins.
	{unheld, Arriving, "the ledger is a copy", hasForeignLedger, startHold},
	{unheld, Departing, "the ledger is frozen, and its hold was lost", hasFrozenLedger, startHold},
	{unheld, Pausing, "clusterctl pauses a Cluster, or spec.paused", wantsHold, startHold},
	{held, "", "the hold notes its IPPool, and when the pause was seen", always, updateHold},
	{slices.Concat(held, []Phase{Ending}), "", "the hold notes whether clusterctl's list is incomplete", always, judgeListing},

	// It ends because of its own namespace: a pause is over, a move was rolled back, or a namespace came back.
	{[]Phase{Pausing, Departing}, Left, "clusterctl has deleted everything", hasLeft, nil},
	{[]Phase{Departing, Arriving}, Complete, "unpaused, and the ledger is satisfied", (*State).IsSatisfied, nil},
	{[]Phase{Pausing, Complete}, Ending, "nothing asks for the hold", endsLocally, endHold},

	// Or it ends because of the whole pool. The pool goes on allocating here only if the target waits for a namespace that is here.
	{[]Phase{Left}, MovedAway, "no namespace that the target waits for stays", isLastToLeave, goOnStandby},
	{[]Phase{Left}, Serving, "a namespace that the target waits for stays", othersStay, keepServing},
	{[]Phase{Pausing, Complete, Left, MovedAway}, Ending, "the whole pool has arrived", poolHasArrived, takeOver},

	// Otherwise clusterctl is kept waiting, or let through.
	{slices.Concat(held, []Phase{Complete, Left, MovedAway}), Blocked, "an address would stay behind", mustBlock, nil},
	{[]Phase{Pausing}, Departing, "the pause has been seen for a second", providerHasStopped, nil},

	{[]Phase{Serving}, Standby, "the pool is a copy, or has moved away", isOnStandby, nil},
	{[]Phase{Standby}, Serving, "the pool is no longer on standby", isOffStandby, nil},
}

// Advance takes one step.
func Advance(x *facts.Index) *State {
	s := newState(x)
	if x.Pool == nil {
		return s
	}
	if s.overridden {
		s.Next.Standby = false
		s.commit(Notice{
			Warning: true, Reason: ippoolv1.HoldOverriddenReason,
			Message: "The paused annotation was removed from " + x.Ref.Title() + ", which ends its hold and resets the ledger",
		})
	}
	for _, t := range transitions {
		var taking []*facts.Namespace
		for _, ns := range x.Namespaces {
			if slices.Contains(t.from, s.phases[ns]) && t.guard(s, ns) {
				taking = append(taking, ns)
			}
		}
		for _, ns := range taking {
			if t.effect != nil {
				t.effect(s, ns)
			}
			s.phases[ns] = cmp.Or(t.to, s.phases[ns])
		}
	}
	s.noteScope()
	s.noteResume()
	return s
}
