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

// addressLists checks the caches against the API server before a ledger is frozen. All pools of a namespace freeze at about
// the same time, so one list of its addresses serves as many as it is late enough for.
type addressLists struct {
	live client.Reader

	mu sync.Mutex
	// The last list: its namespace, the time before it was asked for, and the addresses by their pool.
	namespace string
	asOf      time.Time
	addresses map[string]sets.Set[types.UID]
}

// wait returns how long it is until confirm may be called for that time.
func (l *addressLists) wait(ref facts.Ref, since time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.namespace != ref.Namespace || !l.asOf.Before(since) {
		return 0
	}
	return time.Until(l.asOf.Add(listInterval))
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
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.namespace != ref.Namespace || l.asOf.Before(since) {
		now := time.Now()
		var list ipamv1.IPAddressList
		if err := l.live.List(ctx, &list, client.InNamespace(ref.Namespace)); err != nil {
			return nil, err
		}
		l.namespace, l.asOf, l.addresses = ref.Namespace, now, map[string]sets.Set[types.UID]{}
		for i := range list.Items {
			key := observe.IndexKey(&list.Items[i])
			if l.addresses[key] == nil {
				l.addresses[key] = sets.New[types.UID]()
			}
			l.addresses[key].Insert(list.Items[i].UID)
		}
	}
	return l.addresses[ref.String()], nil
}
