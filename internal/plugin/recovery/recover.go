// Package recovery finds the stage of an interrupted move, and the steps that end it. It has no client.
package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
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
	// Remove deletes an object so that no controller releases or destroys what it stands for. The deletion must be locked on the version that Edit gives.
	Remove  Verb = "remove"
	Unpause Verb = "unpause"
	// BlockDeletions makes the source refuse the deletions of a clusterctl that is still running. It is a way's first
	// step or none. The others may be taken only as Recover returns them once the source is seen to refuse.
	BlockDeletions Verb = "block clusterctl's deletions by a label on"
	AllowDeletions Verb = "allow clusterctl's deletions by unlabelling"
	// Unannotate takes off the delete-for-move of an earlier move, with which clusterctl would get past the block.
	Unannotate Verb = "take delete-for-move off"
)

// Step is one change to one object.
type Step struct {
	Verb     Verb
	OnTarget bool
	Object   Object
}

// Edit returns the step's change to the object's metadata. A Cluster is unpaused in its spec instead.
func (s Step) Edit() objectmeta.Edit {
	switch s.Verb {
	case BlockDeletions:
		return objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.MoveAbortedLabel: new(ippoolv1.MoveAborting)}}
	case AllowDeletions:
		return objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.MoveAbortedLabel: nil}}
	case Unannotate:
		return objectmeta.Edit{Annotations: objectmeta.Changes{clusterctlv1.DeleteForMoveAnnotation: nil}}
	case Unpause:
		return objectmeta.Edit{Annotations: objectmeta.Changes{clusterv1.PausedAnnotation: nil}}
	default:
		return disarm(s.Object)
	}
}

// hostPausedAnnotation keeps Metal3's operator from deprovisioning a BareMetalHost.
const hostPausedAnnotation = "baremetalhost.metal3.io/paused"

// disarm returns the edit that comes before an object's deletion. A controller cleans up while its finalizer keeps
// a deleted object, as the Helm add-on provider does by uninstalling a release. Without finalizers the object is gone at once.
// The pause is for a controller that would put its finalizer back, or act on an object that is being deleted already.
func disarm(o Object) objectmeta.Edit {
	edit := objectmeta.Edit{Annotations: objectmeta.Changes{clusterctlv1.DeleteForMoveAnnotation: new("")}, Finalizers: &[]string{}}
	pauses := []string{clusterv1.PausedAnnotation}
	if o.Kind.GroupKind == (schema.GroupKind{Group: "metal3.io", Kind: "BareMetalHost"}) {
		pauses = append(pauses, hostPausedAnnotation)
	}
	for _, key := range pauses {
		if !stored.HasAnnotation(&o, key) {
			edit.Annotations[key] = new(ippoolv1.PluginFieldManager)
		}
	}
	return edit
}

// Way is one way to end a move. After any part of its steps, Recover returns the rest.
type Way struct {
	Steps []Step
	// MoveAgain is true if clusterctl move must be run after the steps.
	MoveAgain bool
	// Refusal says why this way is not open.
	Refusal error
}

// Ways has the stage of a move, and the two ways to end it.
type Ways struct {
	Stage         Stage
	Finish, Abort Way
}

// Recover looks at both sides of a move. The error says why they are not that.
func Recover(source, target Side) (Ways, error) {
	if err := checkRoles(source, target); err != nil {
		return Ways{}, err
	}
	m := interruptedMove{source: source, target: target, onSource: source.has(), onTarget: target.has(), originals: source.moving(), copies: target.copies()}
	if m.hasBegunToDelete() {
		return m.afterCopying(), nil
	}
	return m.beforeDeleting(), nil
}

type interruptedMove struct {
	source, target     Side
	onSource, onTarget func(Object) bool
	originals, copies  []Object
}

// beforeDeleting is for a source that has everything.
func (m interruptedMove) beforeDeleting() Ways {
	r := Ways{Stage: NotStarted}
	switch {
	case slices.ContainsFunc(filter(m.copies, m.source.lists()), isSurelyCopy):
		r.Stage = Copying
	case m.source.anyShare(func(s share) bool { return s.IsMoving() && move.BlocksRun(s.Namespace, s.StoredHold) }):
		r.Stage = Blocked
	case len(m.source.clusters(func(c facts.Cluster) bool { return c.PausedByClusterctl })) > 0:
		r.Stage = Paused
	}
	var block, unpause []Step
	if r.Stage != NotStarted {
		block, unpause = m.blockDeletions(), steps(Unpause, false, m.source.paused())
	}
	// clusterctl sticks on a copy whose removal was interrupted.
	halfRemoved := steps(Remove, true, filter(m.copies, func(o Object) bool { return isHalfRemoved(o) && m.onSource(o) }))
	r.Finish = Way{Steps: slices.Concat(block, halfRemoved, unpause), MoveAgain: true}
	if len(unpause) == 0 {
		// No unpausing will tell the manager that the next run is another.
		r.Finish.Steps = slices.Concat(halfRemoved, steps(AllowDeletions, false, m.source.where(isAborting)))
	}
	if r.Stage != Copying {
		r.Abort.Steps = slices.Concat(block, unpause)
	} else if r.Abort.Refusal = m.checkAbort(); r.Abort.Refusal == nil {
		r.Abort.Steps = slices.Concat(block, steps(Unpause, true, filter(m.target.paused(), isShared)), steps(Remove, true, m.copies), unpause)
	}
	return r
}

