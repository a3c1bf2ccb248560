package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// view is the facts, sorted by namespace and with our annotations read.
type view struct {
	Facts
	marker marker
	// foreign is true if the marker was written elsewhere, so that a missing pause is not an operator's doing.
	foreign bool
	// spaces has the namespaces that use the pool or that the marker holds it for, in order.
	spaces []*space
	byName map[string]*space
	// present has the IP of every address in every namespace.
	present ledger.Set
	// reservations are the addresses that stand in for those of namespaces that have left, in order.
	reservations []*Address
	// allocations and full are set by the first calls to holders and isFull.
	allocations *facts.Allocations
	full        *bool
}

// space is one namespace's share of the pool. A namespaced pool has exactly one.
type space struct {
	name string
	// ippool is the IPPool that wraps the pool here, if any, and record its ledger.
	ippool *IPPool
	record record
	// claims is in order of name. addressOf has those that have an address, and wants those that want a certain IP.
	claims    []*Claim
	addressOf map[string]*Address
	wants     map[string]stored.Want
	orphans   []*Address
	clusters  []Cluster
	// own has the IPs that are here with their claims, and releasing those of them whose claim is being deleted.
	own, releasing ledger.Set
}

// record is what an IPPool's ledger annotation amounts to.
type record struct {
	ledger.Ledger
	state recordState
	err   error
}

// recordState is ordered by how strongly it makes an IPPool the one that wraps the pool.
type recordState int

const (
	noLedger recordState = iota
	atRest
	departing
	unreadable
	copied
)

// holds reports whether the ledger must be satisfied before the pool may allocate.
func (r record) holds() bool {
	return r.state >= departing
}

func readRecord(ref Ref, ippool *IPPool) record {
	value, ok := ippool.Annotations[ippoolv1.LedgerAnnotation]
	if !ok {
		return record{}
	}
	l, err := ledger.Decode(value)
	switch {
	case err != nil:
		return record{state: unreadable, err: err}
	case l.IPPool != ippool.Name || l.Pool != ref.String():
		return record{}
	case l.IPPoolUID != ippool.UID:
		return record{Ledger: l, state: copied}
	case l.Held:
		return record{Ledger: l, state: departing}
	default:
		return record{Ledger: l, state: atRest}
	}
}

// IsArriving reports whether an IPPool is a copy whose ledger has yet to be satisfied.
func IsArriving(ippool *ippoolv1.IPPool) bool {
	l, err := ledger.Decode(ippool.Annotations[ippoolv1.LedgerAnnotation])
	return err == nil && l.IPPool == ippool.Name && l.IPPoolUID != ippool.UID
}

