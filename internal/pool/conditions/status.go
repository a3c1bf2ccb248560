// Package conditions says in an IPPool's status, and in events, what the facts and the phase mean for an operator.
// It has no client and no clock. No message names an object in another namespace.
package conditions

import (
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Status returns the IPPool's status, and the number of its namespace's IPs that are allocated more than once.
func Status(s *move.State, ippool *facts.IPPool) (ippoolv1.IPPoolStatus, int) {
	ns := s.Namespace(ippool.Namespace)
	status := ippoolv1.IPPoolStatus{ObservedGeneration: ippool.Generation, Conditions: slices.Clone(ippool.Status.Conditions)}
	set := func(conditionType string, c metav1.Condition) {
		c.Type, c.ObservedGeneration, c.LastTransitionTime = conditionType, ippool.Generation, metav1.NewTime(s.Now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	pause, twice := paused(s, ns), duplicated(s.Index, ns)
	set(ippoolv1.ReadyCondition, ready(s, ippool, ns, pause, twice))
	set(ippoolv1.PausedCondition, pause)
	set(ippoolv1.MovableCondition, movable(s, ippool, ns))
	set(ippoolv1.OverlappingCondition, overlapping(s.Index, ns))
	set(ippoolv1.DeletingCondition, deleting(ippool))
	if ippool.Spec.RedirectTo != "" {
		set(ippoolv1.DrainedCondition, drained(s.Index, ippool, ns))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, ippoolv1.DrainedCondition)
	}

	status.Claims = ippoolv1.ClaimCounts{Bound: claimCount(ns.BoundCount()), Pending: claimCount(len(ns.ClaimNames(facts.Binding.IsPending)))}
	status.Addresses = s.Counts()
	return status, len(twice)
}

func deleting(ippool *facts.IPPool) metav1.Condition {
	if !stored.IsDeleting(ippool) {
		return isFalse(ippoolv1.NotDeletingReason)
	}
	return isTrue(ippoolv1.DeletingReason, "The pool, its claims and its addresses stay as they are.")
}

func claimCount(n int) *int32 {
	return new(int32(min(n, math.MaxInt32))) //nolint:gosec // Capped.
}

func isTrue(reason string, sentences ...string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: reason, Message: strings.Join(sentences, " ")}
}

func isFalse(reason string, sentences ...string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: strings.Join(sentences, " ")}
}

// unpauseCommand is the command that removes the paused annotation from the concrete pool.
func unpauseCommand(x *facts.Index) string {
	command := "kubectl annotate " + x.Kind.Resource + " " + x.Ref.Name
	if x.Ref.Namespace != "" {
		command += " -n " + x.Ref.Namespace
	}
	return command + " cluster.x-k8s.io/paused-"
}
