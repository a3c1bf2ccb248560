package check

import (
	"fmt"
	"net/netip"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// checkTarget finds what is missing or in the way for a pool on the target.
func checkTarget(pool observe.Sighting, namespace string, target *observe.Snapshot) []Finding {
	var findings []Finding
	// A cluster-scoped pool is copied even if the namespace does not use it, but then hands out nothing there.
	used := !pool.Kind.ClusterScoped || namespace != "" && len(facts.NewIndex(pool.Facts).Occupied(namespace)) > 0
	report := func(unsafe bool, reason, format string, names []string) {
		if len(names) > 0 {
			findings = append(findings, Finding{Unsafe: unsafe, Reason: reason, Message: fmt.Sprintf(format, message.List(names))})
		}
	}

	kinds := append([]schema.GroupKind{provider.ClaimGroupKind, pool.CRD.GroupKind}, provider.NativeKinds(pool.CRD.GroupKind)...)
	if len(pool.IPPools) > 0 {
		kinds = append(kinds, provider.IPPoolGroupKind)
	}
	if x := facts.NewIndex(pool.Facts); len(pool.IPPools) > 0 && x.Namespace(namespace) != nil && len(x.Elsewhere(x.Namespace(namespace))) > 0 {
		kinds = append(kinds, provider.ReservationGroupKind)
	}
	var missing []string
	for _, kind := range kinds {
		if !target.Has(kind) {
			missing = append(missing, kind.String())
		}
	}
	report(true, missingCRDReason, "The target has no CRD for %s. Install the providers there first.", missing)

	var overlapping []string
	for _, other := range target.Pools {
		if other.Ref != pool.Ref {
			if other.Concrete != nil && len(pool.Concrete.Shares(other.Concrete).Intersect(shareOf(pool)).Intersect(shareOf(other))) > 0 {
				overlapping = append(overlapping, fmt.Sprintf("%s %s", other.Ref.Kind, types.NamespacedName{Namespace: other.Ref.Namespace, Name: other.Ref.Name}))
			}
			continue
		}
		if other.Concrete != nil && pool.Kind.ClusterScoped && !equality.Semantic.DeepEqual(other.Concrete.Object["spec"], pool.Concrete.Object["spec"]) {
			lost := pool.Concrete.Addresses.Without(other.Concrete.Addresses)
			report(used && len(lost) > 0, "SpecDiffers", "The target has %s with another spec, and clusterctl never updates it. Unless you split the range, make the two equal.",
				[]string{pool.Ref.Name})
		}
		if other.Concrete != nil && !pool.Kind.ClusterScoped && isAnotherPool(pool, other) {
			report(true, nameClashReason, "The target has a pool %s of its own with other addresses, which clusterctl would overwrite or stick on. "+
				"Make the two equal, or give one of them another name.", []string{pool.Ref.Name})
		}
		if other.Concrete != nil && pool.Kind.ClusterScoped {
			report(true, "ExcludedOnTarget", "The target's pool excludes these IPs, and its provider would refuse every change to it once they arrive: %s. "+
				"On the target, pause the pool with kubectl ippool pause, and then take them out of its spec.excludedAddresses. Resume it only after the move.",
				ipsIn(pool, namespace).Intersect(other.Concrete.Excluded).Strings())
		}
		if other.Concrete != nil && len(pool.Concrete.Shares(other.Concrete)) > 0 {
			report(used, "BothSidesAllocate", "The target allocates from this pool too, and both sides can hand out %s. Give each a share with kubectl ippool split, or run kubectl ippool pause on the side that is not to have it.",
				freeOnBoth(pool.Facts, other.Facts).Strings())
		}
		clashes, leftovers, deleted := compareAddresses(pool, other, namespace)
		const recoverIt = " If an interrupted move has left them, end it with kubectl ippool recover."
		report(true, "AddressClash", "These addresses on the target contradict the source's: %s."+recoverIt+
			" Otherwise suspend GitOps there, make sure that nothing uses them, and delete their claims.", clashes)
		report(false, LeftoversReason, "The target already has these claims: %s. If machines there use them, leave them."+recoverIt, leftovers)
		report(true, DeletedOnTargetReason, "These claims are being deleted on the target, so a move would release their IPs: %s. Remove them with kubectl ippool recover --finish.", deleted)
	}
	var inUse []string
	for h := range target.Inventory.On(pool.Concrete.Network).In(ipsIn(pool, namespace)) {
		if h.IsUnclaimed() && h.Namespace != namespace && h.Network == pool.Concrete.Network {
			inUse = append(inUse, fmt.Sprintf("%s %s in namespace %s", h.IP, h.Describe(pool.Ref, h.Namespace), h.Namespace))
		}
	}
	report(true, "AddressClash", "On the target, %s. Renumber one of the two, or label the pool and that Cluster with different networks.", inUse)
	report(used, "PoolClash", "On the target, the pool shares addresses with %s. Change the ranges, or label the pools with different networks.", overlapping)
	return findings
}

// isAnotherPool reports whether the target's namesake of a pool is no copy, and has addresses that the source's lacks or excludes.
func isAnotherPool(source, target observe.Sighting) bool {
	return !target.IsOnStandby() && len(target.Concrete.Allocatable().Without(source.Concrete.Allocatable())) > 0
}

// ipsIn returns the IPs that a pool has given out in a namespace.
func ipsIn(pool observe.Sighting, namespace string) iprange.Set {
	var ips iprange.Set
	for i := range pool.Addresses {
		if address := &pool.Addresses[i]; address.Namespace == namespace {
			ips = append(ips, iprange.Single(address.IP)...)
		}
	}
	return iprange.Of(ips...)
}

// checkFence reports a side whose manager would not be asked about the writes of a move to a pool. Without webhooks, there is no manager to ask.
func checkFence(pool observe.Sighting, side string, webhooks []admissionv1.MutatingWebhook) []Finding {
	if pool.Concrete == nil || len(webhooks) == 0 || pool.CRD.IsFencedBy(webhooks) {
		return nil
	}
	return []Finding{unsafe(ippoolv1.NoFenceReason, "The %s would not keep this pool paused through a move. Add %s to its manager's --pool-groups, and allow it there: %s",
		side, pool.CRD.String(), provider.FenceCommand(webhooks))}
}

// compareAddresses returns the target's addresses that a moving one collides with, its claims in the namespace,
// and those of them that are being deleted although the source has them.
func compareAddresses(source, target observe.Sighting, namespace string) (clashes, leftovers, deleted []string) {
	byIP, byName := map[netip.Addr]string{}, map[string]netip.Addr{}
	for i := range source.Addresses {
		if address := &source.Addresses[i]; address.Namespace == namespace {
			byIP[address.IP], byName[address.Name] = address.Name, address.IP
		}
	}
	for i := range target.Addresses {
		address := &target.Addresses[i]
		name, ipTaken := byIP[address.IP]
		ip, nameTaken := byName[address.Name]
		if here := address.Namespace == namespace; ipTaken && (!here || name != address.Name) || here && nameTaken && ip != address.IP {
			clashes = append(clashes, fmt.Sprintf("%s/%s (%s)", address.Namespace, address.Name, address.IP))
		}
	}
	for i := range target.Claims {
		claim := &target.Claims[i]
		if _, moves := byName[claim.Name]; claim.Namespace == namespace && claim.DeletionTimestamp != nil && moves {
			deleted = append(deleted, claim.Name)
		} else if claim.Namespace == namespace {
			leftovers = append(leftovers, claim.Name)
		}
	}
	return clashes, leftovers, deleted
}

func shareOf(pool observe.Sighting) iprange.Set {
	return pool.Concrete.Allocatable().Without(facts.NewIndex(pool.Facts).Applying.IPs())
}

// freeOnBoth returns the IPs that both sides would hand out, if neither is paused and the target has begun to.
func freeOnBoth(source, target facts.Facts) iprange.Set {
	here, there := facts.NewIndex(source), facts.NewIndex(target)
	if stored.IsPaused(source.Pool) || stored.IsPaused(target.Pool) || !slices.ContainsFunc(there.Namespaces, func(ns *facts.Namespace) bool { return ns.BoundCount() > 0 }) {
		return nil
	}
	return here.OnNetwork().Free().Intersect(there.OnNetwork().Free())
}
