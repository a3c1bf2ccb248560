package ippool

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/writes"
)

// poolState is all that the reconciler remembers about one pool. To lose it, as a crash does, costs only time.
type poolState struct {
	// load says how long to gather the pool's events. The watches and the metrics read these three.
	load atomic.Pointer[load]
	// attention is nil for a pool that is not wrapped. It heeds every Cluster from before the pool is observed
	// until its plan is applied, so that no event is missed.
	attention atomic.Pointer[writes.Attention]
	readings  atomic.Pointer[[]reading]

	// replaced has the versions of objects that our own writes replaced, until the caches no longer show them.
	// Each step counts on the steps before it, so none may be decided from such a version.
	replaced   sets.Set[version]
	replacedMu sync.Mutex
	// countsWritten is when each namespace last got a status that changed nothing but counts.
	countsWritten map[string]time.Time
	// lastReasons has what each waiting claim was last told in an event.
	lastReasons map[types.UID]string
}

type version struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(obj metav1.Object) version {
	return version{uid: obj.GetUID(), resourceVersion: obj.GetResourceVersion()}
}

func (s *poolState) noteWrite(before, after metav1.Object) {
	s.replacedMu.Lock()
	defer s.replacedMu.Unlock()
	if versionOf(before) != versionOf(after) {
		s.replaced.Insert(versionOf(before))
	}
}

// isAheadOf reports whether the facts include a replaced version. Once they do not, it forgets the writes.
func (s *poolState) isAheadOf(f facts.Facts) bool {
	if len(s.replaced) == 0 {
		return false
	}
	stale := f.Pool != nil && s.replaced.Has(versionOf(f.Pool))
	for _, ippool := range f.IPPools {
		stale = stale || s.replaced.Has(versionOf(ippool))
	}
	for i := range f.Claims {
		stale = stale || s.replaced.Has(versionOf(&f.Claims[i]))
	}
	if !stale {
		s.replaced = sets.New[version]()
	}
	return stale
}

// poolStates has the state of each pool that the manager looks after.
type poolStates struct {
	mu    sync.RWMutex
	byRef map[facts.Ref]*poolState
}

func newPoolStates() *poolStates {
	return &poolStates{byRef: map[facts.Ref]*poolState{}}
}

// of returns a pool's state, which is new if it had none.
func (p *poolStates) of(ref facts.Ref) *poolState {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byRef[ref] == nil {
		p.byRef[ref] = &poolState{replaced: sets.New[version](), countsWritten: map[string]time.Time{}}
	}
	return p.byRef[ref]
}

func (p *poolStates) forget(ref facts.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byRef, ref)
}

func (p *poolStates) loadOf(ref facts.Ref) load {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if state := p.byRef[ref]; state != nil {
		return ptr.Deref(state.load.Load(), load{})
	}
	return load{}
}

// all iterates under the lock, so the loop must not add or forget a state.
func (p *poolStates) all(yield func(facts.Ref, *poolState) bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	maps.All(p.byRef)(yield)
}

// wrapped returns the wrapped pools whose attention matches.
func (p *poolStates) wrapped(match func(facts.Ref, writes.Attention) bool) (refs []facts.Ref) {
	for ref, state := range p.all {
		if attention := state.attention.Load(); attention != nil && match(ref, *attention) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func anyPool(facts.Ref, writes.Attention) bool { return true }
