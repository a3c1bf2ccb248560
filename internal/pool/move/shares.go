package move

import (
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// This file decides which of a pool's IPs an arrival brings the right to hand out. A management cluster's share of a pool is what it has not reserved.

// sourceShare returns what the source of a copied ledger may hand out, besides the namespace's own IPs.
func sourceShare(x *facts.Index, ns *facts.Namespace) iprange.Set {
	if !x.Kind.ClusterScoped {
		return x.Pool.Allocatable.Without(ns.Ledger.Reserved).Without(ns.Ledger.Own.IPs())
	}
	return ns.Ledger.Range.Without(ns.Ledger.Reserved).Without(ns.Ledger.Own.IPs())
}

// IsDivided reports whether a cluster-scoped pool has a share here that is apart from that of the ledger's source.
// Each side then serves its own, and the namespace waits for no other.
func IsDivided(x *facts.Index, ns *facts.Namespace) bool {
	l := ns.Ledger
	if !x.Kind.ClusterScoped || !l.IsCopy() || l.PoolUID == x.Pool.UID || len(l.Range) == 0 || l.Rest.IsSummary() {
		return false
	}
	theirs, reservations := sourceShare(x, ns), x.Applying
	if x.Marker.Standby {
		// A share that was given up may have been taken, unless this source has kept it idle.
		if given := x.Reservations.Like(stored.PoolDeparture(x.Pool)); len(theirs) == 0 || given != nil && given.UID != l.Returns {
			return false
		}
		reservations = reservations.Besides(stored.PoolInheritance(x.Pool, l.PoolUID))
	}
	ours := x.Pool.Allocatable.Without(reservations.IPs())
	// With no share at all, it is better to take the source's once that is given up.
	return !ours.Overlaps(theirs.Union(l.Rest.Without(x.Present).IPs())) && (len(ours) > 0 || awaitsOthers(x, ns))
}

// withheld returns what the source of the newest ledger could not hand out, less what it had sent here before.
func (s *State) withheld(newest *facts.Namespace) iprange.Set {
	ips := newest.Ledger.Reserved.Without(s.Present.IPs()).Without(s.Pool.GrantedToOthers)
	for _, h := range s.Others {
		if h.Use == network.Address && ips.Contains(h.IP) {
			ips = ips.Without(iprange.Set{h.Range()})
		}
	}
	// A claim may have had a reserved IP.
	for _, ns := range s.Namespaces {
		if ns.Ledger.IsCopy() {
			ips = ips.Union(ns.Ledger.Reserved.Intersect(ns.Ledger.Own.IPs()))
		}
	}
	return ips
}

// Inheritance returns what must be reserved here, so that the pool hands out no more than it did on the source of the newest ledger.
// That is nothing if this management cluster has a share of its own, which the source has reserved for it.
func (s *State) Inheritance(newest *facts.Namespace) iprange.Set {
	known, theirs := s.Reservations.ByOperators().IPs(), sourceShare(s.Index, newest)
	if IsDivided(s.Index, newest) || !s.Kind.ClusterScoped && len(theirs) > 0 && known.Covers(theirs) {
		return nil
	}
	return s.withheld(newest).Without(known)
}

// grant lets the pool serve from the range that its source has given up, although it is reserved here as the source's share.
func (s *State) grant(ns *facts.Namespace) {
	granted := s.Pool.Allocatable.Without(s.withheld(ns))
	if len(ns.Ledger.Range) > 0 {
		granted = granted.Intersect(ns.Ledger.Range)
	}
	s.Next.Granted.Set, s.Next.Exempt, s.Hold(ns).Grants = granted, nil, true
	// An operator who resumes a restore or overrides a hold is told to reserve what is in use.
	if !ns.Ledger.Accepted && !s.Hold(ns).Overridden {
		s.Next.Exempt = ofSourceShare(s.Reservations.ByOperators(), granted, sourceShare(s.Index, ns)).Names()
	}
}

// ofSourceShare returns the reservations that stand for the source's share: those that have all of it, alone or else together.
func ofSourceShare(all stored.Reservations, granted, share iprange.Set) stored.Reservations {
	if share = share.Intersect(granted); len(share) == 0 {
		share = granted
	}
	all = all.In(share)
	if whole := all.Where(func(r *stored.Reservation) bool { return r.IPs.Covers(share) }); len(whole) > 0 || !all.IPs().Covers(share) {
		return whole
	}
	return all
}
