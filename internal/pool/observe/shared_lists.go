package observe

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SharedLists lets callers share a list that was begun after each of them had asked, and so is as fresh as one of their own.
// All pools of a namespace ask for the same lists at the start of a move. The zero value is ready for use.
type SharedLists struct {
	mu     sync.Mutex
	wanted map[wantedList]*sharedList
}

type wantedList struct {
	kind      reflect.Type
	namespace string
}

type sharedList struct {
	// callers is guarded by the lock of the SharedLists.
	callers int
	mu      sync.Mutex
	begun   time.Time
	items   []runtime.Object
}

// list fills a list with objects that must not be modified.
func (s *SharedLists) list(ctx context.Context, from client.Reader, list client.ObjectList, namespace string) error {
	asked, key := time.Now(), wantedList{reflect.TypeOf(list), namespace}
	last := s.join(key)
	defer s.leave(key, last)
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.begun.After(asked) {
		return meta.SetList(list, last.items)
	}
	begun := time.Now()
	if err := from.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return err
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err == nil {
		last.begun, last.items = begun, items
	}
	return err
}

func (s *SharedLists) join(key wantedList) *sharedList {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wanted == nil {
		s.wanted = map[wantedList]*sharedList{}
	}
	if s.wanted[key] == nil {
		s.wanted[key] = &sharedList{}
	}
	s.wanted[key].callers++
	return s.wanted[key]
}

func (s *SharedLists) leave(key wantedList, l *sharedList) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.callers--; l.callers == 0 {
		delete(s.wanted, key)
	}
}
