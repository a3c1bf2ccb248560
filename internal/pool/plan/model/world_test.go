package model

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

// schedule is a starting position and all that then happens.
type schedule struct {
	ClusterScoped bool
	// Shared gives a cluster-scoped pool a second namespace.
	Shared bool
	// NoCluster leaves the namespaces without a Cluster, so that they move by spec.paused.
	NoCluster bool
	// GitOps puts nothing (0), the pool (1), or the pool and the IPPools (2) on the target first.
	GitOps int
	// Remakes has GitOps make a pool again that has moved away. Splits has the operator divide a shared one.
	Remakes, Splits bool
	Claims          int
	// Seed orders clusterctl's requests. Each choice picks an actor and its next steps; zero picks none.
	Seed    uint64
	Choices []uint64
}

// safeguard is one that a schedule can run without, to show that the model needs it.
type safeguard string

const (
	poolFence         safeguard = "the pool fence"
	claimFence        safeguard = "the claim fence"
	blockMove         safeguard = "block-move"
	ledgerCheck       safeguard = "the ledger check"
	addressGuard      safeguard = "the guard on addresses"
	listingRule       safeguard = "the rule of the listing"
	sourcePolicy      safeguard = "the policy on the source of an aborted move"
	reservations      safeguard = "the reservation of what leaves"
	reservationPolicy safeguard = "the policy on reserved addresses"
	restoreHold       safeguard = "the hold of a restored pool"
	targetPolicy      safeguard = "the policy on the target of an aborted move"
)

// world is two management clusters, clusterctl and an operator.
type world struct {
	schedule
	without safeguard
	ref     provider.Ref
	now     time.Time
	order   *rand.Rand
	uids    int

	sides   [2]*side
	tenants []*tenant
	run     *run
	// survivor is a run of clusterctl that was not stopped before recover began.
	survivor  *run
	restoring bool
	// backup has the objects that were last backed up.
	backup []*object
	// divided is true from the end of a split until the next begins.
	divided bool
	// inUse has every claim that the operator has made and not deleted, with its IP once it has one.
	inUse map[key]netip.Addr
	// reached has the stated limits that the schedule has come to.
	reached []limit
	// bounces counts the namespaces that were moved on before their shared pool had finished arriving.
	bounces int
	broken  error

	tracing bool
	trace   []string
}

// tenant is a namespace that uses the pool.
type tenant struct {
	namespace string
	home      *side
	// unfinished is true from the start of a move until a run of it succeeds.
	unfinished bool
}

func newObject(k key) object {
	return object{kind: k.kind, ObjectMeta: metav1.ObjectMeta{Namespace: k.namespace, Name: k.name}}
}

func clusterIn(namespace string) key { return key{clusterKind, namespace, "cluster"} }
func ippoolIn(namespace string) key  { return key{ippoolKind, namespace, "ippool"} }

func (w *world) other(s *side) *side {
	if s == w.sides[0] {
		return w.sides[1]
	}
	return w.sides[0]
}

// play runs a schedule, and returns the first promise that it breaks.
func play(s schedule, without safeguard, tracing bool) (trace string, broken error) {
	w := &world{
		schedule: s, without: without, tracing: tracing, now: time.Unix(1e9, 0), order: rand.New(rand.NewPCG(s.Seed, 0)),
		ref: provider.Ref{Group: "ipam", Kind: "Pool", Namespace: "one", Name: "range"}, inUse: map[key]netip.Addr{},
	}
	w.setUp()
	for i, choice := range s.Choices {
		if choice != 0 && w.broken == nil {
			w.act(rand.New(rand.NewPCG(choice, s.Seed+uint64(i))))
		}
	}
	w.windUp()
	return strings.Join(w.trace, "\n"), w.broken
}

func (w *world) setUp() {
	a, b := &side{world: w, name: "A"}, &side{world: w, name: "B", unused: true}
	w.sides, w.tenants = [2]*side{a, b}, []*tenant{{namespace: "one", home: a}}
	if w.ClusterScoped {
		if w.ref.Namespace = ""; w.Shared {
			w.tenants = append(w.tenants, &tenant{namespace: "two", home: a})
		}
	}
	pool := newObject(key{poolKind, w.ref.Namespace, w.ref.Name})
	if a.put(pool); w.GitOps > 0 {
		b.put(pool)
	}
	b.unused = w.GitOps > 0
	for _, t := range w.tenants {
		if a.put(newObject(ippoolIn(t.namespace))); w.GitOps > 1 {
			b.put(newObject(ippoolIn(t.namespace)))
		}
		if !w.NoCluster {
			a.put(newObject(clusterIn(t.namespace)))
		}
		for range w.Claims + 1 {
			w.createClaim(t, w.order)
		}
	}
	w.settle()
	// A gap makes any re-allocation show.
	w.deleteClaim(a, a.all(claimKind)[0])
	w.settle()
	w.trace = nil
}

