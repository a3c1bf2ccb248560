package conditions

import (
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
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
	if len(x.Duplicates) > 0 {
		p.Message += " Keep the pools' ranges apart, or it can get the same IP again. If they are on different networks, delete nothing, " +
			"and give them different values of the label " + ippoolv1.NetworkLabel + "."
	}
	return p
}

// duplicated describes the IPs that an address in the namespace shares with another address on the network.
func duplicated(x *facts.Index, ns *facts.Namespace) []string {
	if len(x.Duplicates) == 0 && x.Present.Count() == int64(len(x.Addresses)) {
		return nil
	}
	holders := map[netip.Addr][]string{}
	local := map[netip.Addr]bool{}
	for i := range x.Addresses {
		address, holder := &x.Addresses[i], "a claim in another namespace"
		switch {
		case facts.MovedFrom(address) != "" && (facts.MovedFrom(address) == ns.Name || x.HasReturned(address)):
			continue
		case facts.MovedFrom(address) != "":
			holder = "a claim that has moved to another management cluster"
		case address.Namespace == ns.Name:
			holder, local[address.IP] = "claim "+address.Claim, true
		}
		holders[address.IP] = append(holders[address.IP], holder)
	}
	for _, other := range x.Duplicates {
		holder := "a claim on another pool in another namespace"
		if other.Namespace == ns.Name {
			holder = fmt.Sprintf("claim %s on %s %s", other.Claim, other.Pool.Kind, other.Pool.Name)
		}
		holders[other.IP] = append(holders[other.IP], holder)
	}
	var duplicates []string
	for ip := range local {
		if len(holders[ip]) > 1 {
			slices.Sort(holders[ip])
			duplicates = append(duplicates, fmt.Sprintf("%s (%s)", ip, message.List(holders[ip])))
		}
	}
	slices.Sort(duplicates)
	return duplicates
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
	return "The pool shares " + message.List(slices.Compact(shares)) + ". Change the ranges, or, if they are on different networks, " +
		"give the concrete pools different values of the label " + ippoolv1.NetworkLabel + "."
}
