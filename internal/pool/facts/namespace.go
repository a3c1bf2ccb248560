package facts

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

// Namespace is one namespace's share of the pool. A namespaced pool has at most one.
type Namespace struct {
	Name string
	// IPPool is the one that wraps the pool here, if any, and Ledger is its ledger.
	IPPool *IPPool
	Ledger stored.Ledger
	// StoredHold is the namespace's hold in the marker that is on the pool, or nil.
	StoredHold *stored.Hold
	// Claims, Orphans and Clusters are in order of name. Orphans are the addresses without a claim.
	Claims   []Binding
	Orphans  []*Address
	Clusters []Cluster
	// Own has the IPs that are here with their claims, and Releasing those whose claim has been deleted for good.
	Own, Releasing ledger.Set

	// bound has the addresses by their claim's name.
	bound map[string]*Address
}

// Binding is a claim with its address, which may be nil, and the IP in its record or pin.
type Binding struct {
	*Claim
	Address *Address
	Want    stored.Want
}

func (c *Claim) key() types.NamespacedName {
	return types.NamespacedName{Namespace: c.Namespace, Name: c.Name}
}

// IsPending reports whether the claim waits for an address.
func (b Binding) IsPending() bool {
	return b.Address == nil && !stored.IsDeleting(b.Claim)
}

// LostAddress reports whether the claim waits for an IP that it has had.
func (b Binding) LostAddress() bool {
	return b.Want.Recorded && b.IsPending()
}

// IsFenced reports whether admission has paused the claim as a copy.
func (b Binding) IsFenced() bool {
	return stored.PausedByUs(b.Claim)
}

// LacksMoveLabel reports whether nothing would take the claim along, although no owner is in the way.
func (b Binding) LacksMoveLabel() bool {
	return b.Owners.Fate == NeedsLabel && !stored.HasMoveLabel(b.Claim)
}

// IsLoose reports whether nothing would take the address along.
func (a *Address) IsLoose() bool {
	return len(a.OwnerReferences) == 0 && !metav1.HasLabel(a.ObjectMeta, clusterctlv1.ClusterctlMoveLabel)
}

// offer makes ippool the namespace's IPPool if it has the best right: a ledger, then age, then name.
func (ns *Namespace) offer(ippool *IPPool, l stored.Ledger) {
	if ns.IPPool == nil || cmp.Or(
		cmp.Compare(ns.Ledger.State, l.State),
		ippool.CreationTimestamp.Compare(ns.IPPool.CreationTimestamp.Time),
		cmp.Compare(ippool.Name, ns.IPPool.Name),
	) < 0 {
		ns.IPPool, ns.Ledger = ippool, l
	}
}

// Addresses returns the namespace's addresses in order: those with a claim, then those without.
func (ns *Namespace) Addresses(yield func(*Address) bool) {
	for _, claim := range ns.Claims {
		if claim.Address != nil && !yield(claim.Address) {
			return
		}
	}
	slices.Values(ns.Orphans)(yield)
}

// BoundCount counts the addresses that have a claim.
func (ns *Namespace) BoundCount() int {
	return len(ns.bound)
}

// AddressCount counts the addresses, with or without a claim.
func (ns *Namespace) AddressCount() int {
	return len(ns.bound) + len(ns.Orphans)
}

// Unowned returns the addresses that must move and have no owner: those that were restored for a claim, and those
// that an operator has labelled.
func (ns *Namespace) Unowned() (addresses []*Address) {
	for a := range ns.Addresses {
		if len(a.OwnerReferences) == 0 && !stored.IsDeleting(a) && (ns.bound[a.Claim] == a || !a.IsLoose()) {
			addresses = append(addresses, a)
		}
	}
	return addresses
}

// ClaimNames returns the names of the claims that match.
func (ns *Namespace) ClaimNames(match func(Binding) bool) (names []string) {
	for _, claim := range ns.Claims {
		if match(claim) {
			names = append(names, claim.Name)
		}
	}
	return names
}

