package conditions

import (
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Duplicates reports the namespace's IPs that are allocated more than once, or returns nil.
func Duplicates(x *facts.Index, ns *facts.Namespace) *message.Problem {
	return duplicateProblem(x, duplicated(x, ns))
}

func duplicateProblem(x *facts.Index, ips []string) *message.Problem {
	if len(ips) == 0 {
		return nil
	}
	p := message.Problemf(ippoolv1.DuplicateAddressReason, "Allocated more than once: %s. Delete the claim that is not in use.", message.List(ips))
	if slices.ContainsFunc(x.Others, func(h network.Holder) bool { return x.Present.Contains(h.IP) }) {
		p.Message += " If they are on different networks, delete nothing, and give the pools and Clusters different values of the label " + ippoolv1.NetworkLabel + "."
	}
	return p
}

// duplicated describes the IPs that an address in the namespace shares with anything else that is live on the network.
func duplicated(x *facts.Index, ns *facts.Namespace) (duplicates []string) {
	if x.Pool == nil || len(x.Others) == 0 && x.Present.Count() == int64(len(x.Addresses)) {
		return nil
	}
	claims := map[*facts.Address]facts.Binding{}
	for _, claim := range ns.Claims {
		claims[claim.Address] = claim
	}
	for address := range ns.Addresses {
		var holders []string
		for _, h := range x.OnNetwork().At(address.IP) {
			if h.Use == network.Address || isAnotherClusters(x, h, claims[address]) {
				holders = append(holders, h.Title(x.Ref, ns.Name))
			}
		}
		if slices.Sort(holders); len(holders) > 1 {
			duplicates = append(duplicates, fmt.Sprintf("%s (%s)", address.IP, message.List(holders)))
		}
	}
	slices.Sort(duplicates)
	return slices.Compact(duplicates)
}

// isAnotherClusters reports whether a Cluster on this very network uses the IP that another Cluster's machine has claimed.
// A pin imports an IP that is in use, and a template's address may be that of a load balancer which serves other Clusters.
func isAnotherClusters(x *facts.Index, h network.Holder, claim facts.Binding) bool {
	return (h.Use == network.Endpoint || h.Use == network.MachineAddress) && h.Network == x.Pool.Network &&
		claim.Claim != nil && claim.Cluster != "" && (claim.Cluster != h.Cluster || claim.Namespace != h.Namespace) &&
		!stored.HasAnnotation(claim, ippoolv1.AddressAnnotation) && claim.Labels[ippoolv1.ClaimTemplateLabel] == ""
}

// overlapping returns the Overlapping condition.
func overlapping(x *facts.Index, ns *facts.Namespace) metav1.Condition {
	if x.Pool == nil || len(x.Pool.Overlaps) == 0 {
		return isFalse(ippoolv1.NotOverlappingReason)
	}
	return isTrue(ippoolv1.OverlappingReason, DescribeOverlaps(x.Pool.Overlaps, ns.Name))
}

// DescribeOverlaps says, for a reader in the namespace, which addresses a pool shares with others.
func DescribeOverlaps(overlaps []facts.Overlap, namespace string) string {
	var shares []string
	for _, o := range overlaps {
		other := "a pool in another namespace"
		if o.With.Namespace == "" || o.With.Namespace == namespace {
			other = o.With.Kind + " " + o.With.Name
		}
		shares = append(shares, message.List(o.Ranges)+" with "+other)
	}
	slices.Sort(shares)
	return "The pool shares " + message.List(slices.Compact(shares)) + ". Each IP goes to one claim of either. If they are on different networks, " +
		"give the concrete pools different values of the label " + ippoolv1.NetworkLabel + "."
}

// takenByOthers names what keeps IPs from a full pool that its provider takes for free, or returns nothing.
func takenByOthers(x *facts.Index, namespace string) string {
	var taken []string
	var last netip.Addr
	for h := range x.OnNetwork().In(x.PassedOver()) {
		if h.Use != network.GracePeriod && h.IP != last {
			taken, last = append(taken, h.IP.String()+" "+h.Describe(x.Ref, namespace)), h.IP
		}
	}
	if len(taken) == 0 {
		return ""
	}
	text := " Of its IPs, " + message.List(taken) + "."
	if len(x.Others) > 0 {
		text += " If one of those is on another network, give its pool or its Cluster the label " + ippoolv1.NetworkLabel + "."
	}
	return text
}

// refusedClaims reports the claims whose provider offers only IPs that the guard refuses, and cannot be told another.
func refusedClaims(x *facts.Index, ns *facts.Namespace) *message.Problem {
	for _, claim := range ns.Claims {
		if stopping := slices.Contains(x.Stopping, claim); stopping || !claim.Want.IsSet() && !claim.IsFenced() && x.IsRefused(claim) {
			return message.Problemf(ippoolv1.AddressRefusedReason, "%s", explainRefusal(x, claim))
		}
	}
	if len(x.Stopping) > 0 {
		return message.Problemf(ippoolv1.AddressRefusedReason,
			"The provider keeps offering a claim in another namespace IPs that it may not have, so %s is paused. That namespace's IPPool says what to do.", x.Ref.Title())
	}
	return nil
}

func explainRefusal(x *facts.Index, claim facts.Binding) string {
	refused := stored.RefusedIPs(claim)
	text := fmt.Sprintf("The provider has offered claim %s %s in vain, and may have reserved that in its IPAM system.", claim.Name, message.List(refused.Strings()))
	if slices.Contains(x.Stopping, claim) {
		text += " " + x.Ref.Title() + " is paused, so that it offers no more."
	}
	switch first := refused[0].From(); {
	case claim.Want.IsSet():
		return fmt.Sprintf("%s The claim may only have %s: restore its IPAddress. If nothing uses that IP, let the claim have another with: %s", text, claim.Want.IP, forgetCommand(claim))
	case claim.IsFenced():
		return text + " The claim is a copy: restore its IPAddress, or remove its cluster.x-k8s.io/paused annotation."
	default:
		return fmt.Sprintf("%s %s %s. Keep the provider from handing out what is in use, and then let it try again with: kubectl annotate %s %s -n %s %s-",
			text, first, x.ObstacleTo(claim, first), resourceOf(claim.Native, "ipaddressclaims"), claim.Name, claim.Namespace, ippoolv1.RefusedAnnotation)
	}
}