// blockDeletions returns nothing if the source has no IPPool to label.
func (m interruptedMove) blockDeletions() []Step {
	wrappers := sets.New[types.UID]()
	for _, s := range m.source.shares() {
		if s.isWrapped() {
			wrappers.Insert(s.IPPool.UID)
		}
	}
	ippools := m.source.where(func(o Object) bool { return wrappers.Has(o.UID) && m.onSource(o) })
	if len(ippools) == 0 {
		return nil
	}
	copied := m.target.lists()
	stale := filter(m.originals, func(o Object) bool { return stored.AnnotatedForMove(&o) && !stored.IsDeleting(&o) && !copied(o) })
	return append(steps(BlockDeletions, false, ippools[:1]), steps(Unannotate, false, stale)...)
}

func isAborting(o Object) bool {
	return o.Labels[ippoolv1.MoveAbortedLabel] == ippoolv1.MoveAborting
}

// isHalfRemoved reports whether clusterctl or an earlier Remove was cut off in the middle of the object.
func isHalfRemoved(o Object) bool {
	return stored.DeletedForMove(&o) || stored.AnnotatedForMove(&o) && o.Annotations[clusterv1.PausedAnnotation] == ippoolv1.PluginFieldManager
}

// afterCopying is for a source from which clusterctl has begun to delete.
func (m interruptedMove) afterCopying() Ways {
	r := Ways{Stage: Deleting, Abort: Way{Refusal: errors.New("clusterctl has begun to delete the originals, so the source cannot serve again. Finish the move, then move back")}}
	uncopied := append(titles(filter(m.originals, func(o Object) bool { return !m.onTarget(o) })), m.uncopiedIPs()...)
	running := m.source.clusters(func(c facts.Cluster) bool { return !c.PausedByClusterctl && !c.Deleting })
	lostMachines := slices.ContainsFunc(m.lost(), func(o Object) bool { return !strings.HasPrefix(o.Kind.Group, "ipam.") })
	switch staying := m.stayingBehind(); {
	case len(staying) > 0:
		r.Finish.Refusal = fmt.Errorf("no run of clusterctl takes these along: %s. On the source, remove that owner reference, or label an address without an owner with %s=, and run recover again",
			message.List(staying), clusterctlv1.ClusterctlMoveLabel)
	case (len(uncopied) > 0 || len(running) > 0) && lostMachines:
		r.Finish.Refusal = fmt.Errorf("the source has changed since clusterctl listed it (%s), and has lost parts of its machines, which it would replace if it were unpaused. "+
			"Copy to the target what it lacks, as the runbook shows for an IP that stayed behind, or delete that on the source", message.List(append(uncopied, titles(running)...)))
	case len(uncopied) > 0 || len(running) > 0:
		halfRemoved := filter(m.originals, func(o Object) bool { return isHalfRemoved(o) && m.onTarget(o) })
		r.Finish = Way{Steps: append(steps(Remove, false, halfRemoved), steps(Unpause, false, m.source.paused())...), MoveAgain: true}
	case len(m.originals) == 0 && m.target.anyShare(func(t share) bool { return t.IsMoving() && t.Ledger.IsCopy() && !t.Ledger.Own.Without(t.Own).IsEmpty() }):
		r.Finish.Refusal = errors.New("the target lacks IPs of its ledger, and this source has nothing left to move. Check --kubeconfig. If it is right, follow the runbook's manual steps")
	default:
		r.Finish.Steps = slices.Concat(steps(Unpause, false, filter(m.source.paused(), isShared)), steps(Remove, false, m.originals), steps(Unpause, true, m.target.paused()))
		if len(m.originals) == 0 {
			r.Stage = Unpausing
		}
		if len(r.Finish.Steps) == 0 {
			r.Stage = Moved
		}
	}
	return r
}

