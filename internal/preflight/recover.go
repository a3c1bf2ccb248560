package preflight

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Stage is how far a move has come.
type Stage string

// The stages, in the order of a move.
const (
	NotStarted Stage = "NotStarted"
	Paused     Stage = "Paused"
	Blocked    Stage = "Blocked"
	Copying    Stage = "Copying"
	Deleting   Stage = "Deleting"
	Unpausing  Stage = "Unpausing"
	Moved      Stage = "Moved"
)

// Verb is what a step does to its object.
type Verb string

// The verbs.
const (
	// Remove deletes an object as clusterctl does, so that no controller releases or destroys what it stands for.
	Remove  Verb = "remove"
	Unpause Verb = "unpause"
)

// Step is one change to one object.
type Step struct {
	Verb     Verb
	OnTarget bool
	Object   Object
}

// Way is one way to end a move. After any part of its steps, Recover returns the rest.
type Way struct {
	Steps []Step
	// MoveAgain is true if clusterctl move must be run after the steps.
	MoveAgain bool
	// Refusal says why this way is not open.
	Refusal error
}

// Recovery is the stage of a move, and the two ways to end it.
type Recovery struct {
	Stage         Stage
	Finish, Abort Way
}

// ErrSwapped is the refusal for a source that is the target.
var ErrSwapped = errors.New("the two kubeconfigs are swapped: the move went from the cluster in --to-kubeconfig to the other. Exchange them")

// Recover looks at both sides of a move that is no longer running. The error says why they are not that.
func Recover(source, target Side) (Recovery, error) {
	if err := checkRoles(source, target); err != nil {
		return Recovery{}, err
	}
	onSource, onTarget := source.has(), target.has()
	originals, copies := source.moving(), target.copies()
	isUnpaused := func(c facts.Cluster) bool { return !c.PausedByClusterctl && !c.Deleting }
	running := source.clusters(isUnpaused)
	if both := filter(filter(target.clusters(isUnpaused), source.lists()), func(o Object) bool { return !o.Cluster.Paused }); len(both) > 0 {
		return Recovery{}, fmt.Errorf("%s is on both sides, and is not paused on the target. If it is one Cluster, set its spec.paused there at once, and follow the runbook's manual steps", prose.List(titles(both)))
	}

	if !hasBegunToDelete(source, target, originals) {
		r := Recovery{Stage: stageBeforeDeletion(source, filter(copies, source.lists()))}
		var unpause []Step
		if r.Stage != NotStarted {
			unpause = steps(Unpause, false, source.paused())
		}
		// clusterctl sticks on a copy whose removal was interrupted.
		halfRemoved := filter(copies, func(o Object) bool { return stored.DeletedForMove(&o) && onSource(o) })
		r.Finish = Way{Steps: append(steps(Remove, true, halfRemoved), unpause...), MoveAgain: true}
		if r.Stage != Copying {
			r.Abort.Steps = unpause
		} else if r.Abort.Refusal = checkAbort(target, filter(copies, func(o Object) bool { return !onSource(o) })); r.Abort.Refusal == nil {
			r.Abort.Steps = append(steps(Remove, true, copies), unpause...)
		}
		return r, nil
	}

	r := Recovery{Stage: Deleting, Abort: Way{Refusal: errors.New("clusterctl has begun to delete the originals, so the source cannot serve again. Finish the move, then move back")}}
	switch uncopied := filter(originals, func(o Object) bool { return !onTarget(o) }); {
	case len(uncopied) > 0, len(running) > 0, !addressesHaveArrived(source, target):
		// The source has changed since it was listed, or may have.
		halfRemoved := filter(originals, func(o Object) bool { return stored.DeletedForMove(&o) && onTarget(o) })
		r.Finish = Way{Steps: append(steps(Remove, false, halfRemoved), steps(Unpause, false, source.paused())...), MoveAgain: true}
	default:
		shared := filter(source.paused(), func(o Object) bool { return o.Shared })
		r.Finish.Steps = slices.Concat(steps(Remove, false, originals), steps(Unpause, false, shared), steps(Unpause, true, target.paused()))
		if len(originals) == 0 {
			r.Stage = Unpausing
		}
		if len(r.Finish.Steps) == 0 {
			r.Stage = Moved
		}
	}
	return r, nil
}

func steps(verb Verb, onTarget bool, objects []Object) (all []Step) {
	for _, o := range objects {
		all = append(all, Step{Verb: verb, OnTarget: onTarget, Object: o})
	}
	return all
}