func survey(f Facts) *view {
	v := &view{Facts: f, byName: map[string]*space{}}
	if f.Pool != nil {
		v.marker, v.foreign = readMarker(f.Ref, f.Pool)
	}
	for _, h := range v.marker.Holds {
		v.space(h.Namespace)
	}
	for i := range f.IPPools {
		v.space(f.IPPools[i].Namespace).offer(&f.IPPools[i], readRecord(f.Ref, &f.IPPools[i]))
	}
	pool := f.Ref.String()
	for i := range f.Claims {
		claim := &f.Claims[i]
		s := v.space(claim.Namespace)
		s.claims = append(s.claims, claim)
		if want := stored.WantOf(pool, claim); want.IsSet() {
			s.wants[claim.Name] = want
		}
	}
	v.sortAddresses()
	if s, ok := v.byName[f.Ref.Namespace]; ok {
		s.clusters = make([]Cluster, 0, len(f.Clusters))
	}
	for _, cluster := range f.Clusters {
		if s, ok := v.byName[cluster.Namespace]; ok {
			s.clusters = append(s.clusters, cluster)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.byName)) {
		s := v.byName[name]
		slices.SortFunc(s.claims, func(a, b *Claim) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(s.orphans, func(a, b *Address) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(s.clusters, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
		v.spaces = append(v.spaces, s)
	}
	return v
}

func (v *view) space(name string) *space {
	if v.byName[name] == nil {
		v.byName[name] = &space{name: name, addressOf: map[string]*Address{}, wants: map[string]stored.Want{}}
	}
	return v.byName[name]
}

// offer makes ippool the namespace's IPPool if it has the best right: a ledger, then age, then name.
func (s *space) offer(ippool *IPPool, r record) {
	if s.ippool == nil || cmp.Or(
		cmp.Compare(s.record.state, r.state),
		ippool.CreationTimestamp.Compare(s.ippool.CreationTimestamp.Time),
		cmp.Compare(ippool.Name, s.ippool.Name),
	) < 0 {
		s.ippool, s.record = ippool, r
	}
}

// sortAddresses pairs addresses with claims. What clusterctl has begun to delete no longer counts as present.
func (v *view) sortAddresses() {
	claims := make(map[types.NamespacedName]*Claim, len(v.Claims))
	for i, claim := range v.Claims {
		claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = &v.Claims[i]
	}
	present := make([]netip.Addr, 0, len(v.Addresses))
	own, releasing := map[*space][]netip.Addr{}, map[*space][]netip.Addr{}
	for i := range v.Addresses {
		address := &v.Addresses[i]
		if !deletedForMove(address) {
			present = append(present, address.IP)
		}
		claim, ok := claims[types.NamespacedName{Namespace: address.Namespace, Name: address.Claim}]
		if !ok && facts.MovedFrom(address) != "" {
			v.reservations = append(v.reservations, address)
			continue
		}
		s := v.space(address.Namespace)
		if !ok {
			s.orphans = append(s.orphans, address)
			continue
		}
		s.addressOf[claim.Name] = address
		if !deletedForMove(address) && !deletedForMove(claim) {
			own[s] = append(own[s], address.IP)
		}
		if deletedForGood(claim) {
			releasing[s] = append(releasing[s], address.IP)
		}
	}
	slices.SortFunc(v.reservations, func(a, b *Address) int { return a.IP.Compare(b.IP) })
	v.present = ledger.SetOf(present...)
	for s := range own {
		s.own, s.releasing = ledger.SetOf(own[s]...), ledger.SetOf(releasing[s]...)
	}
}

func (s *space) hasAddress(claim metav1.Object) bool {
	_, ok := s.addressOf[claim.GetName()]
	return ok
}

// addresses returns the namespace's addresses in order: those with a claim, then those without.
func (s *space) addresses() []*Address {
	all := make([]*Address, 0, s.addressCount())
	for _, claim := range s.claims {
		if address := s.addressOf[claim.Name]; address != nil {
			all = append(all, address)
		}
	}
	return append(all, s.orphans...)
}

// addressCount counts the namespace's addresses, with or without a claim.
func (s *space) addressCount() int {
	return len(s.addressOf) + len(s.orphans)
}

// claimNames returns the names of the claims that match.
func (s *space) claimNames(match func(*Claim) bool) []string {
	var names []string
	for _, claim := range s.claims {
		if match(claim) {
			names = append(names, claim.Name)
		}
	}
	return names
}

// pending returns the names of the claims that wait for an address.
func (s *space) pending() []string {
	return s.claimNames(func(c *Claim) bool { return !s.hasAddress(c) && !isDeleting(c) })
}

// fenced returns the names of the claims that admission paused.
func (s *space) fenced() []string {
	return s.claimNames(func(c *Claim) bool { return pausedByUs(c) })
}

// clusterNames returns the names of the Clusters that match.
func (s *space) clusterNames(match func(Cluster) bool) []string {
	var names []string
	for _, cluster := range s.clusters {
		if match(cluster) {
			names = append(names, cluster.Name)
		}
	}
	return names
}

func (s *space) liveClusters() []string {
	return s.clusterNames(func(c Cluster) bool { return !c.Deleting })
}

func (s *space) movingClusters() []string {
	return s.clusterNames(func(c Cluster) bool { return c.PausedByClusterctl })
}

// announced reports whether clusterctl has paused a Cluster in the namespace.
func (s *space) announced() bool {
	return slices.ContainsFunc(s.clusters, func(c Cluster) bool { return c.PausedByClusterctl })
}

// moving reports whether clusterctl is at work in the namespace.
func (s *space) moving() bool {
	return s.announced() || s.ippool != nil && deletedForMove(s.ippool)
}

func (s *space) pausedBySpec() bool {
	return s.ippool != nil && asksForPause(s.ippool)
}

func asksForPause(ippool *IPPool) bool {
	return !deletedForGood(ippool) && (ptr.Deref(ippool.Spec.Paused, false) || isPaused(ippool))
}

// pausedByCluster reports whether the Cluster in the IPPool's spec.clusterName is paused.
func (v *view) pausedByCluster(s *space) bool {
	return s.ippool != nil && v.followsPausedCluster(s, s.ippool)
}

func (v *view) followsPausedCluster(s *space, ippool *IPPool) bool {
	return !deletedForGood(ippool) && !v.Kind.ClusterScoped &&
		slices.ContainsFunc(s.clusters, func(c Cluster) bool { return c.Paused && c.Name == ippool.Spec.ClusterName })
}

// pausedByHeir reports whether the namespace's IPPool is being replaced by one that asks for a pause.
func (v *view) pausedByHeir(s *space) bool {
	return s.ippool != nil && deletedForGood(s.ippool) && slices.ContainsFunc(v.IPPools, func(heir IPPool) bool {
		return heir.Namespace == s.name && (asksForPause(&heir) || v.followsPausedCluster(s, &heir))
	})
}

// wrapped reports whether the pool has an IPPool that is there to stay.
func (v *view) wrapped() bool {
	return slices.ContainsFunc(v.IPPools, func(p IPPool) bool { return !deletedForGood(p) })
}

// uses reports whether the namespace is one of the pool's users: it has something by whose arrival a target could
// tell that it has moved. One that moved away needs both an IPPool and an address to count again, since GitOps
// may have put the one back, and a claim that clusterctl missed may have the other.
func (v *view) uses(s *space) bool {
	if slices.Contains(v.marker.Left, s.name) {
		return s.ippool != nil && len(s.addressOf) > 0
	}
	// The addresses that clusterctl leaves behind for a cluster-scoped pool are no use of it.
	h := v.marker.holdOf(s.name)
	leftovers := h != nil && (h.IPPool != "" || v.hasLeft(h))
	return s.ippool != nil || len(s.addressOf) > 0 || len(s.orphans) > 0 && !leftovers
}

// maxOthers bounds a list of the pool's other users. Both sides of a move go by the same list, so a part is enough.
const maxOthers = 8

// others names the other namespaces that use the pool.
func (v *view) others(s *space) []string {
	var names []string
	for _, other := range v.spaces {
		if other != s && v.uses(other) && len(names) < maxOthers {
			names = append(names, other.name)
		}
	}
	return names
}

// userTokens stands for namespaces in another namespace's ledger. A token is made from the UID in their
// ledger if there is or was one, so that an IPPool which GitOps made on the target does not pass for an arrival.
func (v *view) userTokens(namespaces []string) []string {
	var tokens []string
	for _, name := range namespaces {
		identity := name
		if h := v.marker.holdOf(name); h != nil && h.IPPool != "" && !h.Ending {
			identity = string(cmp.Or(h.Origin, h.IPPool))
		} else if s := v.byName[name]; s != nil && s.ippool != nil {
			identity = string(s.ippool.UID)
		}
		tokens = append(tokens, stored.Token(identity))
	}
	return tokens
}
