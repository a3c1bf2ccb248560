package conditions

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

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
