// Package recovery finds the stage of an interrupted move, and the steps that end it. It has no client.
package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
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

// Way is one way to end a move. After any part of its steps, Recover returns the rest.
type Way struct {
	Steps []Step
	// MoveAgain is true if clusterctl move must be run after the steps.
	MoveAgain bool
	// Wrap is true if that run must be by kubectl ippool move, because a pool has no IPPool.
	Wrap bool
	// Refusal says why this way is not open.
	Refusal error
}

// Ways has the stage of a move, and the two ways to end it.
type Ways struct {
	Stage         Stage
	Finish, Abort Way
	// Clashes are the target's objects that keep clusterctl from copying. Finish removes them, or refuses.
	Clashes graph.Objects
}

// Recover looks at both sides of a move. The error says why they are not that.
func Recover(source, target Side) (Ways, error) {
	if err := checkRoles(source, target); err != nil {
		return Ways{}, err
	}
	m := interruptedMove{source: source, target: target, onSource: source.has(), onTarget: target.has(), originals: source.Moving(), copies: target.copies()}
	find := m.beforeDeleting
	if m.hasBegunToDelete() {
		find = m.afterCopying
	}
	ways := find()
	ways.Finish.Wrap = ways.Finish.MoveAgain && source.anyShare(share.wasNeverWrapped)
	return ways, nil
}

// UnderWay reports whether either side shows a move that has not been ended.
func UnderWay(source, target Side) bool {
	return len(source.pausedClusters())+len(target.pausedClusters())+len(target.readied()) > 0
}

type interruptedMove struct {
	source, target     Side
	onSource, onTarget func(graph.Object) bool
	originals, copies  graph.Objects
}

// beforeDeleting is for a source that has everything.
func (m interruptedMove) beforeDeleting() Ways {
	r := Ways{Stage: NotStarted}
	switch {
	case m.copies.Where(m.source.lists()).Any(isSurelyCopy):
		r.Stage = Copying
	case m.source.anyShare(func(s share) bool { return s.IsMoving() && move.BlocksRun(s.Namespace, s.StoredHold) }):
		r.Stage = Blocked
	case len(m.source.pausedClusters()) > 0:
		r.Stage = Paused
	}
	block, unpause := []Step(nil), steps(Unpause, false, m.source.Objects.Where(func(o graph.Object) bool { return o.LeftPaused }))
	if r.Stage != NotStarted {
		block, unpause = m.blockDeletions(), steps(Unpause, false, m.source.paused())
	}
	inTheWay := m.dyingCopies()
	if r.Stage != NotStarted {
		r.Clashes = m.clashes()
		inTheWay = append(inTheWay, r.Clashes...)
	}
	r.Finish = Way{Steps: slices.Concat(block, steps(Remove, true, inTheWay), unpause), MoveAgain: true}
	if len(m.source.pausedClusters()) == 0 {
		// No unpausing will tell the manager that the next run is another.
		r.Finish.Steps = slices.Concat(steps(Remove, true, inTheWay), unpause, steps(AllowDeletions, false, m.source.Objects.Where(isAborting)))
	}
	if err := m.checkClashes(r.Clashes); err != nil {
		r.Finish = Way{Refusal: err}
	}
	r.Abort = m.abort(r.Stage, block, unpause)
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
	ippools := m.source.Objects.Where(func(o graph.Object) bool { return wrappers.Has(o.UID) && m.onSource(o) })
	if len(ippools) == 0 {
		return nil
	}
	copied := m.target.lists()
	stale := m.originals.Where(func(o graph.Object) bool { return stored.AnnotatedForMove(&o) && !stored.IsDeleting(&o) && !copied(o) })
	return append(steps(BlockDeletions, false, ippools[:1]), steps(Unannotate, false, stale)...)
}

func isAborting(o graph.Object) bool {
	return o.Labels[ippoolv1.MoveAbortedLabel] == ippoolv1.MoveAborting
}

// isHalfRemoved reports whether clusterctl or an earlier Remove was cut off in the middle of the object.
func isHalfRemoved(o graph.Object) bool {
	return stored.DeletedForMove(&o) || stored.AnnotatedForMove(&o) && o.Annotations[clusterv1.PausedAnnotation] == ippoolv1.PluginFieldManager
}