// AtRisk returns the unwrapped pools for which the namespace's IPPool keeps a move waiting.
func (ns *Namespace) AtRisk() []provider.Ref {
	if ns.IPPool == nil {
		return nil
	}
	return ns.IPPool.AtRisk
}

// HasFencedClaims reports whether copies of claims have yet to be let go.
func (ns *Namespace) HasFencedClaims() bool {
	return slices.ContainsFunc(ns.Claims, Binding.IsFenced)
}

// ClusterNames returns the names of the Clusters that match.
func (ns *Namespace) ClusterNames(match func(Cluster) bool) (names []string) {
	for _, cluster := range ns.Clusters {
		if match(cluster) {
			names = append(names, cluster.Name)
		}
	}
	return names
}

// LiveClusters names the Clusters that are not being deleted.
func (ns *Namespace) LiveClusters() []string {
	return ns.ClusterNames(func(c Cluster) bool { return !c.Deleting })
}

// MovingClusters names the Clusters that clusterctl has paused.
func (ns *Namespace) MovingClusters() []string {
	return ns.ClusterNames(func(c Cluster) bool { return c.PausedByClusterctl })
}

// PausedByClusterctl reports whether clusterctl has paused a Cluster here.
func (ns *Namespace) PausedByClusterctl() bool {
	return slices.ContainsFunc(ns.Clusters, func(c Cluster) bool { return c.PausedByClusterctl })
}

// IsMoving reports whether clusterctl is at work here.
func (ns *Namespace) IsMoving() bool {
	return ns.PausedByClusterctl() || ns.IPPool != nil && stored.DeletedForMove(ns.IPPool)
}

// AnnouncesMove reports whether clusterctl may be at work. Without a Cluster, the IPPool's pause is the only sign of that.
func (ns *Namespace) AnnouncesMove() bool {
	return ns.PausedByClusterctl() || len(ns.Clusters) == 0 && ns.PausedBySpec()
}

// PausedBySpec reports whether the IPPool itself asks for a pause.
func (ns *Namespace) PausedBySpec() bool {
	return ns.IPPool != nil && asksForPause(ns.IPPool)
}

func asksForPause(ippool *IPPool) bool {
	return !stored.DeletedForGood(ippool) && (ptr.Deref(ippool.Spec.Paused, false) || stored.IsPaused(ippool))
}

// PausedByCluster reports whether the Cluster in the IPPool's spec.clusterName is paused.
func (x *Index) PausedByCluster(ns *Namespace) bool {
	return ns.IPPool != nil && x.followsPausedCluster(ns, ns.IPPool)
}

// PausedByReplacement reports whether the IPPool is being replaced by one that asks for a pause.
func (x *Index) PausedByReplacement(ns *Namespace) bool {
	return ns.IPPool != nil && stored.DeletedForGood(ns.IPPool) && slices.ContainsFunc(x.IPPools, func(replacement IPPool) bool {
		return replacement.Namespace == ns.Name && (asksForPause(&replacement) || x.followsPausedCluster(ns, &replacement))
	})
}

func (x *Index) followsPausedCluster(ns *Namespace, ippool *IPPool) bool {
	return !stored.DeletedForGood(ippool) && !x.Kind.ClusterScoped &&
		slices.ContainsFunc(ns.Clusters, func(c Cluster) bool { return c.Paused && !c.Held && c.Name == ippool.Spec.ClusterName })
}

// LostLedger reports whether the IPPool whose ledger could end the hold is gone.
func (ns *Namespace) LostLedger(h *stored.Hold) bool {
	return h.IPPool != "" && (ns.IPPool == nil || ns.IPPool.UID != h.IPPool)
}

// HasLeft reports whether clusterctl has taken all of the namespace away during the hold.
func (ns *Namespace) HasLeft(h *stored.Hold) bool {
	if h.Ending || ns.IsMoving() || ns.BoundCount() > 0 {
		return false
	}
	return ns.LostLedger(h) || h.IPPool == "" && len(ns.LiveClusters()) == 0
}
