package move

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Losses returns what would make a move of the namespace leave something behind.
func Losses(x *facts.Index, ns *facts.Namespace) (losses []*message.Problem) {
	add := func(reason, format string, names ...string) {
		if len(names) > 0 && names[0] != "" {
			losses = append(losses, message.Problemf(reason, format, message.List(names)))
		}
	}
	var loose []string
	for _, address := range ns.Orphans {
		if address.IsLoose() {
			loose = append(loose, address.Name)
		}
	}
	add(ippoolv1.CRDNotDiscoverableReason, `clusterctl does not see these CRDs: %s. Label each with clusterctl.cluster.x-k8s.io="".`, x.Kind.Undiscoverable...)
	add(ippoolv1.ProviderIgnoresPauseReason, "The provider would go on allocating and releasing during a move: %s.", x.Pool.IgnoresPause)
	// That provider ignores the other pool's pause, and can refuse ours, since it counts the other's addresses as out of range.
	add(ippoolv1.ProviderIgnoresPauseReason, "%s", NameClash(x))
	add(ippoolv1.OwnerStaysBehindReason, "clusterctl would leave these behind, because it does not move their owner: %s. Remove the owner reference, or make the owner move.",
		WithMovability(x, ns, facts.StaysBehind)...)
	add(ippoolv1.AddressStaysBehindReason, "clusterctl would leave these IPAddresses behind, because they have no claim and no owner: %s. Label each with "+
		clusterctlv1.ClusterctlMoveLabel+`="", or delete it if nothing uses its IP.`, loose...)
	add(ippoolv1.AddressMissingReason, "These claims have lost their IPAddresses, so nothing would keep their IPs taken here in a move: %s. Let the pool serve them first.",
		unreserved(x, ns)...)
	if pools := ns.AtRisk(); len(pools) > 0 {
		losses = append(losses, &message.Problem{Reason: ippoolv1.UnwrappedPoolReason, Message: DescribeAtRisk(pools, ns.Name) + "\n"})
	}
	return losses
}

// IsLoss reports whether a reason of the Movable condition is one that Losses gives.
func IsLoss(reason string) bool {
	return slices.Contains([]string{
		ippoolv1.CRDNotDiscoverableReason, ippoolv1.ProviderIgnoresPauseReason, ippoolv1.OwnerStaysBehindReason,
		ippoolv1.AddressStaysBehindReason, ippoolv1.AddressMissingReason, ippoolv1.UnwrappedPoolReason,
	}, reason)
}

// NameClash describes a pool of another kind whose claims the provider confuses with this one's, or returns nothing.
func NameClash(x *facts.Index) string {
	if x.Pool.Namesake == "" {
		return ""
	}
	return fmt.Sprintf("%s and %s %s have one name, and the provider of one takes the claims of both for its own. "+
		"Delete the pool that has no claims, or roll its machines onto a pool of another name first.", x.Ref.Title(), x.Pool.Namesake, x.Ref.Name)
}

// WithMovability describes the objects that a move must take along and whose owners give them that movability.
func WithMovability(x *facts.Index, ns *facts.Namespace, movability facts.Movability) (found []string) {
	add := func(kind, name string, owners facts.Owners) {
		if owners.Fate == movability {
			found = append(found, fmt.Sprintf("%s %s (owner %s)", kind, name, owners.Culprit))
		}
	}
	add(x.Ref.Kind, x.Ref.Name, x.Pool.Owners)
	if ns.IPPool != nil {
		add(ippoolv1.IPPoolKind, ns.IPPool.Name, ns.IPPool.Owners)
	}
	for _, claim := range ns.Claims {
		if claim.Address != nil && !x.IsReleasable(claim) {
			add("claim", claim.Name, claim.Owners)
		}
	}
	for address := range ns.Addresses {
		add("IPAddress", address.Name, address.Owners)
	}
	return found
}

// unreserved returns the claims whose IP neither an address nor the ledger would keep taken here during a move.
// On a target, and after clusterctl has begun to delete a namespaced pool's addresses, it is right that they have none.
func unreserved(x *facts.Index, ns *facts.Namespace) []string {
	deleting := !x.Kind.ClusterScoped && (ns.Ledger.Holds() || ns.StoredHold != nil && ns.LostLedger(ns.StoredHold))
	if deleting || x.Marker.Standby || ns.Ledger.IsCopy() || ns.HasFencedClaims() {
		return nil
	}
	return ns.ClaimNames(func(c facts.Binding) bool { return c.LostAddress() && !x.Present.Contains(c.Want.IP) })
}

// HasAddressesAtStake reports whether a move could lose anything.
func HasAddressesAtStake(ns *facts.Namespace) bool {
	return ns.AddressCount() > 0 || len(ns.AtRisk()) > 0 || slices.ContainsFunc(ns.Claims, facts.Binding.LostAddress)
}

// AllowsMove reports whether the operator accepts the losses.
func AllowsMove(ippool metav1.Object) bool {
	return ippoolv1.Allows(ippool, ippoolv1.AllowMoveAnnotation)
}

func wouldLoseAddresses(x *facts.Index, ns *facts.Namespace) bool {
	return ns.IPPool != nil && HasAddressesAtStake(ns) && !AllowsMove(ns.IPPool) && len(Losses(x, ns)) > 0
}
