package ippool

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// poolState is all that the reconciler remembers about one pool. To lose it, as a crash does, costs only time.
type poolState struct {
	// claims is their number at the last reconcile. The watches and the metrics read these three.
	claims atomic.Int64
	// attention is nil for a pool that is not wrapped. It heeds every Cluster from before the pool is observed
	// until its plan is applied, so that no event is missed.
	attention atomic.Pointer[plan.Attention]
	readings  atomic.Pointer[[]reading]

	// written has the versions that our own writes gave objects, until the caches show them.
	// Each step counts on the steps before it, so none may be decided from an older version.
	written   map[types.UID]string
	writtenMu sync.Mutex

	// lastReasons has what each waiting claim was last told in an event.
	lastReasons map[types.UID]string
}

func (s *poolState) noteWrite(obj metav1.Object) {
	s.writtenMu.Lock()
	defer s.writtenMu.Unlock()
	s.written[obj.GetUID()] = obj.GetResourceVersion()
}

// isAheadOf reports whether the facts have an object from before our write to it. Once they do not, it forgets the writes.
func (s *poolState) isAheadOf(f facts.Facts) bool {
	isOld := func(obj metav1.Object) bool {
		version, written := s.written[obj.GetUID()]
		if !written {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), version)
		return err == nil && order < 0
	}
	stale := f.Pool != nil && isOld(f.Pool) || slices.ContainsFunc(f.IPPools, func(p facts.IPPool) bool { return isOld(p) })
	for i := 0; i < len(f.Claims) && !stale; i++ {
		stale = isOld(&f.Claims[i])
	}
	if !stale {
		s.written = map[types.UID]string{}
	}
	return stale
}

// poolStates has the state of each pool that the manager looks after.
type poolStates struct {
	mu    sync.RWMutex
	byRef map[provider.Ref]*poolState
}

func newPoolStates() *poolStates {
	return &poolStates{byRef: map[provider.Ref]*poolState{}}
}

// of returns a pool's state, which is new if it had none.
func (p *poolStates) of(ref provider.Ref) *poolState {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byRef[ref] == nil {
		p.byRef[ref] = &poolState{written: map[types.UID]string{}}
	}
	return p.byRef[ref]
}

func (p *poolStates) forget(ref provider.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byRef, ref)
}

func (p *poolStates) claimsOf(ref provider.Ref) int64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if state := p.byRef[ref]; state != nil {
		return state.claims.Load()
	}
	return 0
}

// all iterates under the lock, so the loop must not add or forget a state.
func (p *poolStates) all(yield func(provider.Ref, *poolState) bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	maps.All(p.byRef)(yield)
}

// wrapped returns the wrapped pools whose attention matches.
func (p *poolStates) wrapped(match func(provider.Ref, plan.Attention) bool) (refs []provider.Ref) {
	for ref, state := range p.all {
		if attention := state.attention.Load(); attention != nil && match(ref, *attention) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func anyPool(provider.Ref, plan.Attention) bool { return true }
