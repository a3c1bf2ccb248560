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
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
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
	Claims int
	// Seed orders clusterctl's requests. Each choice picks an actor and its next steps; zero picks none.
	Seed    uint64
	Choices []uint64
}

// guard is a safeguard that a schedule can run without, to show that the model needs it.
type guard string

const (
	poolFence   guard = "the pool fence"
	claimFence  guard = "the claim fence"
	blockMove   guard = "block-move"
	ledgerCheck guard = "the ledger check"
)

// world is two management clusters, clusterctl and an operator.
type world struct {
	schedule
	without guard
	ref     plan.Ref
	now     time.Time
	order   *rand.Rand
	uids    int

	sides     [2]*side
	tenants   []*tenant
	run       *run
	restoring bool

	// inUse has every claim that the operator has made and not deleted, with its IP once it has one.
	inUse map[key]netip.Addr
	// raced is true once an address has come or gone behind clusterctl's back: then the target must hold.
	raced bool
	// pastLimits is true once the schedule has gone where the runbook promises nothing.
	pastLimits bool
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
func play(s schedule, without guard, tracing bool) (trace string, broken error) {
	w := &world{
		schedule: s, without: without, tracing: tracing, now: time.Unix(1e9, 0), order: rand.New(rand.NewPCG(s.Seed, 0)),
		ref: plan.Ref{Group: "ipam", Kind: "Pool", Namespace: "one", Name: "range"}, inUse: map[key]netip.Addr{},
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

// operate is an operator who keeps to the runbook.
func (w *world) operate(t *tenant, r *rand.Rand) {
	moving := w.run != nil && w.run.tenant == t
	switch n := r.IntN(30); {
	case w.restoring && w.run != nil:
	case n < 6:
		w.createClaim(t, r)
	case n < 10:
		if claims := t.home.all(claimKind); len(claims) > 0 {
			if claim := claims[r.IntN(len(claims))]; claim.Namespace == t.namespace {
				w.deleteClaim(t.home, claim)
			}
		}
	case n < 13 && w.run != nil:
		w.log("clusterctl is killed")
		w.run = nil
	case n < 17 && !moving:
		t.home.unpause(t.namespace)
	case n < 18 && !moving && !t.unfinished:
		w.log("%s: the operator pauses %s", t.home.name, ippoolIn(t.namespace))
		t.home.change(ippoolIn(t.namespace), func(o *object) { o.paused = true })
	case w.run != nil || w.restoring:
	case n < 20 && len(w.tenants) == 1 && t.home == w.sides[0] && !t.unfinished && len(w.sides[1].objects) == 0:
		w.settle()
		w.startRestore(t, r.IntN(2) == 0)
	default:
		w.move(t)
	}
}

// move starts clusterctl. A source without block-move is first given time to catch up, and so is a cluster-scoped
// pool that the namespace may be coming back to: the runbook says to wait for Ready.
// A run that was stopped in its head start has left no pause to undo, and is started again at once.
func (w *world) move(t *tenant) {
	t.home.unpause(t.namespace)
	ippool := t.home.get(ippoolIn(t.namespace))
	if w.NoCluster {
		t.home.change(ippoolIn(t.namespace), func(o *object) { o.paused = true })
	}
	if w.ClusterScoped {
		w.settleManager(w.other(t.home))
	}
	cluster := t.home.get(clusterIn(t.namespace))
	again := cluster != nil && plan.Cluster{PausingSince: plan.PausingSince(cluster)}.IsPausing(w.now)
	if !again && (ippool == nil || !ippool.has(clusterctlv1.BlockMoveAnnotation)) {
		w.settleManager(t.home)
		w.tick()
	}
	if w.Shared && !t.unfinished && t.home.isArriving(t.namespace) {
		w.bounces++
	}
	w.startMove(t)
}

func (s *side) unpause(namespace string) {
	for _, k := range []key{clusterIn(namespace), ippoolIn(namespace)} {
		if o := s.get(k); o != nil && o.paused {
			s.log("%s: the operator unpauses %s", s.name, k)
			s.change(k, func(o *object) { o.paused, o.byClusterctl = false, false })
		}
	}
}

func (w *world) createClaim(t *tenant, r *rand.Rand) {
	w.uids++
	claim := newObject(key{claimKind, t.namespace, fmt.Sprint("c", w.uids)})
	if t.home.get(clusterIn(t.namespace)) != nil {
		claim.owned, claim.named = r.IntN(2) == 0, r.IntN(3) == 0
	}
	w.log("%s: the operator creates %s (owned=%t, named=%t)", t.home.name, claim.key(), claim.owned, claim.named)
	w.inUse[claim.key()] = netip.Addr{}
	t.home.put(claim)
}

func (w *world) deleteClaim(s *side, claim *object) {
	w.log("%s: the operator deletes %s", s.name, claim.key())
	delete(w.inUse, claim.key())
	// Until the manager has removed a stale annotation, it takes this for clusterctl's doing and misses the address.
	w.raced = w.raced || claim.has(clusterctlv1.DeleteForMoveAnnotation)
	s.delete(claim.key())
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
	w.fail("the world does not come to rest")
}

func (s *side) managerWaits() bool {
	return !s.lost && !s.manager.due.IsZero()
}

func (w *world) settleManager(s *side) {
	s.restartManager()
	w.exhaust(s.managerWaits, s.stepManager)
}

// settle runs everything but the operator until it comes to rest.
func (w *world) settle() {
	var steps []func() bool
	for _, s := range w.sides {
		s.restartManager()
		steps = append(steps, s.stepManager, func() bool { s.syncProvider(); return s.stepProvider() })
	}
	w.exhaust(func() bool {
		return slices.ContainsFunc(w.sides[:], (*side).managerWaits) || w.run != nil && w.now.Before(w.run.admitted)
	}, append(steps, w.stepClusterctl)...)
}

// windUp finishes every move that was begun, and checks where that ends.
func (w *world) windUp() {
	w.log("the operator finishes what was begun")
	w.settle()
	for _, t := range w.tenants {
		w.finishMove(t)
	}
	// Namespaces on both sides may each be waiting for the other.
	if last := w.tenants[len(w.tenants)-1]; last.home != w.tenants[0].home && !last.home.serves() && !w.tenants[0].home.serves() {
		last.unfinished = true
		w.finishMove(last)
	}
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