// afterCopying is for a source from which clusterctl has begun to delete.
func (m interruptedMove) afterCopying() Ways {
	r := Ways{Stage: Deleting, Abort: Way{Refusal: errors.New("clusterctl has begun to delete the originals, so the source cannot serve again. Finish the move, then move back")}}
	strays := m.strays()
	uncopied := append(m.originals.Where(func(o graph.Object) bool { return !m.onTarget(o) }).Titles(), m.uncopiedIPs(strays.ips)...)
	running := m.source.clusters(func(c facts.Cluster) bool { return !c.PausedByClusterctl && !c.Deleting })
	lostMachines := m.lost().Any(func(o graph.Object) bool { return !strings.HasPrefix(o.Kind.Group, "ipam.") })
	switch staying := m.stayingBehind(); {
	case len(staying) > 0:
		r.Finish.Refusal = fmt.Errorf("no run of clusterctl takes these along: %s. On the source, remove that owner reference, or label an address without an owner with %s=, and run recover again",
			message.List(staying), clusterctlv1.ClusterctlMoveLabel)
	case (len(uncopied) > 0 || len(running) > 0) && lostMachines:
		r.Finish.Refusal = fmt.Errorf("the source has changed since clusterctl listed it (%s), and has lost parts of its machines, which it would replace if it were unpaused. "+
			"Copy to the target what it lacks, as the page on moves shows for an IP that stayed behind, or delete that on the source", message.List(append(uncopied, running.Titles()...)))
	case len(uncopied) > 0 || len(running) > 0:
		halfRemoved := m.originals.Where(func(o graph.Object) bool { return isHalfRemoved(o) && m.onTarget(o) })
		r.Finish = Way{Steps: slices.Concat(steps(Remove, true, m.dyingCopies()), steps(Remove, false, halfRemoved), steps(Unpause, false, m.source.paused())), MoveAgain: true}
	case len(m.originals) == 0 && m.target.anyShare(func(t share) bool { return t.IsMoving() && t.Ledger.IsCopy() && t.lacksIPs() }):
		r.Finish.Refusal = errors.New("the target lacks IPs of its ledger, and this source has nothing left to move. Check --kubeconfig. If it is right, see what the page on moves says about an IP that stayed behind")
	default:
		r.Finish.Steps = slices.Concat(steps(Copy, true, strays.missing), steps(Unpause, false, m.source.paused().Where(isShared)), steps(Remove, false, slices.Concat(strays.all, m.originals)),
			steps(Unpause, true, m.target.paused()), steps(Unpause, true, m.target.readied()))
		if len(m.originals) == 0 {
			r.Stage = Unpausing
		}
		if len(r.Finish.Steps) == 0 {
			r.Stage = Moved
		}
	}
	return r
}

func isShared(o graph.Object) bool { return o.Shared }

// lost returns the copies whose originals are gone from a Cluster that clusterctl still has paused on the source.
func (m interruptedMove) lost() graph.Objects {
	paused := m.source.pausedClusters()
	return m.copies.Where(func(o graph.Object) bool {
		return !m.onSource(o) && paused.Any(func(cluster graph.Object) bool { return cluster.Name == o.PartOf })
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
			if s.pool.Pool == nil || s.lacksIPs() || sameRun && len(m.lost()) > 0 {
				return true
			}
		}
	}
	if m.originals.Any(func(o graph.Object) bool { return stored.AnnotatedForMove(&o) && m.onTarget(o) }) {
		return true
	}
	// Without a ledger, only the objects tell.
	listed := m.source.lists()
	clusterIsGone := m.copies.Any(func(o graph.Object) bool { return o.IsCopyOfCluster() && !listed(o) })
	hasLedger := m.target.anyShare(func(t share) bool { return t.Ledger.IsForeign() })
	return !hasLedger && (clusterIsGone || len(m.lost()) > 0 || m.classHasLost() || m.source.IsEmpty() && !m.target.IsEmpty())
}

// classHasLost reports whether a class that clusterctl has paused on both sides owns something on the target that the source lacks.
func (m interruptedMove) classHasLost() bool {
	leaving := m.originals.Where(func(o graph.Object) bool { return o.IsClass() && o.PausedByClusterctl() }).ByIdentity()
	return m.target.Objects.Any(func(o graph.Object) bool {
		return !m.onSource(o) && slices.ContainsFunc(o.OwnerReferences, func(ref metav1.OwnerReference) bool {
			if _, leaves := leaving[graph.Identity{Kind: graph.ClassKind, Namespace: o.Namespace, Name: ref.Name}]; !leaves {
				return false
			}
			class, _ := m.target.find(ref.UID)
			return class.IsClass() && class.PausedByClusterctl()
		})
	})
}

// uncopiedIPs returns the IPs of the source's claims that the target does not have under the same claim.
func (m interruptedMove) uncopiedIPs(besides sets.Set[netip.Addr]) (ips []string) {
	there := m.target.shares()
	for ref, s := range m.source.shares() {
		arrived := map[string]netip.Addr{}
		if t := there[ref]; t.Namespace != nil {
			for address := range t.Addresses {
				arrived[address.Claim] = address.IP
			}
		}
		for _, claim := range s.Claims {
			if claim.Address != nil && arrived[claim.Name] != claim.Address.IP && !besides.Has(claim.Address.IP) {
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
