// Package move plans what kubectl ippool move does. It has no client.
package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/adopt"
	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Plan is how some namespaces get to the target.
type Plan struct {
	// Lanes have nothing in common, and can run side by side. The legs of one run in order.
	Lanes [][]Leg
	// Wrappers are to be created first.
	Wrappers []*ippoolv1.IPPool
	// AwaitsMarks is true if the manager has yet to mark a pool.
	AwaitsMarks bool
	// StartsAlone is true if one run of clusterctl must end before a second begins. Each run copies what is cluster-scoped.
	// One that finds such an object there already gives its dependents, such as an identity's Secret, an owner that does not exist.
	StartsAlone bool
	// Verdicts are what the command does not take care of. If one is unsafe, nothing may be changed.
	Verdicts []check.Verdict

	// onTarget names the namespaces that the target has.
	onTarget []string
}

// Leg is the move of one namespace.
type Leg struct {
	Namespace string
	// Stage is how far an earlier run has come.
	Stage recovery.Stage
	// Recovers is true if both sides must be read again first, since an earlier run may have left something to end.
	Recovers bool
	// Objects are those that clusterctl copies.
	Objects graph.Objects
	// Credentials are those that need clusterctl's label.
	Credentials graph.Objects

	// needsRun is false if the move can be ended without clusterctl.
	needsRun bool
}

// Legs returns those of all lanes.
func (p Plan) Legs() []Leg {
	return slices.Concat(p.Lanes...)
}

// Decide plans a move of some namespaces, or of all if none is given. Both sides must have a Graph.
func Decide(source, target check.Side, namespaces []string) Plan {
	source.WillBeWrapped = true
	d := &planner{Plan: Plan{onTarget: target.Namespaces}, source: source, target: target, pools: [2][]facts.Facts{source.Facts(), target.Facts()}, legs: map[string]*Leg{}}
	if findings := check.Managers(source, &target); len(findings) > 0 {
		d.Verdicts = append(d.Verdicts, check.NewVerdict("", "Provider", "ipam-ippool", findings...))
	}
	all := len(namespaces) == 0
	if all {
		namespaces = d.withWork()
	}
	for _, namespace := range namespaces {
		d.add(namespace)
	}
	d.wrap()
	for _, wrapper := range d.Wrappers {
		if all && d.legs[wrapper.Namespace] == nil {
			d.add(wrapper.Namespace)
		}
		if leg := d.legs[wrapper.Namespace]; leg != nil && leg.Stage == recovery.Moved {
			leg.Stage, leg.needsRun = recovery.NotStarted, true
		}
	}
	for _, names := range lanes(source, slices.Sorted(maps.Keys(d.legs))) {
		d.addLane(names)
	}
	return d.Plan
}

type planner struct {
	Plan
	source, target check.Side
	// pools has the source's and the target's.
	pools [2][]facts.Facts
	legs  map[string]*Leg
}

func (d *planner) sides(namespace string) (source, target recovery.Side) {
	return recovery.Side{Listing: d.source.Graph.Listing(namespace, d.target.Graph), Pools: d.pools[0]},
		recovery.Side{Listing: d.target.Graph.Listing(namespace, d.source.Graph), Pools: d.pools[1]}
}

// withWork returns the source's namespaces that have something to move, or whose move has yet to be ended on the target.
func (d *planner) withWork() []string {
	return slices.DeleteFunc(slices.Clone(d.source.Namespaces), func(namespace string) bool {
		source, target := d.sides(namespace)
		switch {
		case !source.IsEmpty():
			return false
		case !recovery.UnderWay(source, target) && !target.Objects.Any(func(o graph.Object) bool { return o.LeftPaused && o.Namespace == namespace }):
			return true
		case d.hasLeftHere(namespace):
			return false
		}
		d.Verdicts = append(d.Verdicts, check.NewVerdict(namespace, "Namespace", namespace, check.Finding{
			Reason:  ippoolv1.MoveInterruptedReason,
			Message: "The target has an unfinished move of this namespace, and nothing shows that it came from this source. If it did, finish it by naming it with -n.",
		}))
		return true
	})
}

