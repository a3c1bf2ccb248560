package move

import (
	"fmt"
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// MissingInNamespace returns a sentence for each thing that the namespace lacks for its hold to end.
func MissingInNamespace(ns *facts.Namespace, h *stored.Hold) []string {
	l, live := ns.Ledger, ns.LiveClusters()
	switch {
	case l.State == stored.LedgerUnreadable:
		return []string{"The ledger is unreadable: " + l.Err.Error() + "."}
	case ns.LostLedger(h):
		return []string{"The IPPool was deleted during a move, and its ledger with it."}
	case h.IPPool == "" && len(live) == 0:
		return []string{"The namespace has claims but no Cluster."}
	case !l.Holds():
		return nil
	}
	missing := missingAddresses("in this namespace", l.Own, ns.Own)
	// Without a sign of clusterctl, a Cluster that is gone was deleted, perhaps while the manager was down.
	if len(l.Clusters) > 0 && !h.SpecOnly && !slices.ContainsFunc(l.Clusters, func(name string) bool { return slices.Contains(live, name) }) {
		missing = append(missing, fmt.Sprintf("None of the ledger's Clusters (%s) is here.", message.List(l.Clusters)))
	}
	return missing
}

// MissingInPool returns a sentence for each thing outside the namespace that its ledger still waits for.
func MissingInPool(x *facts.Index, ns *facts.Namespace) []string {
	if IsDivided(x, ns) {
		return nil
	}
	present := x.Present.Union(x.Remembered())
	if ns.Ledger.Rest.IsSummary() {
		present = present.Without(ns.Own)
	}
	missing := missingAddresses("in the rest of the pool", ns.Ledger.Rest, present)
	if awaitsOthers(x, ns) {
		missing = append(missing, "Other namespaces use the pool on the source: move them too, or split the range between the two sides with kubectl ippool split.")
	}
	return missing
}

func awaitsOthers(x *facts.Index, ns *facts.Namespace) bool {
	return slices.ContainsFunc(ns.Ledger.Others, func(user string) bool { return !userHasArrived(x, user) })
}

// userHasArrived reports whether the namespace that a ledger's token stands for is here. One without an IPPool
// counts only if it brought a Cluster, since nothing else would have told the source that it left.
func userHasArrived(x *facts.Index, user string) bool {
	return slices.ContainsFunc(x.Namespaces, func(ns *facts.Namespace) bool {
		return ns.Ledger.IsCopy() && stored.Token(string(ns.Ledger.IPPoolUID)) == user ||
			ns.AddressCount() > 0 && len(ns.Clusters) > 0 && stored.Token(ns.Name) == user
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
		return []string{fmt.Sprintf("%d of %d addresses %s are here; missing: %s.", want.Count()-missing.Count(), want.Count(), where, message.List(missing.Ranges()))}
	}
}
