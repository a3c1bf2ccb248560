package ippool

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// listInterval is the least time between two lists of one namespace. Each has the API server read all of its
// addresses from etcd, so pools that are paused one after another must share them.
const listInterval = 500 * time.Millisecond

const listKeptFor = time.Minute

// addressLists checks the caches against the API server before a ledger is frozen. All pools of a namespace freeze at about
// the same time, so one list of its addresses serves as many as it is late enough for.
type addressLists struct {
	live client.Reader
	// recent has the *addressList of each namespace that has needed one within listKeptFor.
	recent sync.Map
}

type addressList struct {
	mu sync.Mutex
	// asOf is the time before the list was asked for, and byPool has the addresses.
	asOf   time.Time
	byPool map[string]sets.Set[types.UID]
}

func (l *addressLists) of(namespace string) *addressList {
	list, known := l.recent.LoadOrStore(namespace, &addressList{})
	if !known {
		time.AfterFunc(listKeptFor, func() { l.recent.Delete(namespace) })
	}
	return list.(*addressList)
}

// wait returns how long it is until confirm may be called for that time.
func (l *addressLists) wait(ref facts.Ref, since time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	last := l.of(ref.Namespace)
	last.mu.Lock()
	defer last.mu.Unlock()
	if !last.asOf.Before(since) {
		return 0
	}
	return time.Until(last.asOf.Add(listInterval))
}

// confirm reports whether the facts have exactly the addresses that the API server had at some moment since a time,
// each with its claim. If not, the caller reads everything from the API server.
func (l *addressLists) confirm(ctx context.Context, o *observe.Observation, since time.Time) bool {
	stored, err := l.read(ctx, o.Ref, since)
	claims := make(sets.Set[types.NamespacedName], len(o.Claims))
	for i := range o.Claims {
		claims.Insert(types.NamespacedName{Namespace: o.Claims[i].Namespace, Name: o.Claims[i].Name})
	}
	return err == nil && stored.Len() == len(o.Addresses) && !slices.ContainsFunc(o.Addresses, func(a facts.Address) bool {
		return !stored.Has(a.UID) || !claims.Has(types.NamespacedName{Namespace: a.Namespace, Name: a.Claim})
	})
}

func (l *addressLists) read(ctx context.Context, ref facts.Ref, since time.Time) (sets.Set[types.UID], error) {
	last := l.of(ref.Namespace)
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.asOf.Before(since) {
		now := time.Now()
		var list ipamv1.IPAddressList
		if err := l.live.List(ctx, &list, client.InNamespace(ref.Namespace)); err != nil {
			return nil, err
		}
		last.asOf, last.byPool = now, map[string]sets.Set[types.UID]{}
		for i := range list.Items {
			key := observe.IndexKey(&list.Items[i])
			if last.byPool[key] == nil {
				last.byPool[key] = sets.New[types.UID]()
			}
			last.byPool[key].Insert(list.Items[i].UID)
		}
	}
	return last.byPool[ref.String()], nil
}