// hasLeftHere reports whether the source reserves the IPs that a namespace has on the target, as it does with all that leaves.
func (d *planner) hasLeftHere(namespace string) bool {
	for _, pool := range d.target.Pools {
		ns := facts.NewIndex(pool.Facts).Namespace(namespace)
		if ns == nil || pool.Pool == nil || pool.Kind.External || !ns.Ledger.IsCopy() {
			continue
		}
		reserved := d.source.Inventory.ReservationsOn(pool.Pool.Network).IPs()
		for address := range ns.Addresses {
			if !reserved.Contains(address.IP) {
				return false
			}
		}
	}
	return true
}

func (d *planner) add(namespace string) {
	source, target := d.sides(namespace)
	leg := &Leg{Namespace: namespace, Stage: recovery.NotStarted, Objects: source.Copied(), Credentials: d.credentials(namespace), needsRun: !source.IsEmpty()}
	d.legs[namespace] = leg
	d.StartsAlone = d.StartsAlone || leg.Objects.Any(func(o graph.Object) bool {
		_, found := d.target.Graph.Find(o.Identity())
		return o.Namespace == "" && !found && !d.source.Catalog.IsSurelyPool(o.Kind.GroupKind)
	})
	ways, err := recovery.Recover(source, target)
	if err != nil && !recovery.UnderWay(source, target) {
		// The two sides have nothing to do with each other yet, and the check says what is wrong with that.
		if source.IsEmpty() {
			leg.Stage = recovery.Moved
		}
		return
	}
	if err = cmp.Or(err, CannotFinish(ways)); err != nil {
		d.Verdicts = append(d.Verdicts, check.NewVerdict(namespace, "Namespace", namespace, check.Finding{
			Unsafe: true, Reason: ippoolv1.MoveInterruptedReason, Message: "An earlier move cannot be finished: " + err.Error() + ".",
		}))
	}
	// A class that other namespaces use is still on the source after its move, and is moved again.
	if leg.Stage = ways.Stage; leg.Stage == recovery.Moved && !source.IsEmpty() {
		leg.Stage = recovery.NotStarted
	}
	leg.Recovers, leg.needsRun = len(ways.Finish.Steps) > 0 || leg.IsUnderWay(), ways.Finish.MoveAgain || leg.Stage == recovery.NotStarted
}

// CannotFinish says why the command may not finish an interrupted move. To remove an object of the target's own is left to recover.
func CannotFinish(ways recovery.Ways) error {
	if ways.Finish.Refusal == nil && len(ways.Clashes) > 0 {
		return fmt.Errorf("the target has its own %s. See what is to be done with kubectl ippool recover", message.List(ways.Clashes.Titles()))
	}
	return ways.Finish.Refusal
}

// IsUnderWay reports whether an earlier run has begun the move and not ended it.
func (l Leg) IsUnderWay() bool {
	return l.Stage != recovery.NotStarted && l.Stage != recovery.Moved
}