// act lets one actor take up to eight steps.
func (w *world) act(r *rand.Rand) {
	s, t := w.sides[r.IntN(2)], w.tenants[r.IntN(len(w.tenants))]
	repeat := func(step func() bool) {
		for n := 1 + r.IntN(8); n > 0 && w.broken == nil && step(); n-- {
			w.checkOneSideServes()
		}
	}
	switch n := r.IntN(100); {
	case n < 30:
		repeat(s.stepManager)
	case n < 42 && w.survivor != nil:
		repeat(w.stepSurvivor)
	case n < 55:
		repeat(w.stepClusterctl)
	case n < 67:
		repeat(s.stepProvider)
	case n < 70:
		s.syncProvider()
	case n < 77:
		w.tick()
	case n < 79:
		s.crashManager()
	case n < 85:
		s.restartManager()
	default:
		w.operate(t, r)
	}
	w.checkOneSideServes()
}

// tick lets a second pass, which is as far as a provider lags.
func (w *world) tick() {
	if n := len(w.trace); n > 0 && w.trace[n-1] != "time passes" {
		w.log("time passes")
	}
	w.now = w.now.Add(time.Second)
	for _, s := range w.sides {
		s.syncProvider()
	}
}

// exhaust runs the steps in turn, and lets time pass, until none has more to do.
func (w *world) exhaust(waiting func() bool, steps ...func() bool) {
	for range 2000 {
		busy := false
		for _, step := range steps {
			if w.broken == nil && step() {
				busy = true
				w.checkOneSideServes()
			}
		}
		if !busy && (w.broken != nil || !waiting()) {
			return
		} else if !busy {
			w.tick()
		}
	}
	w.fail(comesToRest, "the world does not come to rest")
}

func (s *side) managerWaits() bool {
	return !s.lost && !s.manager.due.IsZero()
}

func (w *world) settleManager(s *side) {
	s.restartManager()
	// Only the provider can end the wake-ups of a claim.
	end := w.now.Add(2 * move.ClusterctlGrace)
	w.exhaust(func() bool { return s.managerWaits() && w.now.Before(end) }, s.stepManager)
}

// settle runs everything but the operator until it comes to rest.
func (w *world) settle() {
	var steps []func() bool
	for _, s := range w.sides {
		s.restartManager()
		steps = append(steps, s.stepManager, func() bool { s.syncProvider(); return s.stepProvider() })
	}
	w.exhaust(func() bool {
		return slices.ContainsFunc(w.sides[:], (*side).managerWaits)
	}, append(steps, w.stepClusterctl, w.stepSurvivor)...)
}

// windUp finishes every move that was begun, and checks where that ends.
func (w *world) windUp() {
	w.log("the operator finishes what was begun")
	w.settle()
	w.survivor = nil
	// One namespace's pause can keep another's claim from getting back the address that its move waits for.
	for range w.tenants {
		for _, t := range w.tenants {
			w.stopIfBlocked()
			w.mend(t)
			w.finishMove(t)
		}
	}
	// Namespaces on both sides may each be waiting for the other.
	if last := w.tenants[len(w.tenants)-1]; last.home != w.tenants[0].home && !last.home.serves() && !w.tenants[0].home.serves() {
		last.unfinished = true
		w.finishMove(last)
	}
	for _, t := range w.tenants {
		t.home.resumeRestored(t.namespace)
	}
	w.settle()
	w.checkTheEnd()
}

func (w *world) finishMove(t *tenant) {
	for tries := 0; t.unfinished && w.run == nil && w.broken == nil && tries < 3; tries++ {
		t.home.unpause(t.namespace)
		w.settle()
		w.move(t)
		w.settle()
	}
	if w.run == nil {
		t.home.unpause(t.namespace)
		w.settle()
	}
}

func (w *world) log(format string, args ...any) {
	if w.tracing && w.broken == nil {
		w.trace = append(w.trace, fmt.Sprintf(format, args...))
	}
}

func describe(o *object) string {
	if o == nil {
		return "gone"
	}
	text := fmt.Sprintf("paused=%t", o.has(clusterv1.PausedAnnotation))
	if _, state, ok := strings.Cut(o.Annotations[ippoolv1.MarkerAnnotation], `"uid":`); ok {
		return text + " " + state
	}
	if l, err := ledger.Decode(o.Annotations[ippoolv1.LedgerAnnotation]); err == nil {
		return fmt.Sprintf("block-move=%t of=%s held=%t own=%v rest=%v others=%d",
			o.has(clusterctlv1.BlockMoveAnnotation), l.IPPoolUID, l.Held, l.Own.Ranges(), l.Rest.Ranges(), len(l.Others))
	}
	return text
}