func isShared(o Object) bool { return o.Shared }

func steps(verb Verb, onTarget bool, objects []Object) (all []Step) {
	for _, o := range objects {
		all = append(all, Step{Verb: verb, OnTarget: onTarget, Object: o})
	}
	return all
}

// lost returns the copies whose originals are gone from a Cluster that clusterctl still has paused on the source.
func (m interruptedMove) lost() []Object {
	paused := m.source.clusters(func(c facts.Cluster) bool { return c.PausedByClusterctl })
	return filter(m.copies, func(o Object) bool {
		return !m.onSource(o) && slices.ContainsFunc(paused, func(cluster Object) bool { return cluster.Name == o.partOf })
	})
}

// hasBegunToDelete reports whether the source lacks something that clusterctl has taken. By then it has copied all that it listed.
func (m interruptedMove) hasBegunToDelete() bool {
	here := m.source.shares()
	for ref, t := range m.target.shares() {
		switch s := here[ref]; {
		case !t.isWrapped():
		case !s.isWrapped():
			if t.Ledger.IsForeign() || len(m.originals) == 0 {
				return true
			}
		case t.Ledger.IsCopy() && s.Ledger.State == stored.LedgerFrozen:
			// The source may rightly lack what an earlier run has copied.
			sameRun := s.Ledger.Written.Equal(t.Ledger.Written)
			if s.pool.Pool == nil || !s.Ledger.Own.Without(s.Own).IsEmpty() || sameRun && len(m.lost()) > 0 {
				return true
			}
		}
	}
	return slices.ContainsFunc(m.originals, func(o Object) bool { return stored.AnnotatedForMove(&o) && m.onTarget(o) })
}

// uncopiedIPs returns the IPs of the source's claims that the target does not have under the same claim.
func (m interruptedMove) uncopiedIPs() (ips []string) {
	there := m.target.shares()
	for ref, s := range m.source.shares() {
		arrived := map[string]netip.Addr{}
		if t := there[ref]; t.Namespace != nil {
			for address := range t.Addresses {
				arrived[address.Claim] = address.IP
			}
		}
		for _, claim := range s.Claims {
			if claim.Address != nil && arrived[claim.Name] != claim.Address.IP {
				ips = append(ips, "IP "+claim.Address.IP.String())
			}
		}
	}
	slices.Sort(ips)
	return ips
}

// stayingBehind describes the claims and addresses that cannot move. They keep a namespaced pool from being deleted.
// A cluster-scoped pool is not deleted, so there it is enough that the target has their IPs.
func (m interruptedMove) stayingBehind() (staying []string) {
	there := m.target.shares()
	for ref, s := range m.source.shares() {
		inTheWay := func(a *facts.Address) bool {
			t := there[ref]
			return !stored.IsDeleting(a) && t.isWrapped() && (!s.pool.Kind.ClusterScoped || !t.pool.Present.Contains(a.IP))
		}
		for _, claim := range s.Claims {
			if claim.Address != nil && claim.Owners.Fate == facts.StaysBehind && !stored.IsDeleting(claim.Claim) && inTheWay(claim.Address) {
				staying = append(staying, fmt.Sprintf("claim %s (%s, owner %s)", claim.Name, claim.Address.IP, claim.Owners.Culprit))
			}
		}
		for a := range s.Addresses {
			if loose := a.IsLoose() && slices.Contains(s.Orphans, a); (loose || a.Owners.Fate == facts.StaysBehind) && inTheWay(a) {
				staying = append(staying, fmt.Sprintf("IPAddress %s (%s, owner %s)", a.Name, a.IP, cmp.Or(a.Owners.Culprit, "none")))
			}
		}
	}
	slices.Sort(staying)
	return staying
}

// checkAbort says why the copies cannot all be removed.
func (m interruptedMove) checkAbort() error {
	if others := filter(m.copies, func(o Object) bool { return !m.onSource(o) }); len(others) > 0 {
		return fmt.Errorf("the source lacks what the target has: %s. Finish the move, or follow the runbook's manual steps to remove only the copies", message.List(titles(others)))
	}
	if len(m.blockDeletions()) == 0 {
		return errors.New("the source has no IPPool, so nothing would keep a running clusterctl from deleting the originals. Finish the move, then move back")
	}
	for _, t := range m.target.shares() {
		if t.pool.Pool != nil && !t.pool.Marker.Standby && (t.AddressCount() > 0 || t.Ledger.IsForeign()) {
			return fmt.Errorf("the target's %s is no copy, and without the copies it could hand out their IPs. Finish the move, then move back", t.pool.Ref.Title())
		}
	}
	return nil
}