func (d *planner) credentials(namespace string) (objects graph.Objects) {
	for _, pool := range d.source.Pools {
		if pool.Pool == nil || pool.Ref.Namespace != namespace {
			continue
		}
		for _, need := range pool.Pool.Needs {
			o, found := d.source.Graph.Find(graph.Identity{Kind: schema.GroupKind{Kind: need.Kind}, Namespace: namespace, Name: need.Name})
			_, onTarget := d.target.Graph.Find(o.Identity())
			if found && !onTarget && need.Owners.Fate == facts.NeedsLabel && !stored.HasMoveLabel(&need) {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

// wrap finds the IPPools that the namespaces lack. clusterctl copies every cluster-scoped pool with each of them,
// so one that has no IPPool at all gets one wherever it is used, or else in the namespace default.
func (d *planner) wrap() {
	isStarting := func(namespace string) bool {
		return d.legs[namespace] != nil && slices.Contains([]recovery.Stage{recovery.NotStarted, recovery.Paused, recovery.Blocked}, d.legs[namespace].Stage)
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(d.legs)), func(l *Leg) bool { return l.needsRun }) {
		return
	}
	var unused []observe.Sighting
	neverWrapped := map[ippoolv1.ProviderReference]sets.Set[string]{}
	for _, pool := range d.source.Pools {
		if pool.Concrete == nil || len(pool.IPPools) > 0 || stored.HasAnnotation(pool.Pool, ippoolv1.MarkerAnnotation) {
			continue
		}
		ref := ippoolv1.ProviderReference{APIVersion: pool.Concrete.GetAPIVersion(), Kind: pool.Ref.Kind, Name: pool.Ref.Name}
		neverWrapped[ref] = neverWrapped[ref].Union(sets.New(pool.Ref.Namespace))
		if x := facts.NewIndex(pool.Facts); pool.Kind.ClusterScoped && x.PoolMoves() && len(x.Occupied("")) == 0 {
			unused = append(unused, pool)
		}
	}
	for _, wrapper := range adopt.IPPools(d.source.Snapshot, d.source.Pools, "", false) {
		// Once clusterctl copies, a pool that was wrapped lacks its IPPool only because that has moved.
		in := neverWrapped[wrapper.Spec.ProviderRef]
		if leg := d.legs[wrapper.Namespace]; isStarting(wrapper.Namespace) || leg == nil && in.Has("") || leg != nil && leg.needsRun && in.HasAny("", wrapper.Namespace) {
			d.Wrappers = append(d.Wrappers, wrapper)
		}
	}
	d.Wrappers = append(d.Wrappers, adopt.IPPools(d.source.Snapshot, unused, metav1.NamespaceDefault, true)...)
	d.AwaitsMarks = len(d.Wrappers) > 0
}

func (d *planner) addLane(namespaces []string) {
	underWay := slices.ContainsFunc(namespaces, func(namespace string) bool { return d.legs[namespace].IsUnderWay() })
	var lane []Leg
	for _, namespace := range namespaces {
		leg := *d.legs[namespace]
		leg.Recovers = leg.Recovers || underWay && leg.Stage != recovery.Moved
		lane = append(lane, leg)
		if leg.needsRun && leg.Stage != recovery.Deleting {
			d.check(leg, underWay)
		}
	}
	// What is under way holds the pools and classes that the others need.
	first := slices.IndexFunc(lane, func(l Leg) bool { return l.IsUnderWay() })
	if first > 0 && !hasClassOf(d.source, lane[first].Namespace, namespaces) {
		lane = slices.Concat(lane[first:first+1], lane[:first], lane[first+1:])
	}
	d.Lanes = append(d.Lanes, lane)
}

// check adds the verdicts on a namespace from which nothing has been deleted, but for what follows from a move that is under way in its lane.
func (d *planner) check(leg Leg, underWay bool) {
	var follows []string
	if underWay {
		follows = append(follows, ippoolv1.HeldReason)
	}
	if leg.IsUnderWay() {
		follows = append(follows, ippoolv1.MoveBlockedReason, check.TerminatingReason, check.DeletedOnTargetReason, check.LeftoversReason)
	}
	for _, v := range check.Without(check.Move(d.source, &d.target, leg.Namespace), func(v check.Verdict, f check.Finding) bool {
		d.AwaitsMarks = d.AwaitsMarks || f.Reason == check.NotProtectedReason
		return f.Handled || slices.Contains(follows, f.Reason) || d.comesAlong(v, f)
	}) {
		// A provider or a cluster-scoped pool has the same verdict in many namespaces.
		if !slices.ContainsFunc(d.Verdicts, func(known check.Verdict) bool {
			return known.Kind == v.Kind && known.Pool == v.Pool && (known.Namespace == v.Namespace || v.Namespace == "") && slices.Equal(known.Findings, v.Findings)
		}) {
			d.Verdicts = append(d.Verdicts, v)
		}
	}
}

// comesAlong reports whether a warning is about namespaces that are part of this move.
func (d *planner) comesAlong(v check.Verdict, f check.Finding) bool {
	stays := func(namespace string) bool { return d.legs[namespace] == nil }
	switch f.Reason {
	case check.TemplateStaysReason:
		return !d.source.Graph.In(v.Namespace).Any(func(o graph.Object) bool { return o.Class.Name == v.Pool && stays(o.Class.Namespace) })
	case ippoolv1.SharedPoolReason:
		return !slices.ContainsFunc(d.source.Pools, func(pool observe.Sighting) bool {
			return pool.Kind.ClusterScoped && pool.Ref.Name == v.Pool && slices.ContainsFunc(users(pool), stays)
		})
	}
	return false
}
