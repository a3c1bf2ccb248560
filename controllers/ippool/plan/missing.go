package plan

import (
	"fmt"
	"slices"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// missingOfNamespace returns a sentence for each thing that the namespace lacks for its hold to end.
func (v *view) missingOfNamespace(h *hold) []string {
	s := v.byName[h.Namespace]
	switch {
	case s.record.state == unreadable:
		return []string{"The ledger is unreadable: " + s.record.err.Error() + "."}
	case s.lostLedger(h):
		return []string{"The IPPool was deleted during a move, and its ledger with it."}
	case h.IPPool == "" && len(s.liveClusters()) == 0:
		return []string{"The namespace has claims but no Cluster."}
	case !s.record.holds():
		return nil
	}
	missing := missingAddresses("in this namespace", s.record.Own, s.own)
	live := s.liveClusters()
	// Without a sign of clusterctl, a Cluster that is gone was deleted, perhaps while the manager was down.
	if len(s.record.Clusters) > 0 && !h.SpecOnly && !slices.ContainsFunc(s.record.Clusters, func(name string) bool { return slices.Contains(live, name) }) {
		missing = append(missing, fmt.Sprintf("None of the ledger's Clusters (%s) is here.", prose.List(s.record.Clusters)))
	}
	return missing
}

// missingOfPool returns a sentence for each thing outside the namespace that its ledger still waits for.
func (v *view) missingOfPool(s *space) []string {
	present := v.present
	if s.record.Rest.IsSummary() {
		present = present.Without(s.own)
	}
	missing := missingAddresses("in the rest of the pool", s.record.Rest, present)
	if slices.ContainsFunc(s.record.Others, func(user string) bool { return !v.hasArrived(user) }) {
		missing = append(missing, "Other namespaces use the pool on the source: move them too, or split the range between the two sides with excludedAddresses.")
	}
	return missing
}

// hasArrived reports whether the namespace that a ledger's token stands for is here. One without an IPPool
// counts only if it brought a Cluster, since nothing else would have told the source that it left.
func (v *view) hasArrived(user string) bool {
	return slices.ContainsFunc(v.spaces, func(s *space) bool {
		return s.record.state == copied && stored.Token(string(s.record.IPPoolUID)) == user ||
			s.addressCount() > 0 && len(s.clusters) > 0 && stored.Token(s.name) == user
	})
}

func missingAddresses(where string, want, have ledger.Set) []string {
	missing := want.Without(have)
	switch {
	case missing.IsEmpty():
		return nil
	case missing.IsSummary():
		return []string{fmt.Sprintf("The %d addresses %s do not match the ledger's %d, which are too many to list.", have.Count(), where, want.Count())}
	default:
		return []string{fmt.Sprintf("%d of %d addresses %s are here; missing: %s.", want.Count()-missing.Count(), want.Count(), where, prose.List(missing.Ranges()))}
	}
}
