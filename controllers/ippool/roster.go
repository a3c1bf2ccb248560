package ippool

import (
	"maps"
	"slices"
	"sync"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

// roster has the pools that the manager looks after, each with the attention of its last plan.
// A pool heeds every Cluster from before it is observed until its plan is applied, so it misses no event.
type roster struct {
	mu    sync.Mutex
	pools map[plan.Ref]plan.Attention
}

func (r *roster) put(ref plan.Ref, attention plan.Attention) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools == nil {
		r.pools = map[plan.Ref]plan.Attention{}
	}
	r.pools[ref] = attention
}

func (r *roster) forget(ref plan.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pools, ref)
}

func (r *roster) all() []plan.Ref {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.pools))
}

// heeding returns the pools to which it matters that a Cluster went from one state to another.
func (r *roster) heeding(before, after plan.Cluster) (refs []plan.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ref, attention := range r.pools {
		if (ref.Namespace == "" || ref.Namespace == after.Namespace) && (attention.Heeds(before) || attention.Heeds(after)) {
			refs = append(refs, ref)
		}
	}
	return refs
}
