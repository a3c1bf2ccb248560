package ippool

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

// writeLog remembers the versions of objects that our own writes replaced, until the caches no longer show them.
// Each step of a plan counts on the steps before it, so none may be decided from such a version.
type writeLog struct {
	mu       sync.Mutex
	replaced map[plan.Ref]sets.Set[version]
}

type version struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(obj metav1.Object) version {
	return version{uid: obj.GetUID(), resourceVersion: obj.GetResourceVersion()}
}

func (l *writeLog) record(ref plan.Ref, before, after metav1.Object) {
	if versionOf(before) == versionOf(after) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replaced == nil {
		l.replaced = map[plan.Ref]sets.Set[version]{}
	}
	if l.replaced[ref] == nil {
		l.replaced[ref] = sets.New[version]()
	}
	l.replaced[ref].Insert(versionOf(before))
}

// isAheadOf reports whether the facts include a replaced version. Once they do not, it forgets the pool's writes.
func (l *writeLog) isAheadOf(f plan.Facts) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	replaced := l.replaced[f.Ref]
	if len(replaced) == 0 {
		return false
	}
	stale := f.Pool != nil && replaced.Has(versionOf(f.Pool))
	for _, ippool := range f.IPPools {
		stale = stale || replaced.Has(versionOf(ippool))
	}
	for i := range f.Claims {
		stale = stale || replaced.Has(versionOf(&f.Claims[i]))
	}
	if !stale {
		delete(l.replaced, f.Ref)
	}
	return stale
}

func (l *writeLog) forget(ref plan.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.replaced, ref)
}