// checkRoles goes by the ledgers: a copy names the IPPool that it was written on.
func checkRoles(source, target Side) error {
	here, there := source.shares(), target.shares()
	isWrapped := func(s share) bool { return s.IPPool != nil }
	hasIPPool := slices.ContainsFunc(slices.Collect(maps.Values(here)), isWrapped)
	if !hasIPPool && !slices.ContainsFunc(slices.Collect(maps.Values(there)), isWrapped) {
		return fmt.Errorf("neither side has an IPPool in namespace %s, so nothing tells the source from the target. Name the namespace that was moved with -n", source.Namespace)
	}
	for ref, t := range there {
		if t.IPPool == nil {
			continue
		}
		switch s := here[ref]; {
		case s.Namespace == nil || s.IPPool == nil:
			// A ledger stays a copy until the target is unpaused, which is the last step of a move.
			hasClusters := len(source.clusters(func(facts.Cluster) bool { return true })) > 0
			hasCopies := s.Namespace != nil && s.HasFencedClaims()
			if !t.Ledger.IsForeign() && (t.Ledger.Holds() || t.PausedByClusterctl() && t.BoundCount() > 0 || hasCopies || hasClusters && t.BoundCount() > 0) {
				return ErrSwapped
			}
		case s.Ledger.IsCopy() && s.Ledger.IPPoolUID == t.IPPool.UID && !t.Ledger.IsForeign():
			return ErrSwapped
		case t.Ledger.IsCopy() && (t.Ledger.IPPoolUID == s.IPPool.UID || s.Ledger.IsCopy()):
		// GitOps may have made the target's ahead of the move.
		case t.Ledger.IsForeign(), len(t.ClaimNames(func(c facts.Binding) bool { return c.Address != nil && !c.IsFenced() })) > 0:
			return fmt.Errorf("both sides have %s, and the target's is no copy of the source's. Check --kubeconfig, --to-kubeconfig and -n", ref.Title())
		}
	}
	return nil
}

// hasBegunToDelete reports whether the source lacks something that clusterctl has taken. By then it has copied all that it listed.
func hasBegunToDelete(source, target Side, originals []Object) bool {
	here := source.shares()
	for ref, t := range target.shares() {
		s := here[ref]
		gone := s.Namespace == nil || s.IPPool == nil
		if t.IPPool != nil && gone && (t.Ledger.IsForeign() || len(originals) == 0) {
			return true
		}
		if !gone && t.Ledger.IsCopy() && s.Ledger.State == stored.LedgerFrozen && (s.pool.Pool == nil || !s.Ledger.Own.Without(s.Own).IsEmpty()) {
			return true
		}
	}
	onTarget := target.has()
	return slices.ContainsFunc(originals, func(o Object) bool { return stored.AnnotatedForMove(&o) && onTarget(o) })
}

// addressesHaveArrived reports whether the target has each IP that the source's claims have, under the same claim.
func addressesHaveArrived(source, target Side) bool {
	there := target.shares()
	for ref, s := range source.shares() {
		for _, claim := range s.Claims {
			if t := there[ref]; claim.Address != nil && (t.Namespace == nil || !slices.ContainsFunc(t.Claims, func(c facts.Binding) bool {
				return c.Name == claim.Name && c.Address != nil && c.Address.IP == claim.Address.IP
			})) {
				return false
			}
		}
	}
	return true
}

func stageBeforeDeletion(source Side, copies []Object) Stage {
	shares := slices.Collect(maps.Values(source.shares()))
	switch {
	case slices.ContainsFunc(shares, func(s share) bool { return s.IsMoving() && s.StoredHold != nil && s.StoredHold.Blocked != "" }) && len(copies) == 0:
		return Blocked
	case len(copies) > 0:
		return Copying
	case len(source.clusters(func(c facts.Cluster) bool { return c.PausedByClusterctl })) > 0:
		return Paused
	default:
		return NotStarted
	}
}

// checkAbort says why the copies cannot all be removed. others are the target's objects that the source lacks.
func checkAbort(target Side, others []Object) error {
	if len(others) > 0 {
		return fmt.Errorf("the source lacks what the target has: %s. Finish the move, or follow the runbook's manual steps to remove only the copies", prose.List(titles(others)))
	}
	for _, t := range target.shares() {
		// The copies may have taken the place of its reservations.
		if t.pool.Pool != nil && !t.pool.Marker.Standby && (t.AddressCount() > 0 || t.Ledger.IsForeign()) {
			return fmt.Errorf("the target's %s is no copy, and without the copies it could hand out their IPs. Finish the move, then move back", t.pool.Ref.Title())
		}
	}
	return nil
}
