package plan

import (
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// status returns the IPPool's status. No message names an object in another namespace.
func (d *decision) status(ippool *IPPool) ippoolv1.IPPoolStatus {
	s := d.byName[ippool.Namespace]
	status := ippoolv1.IPPoolStatus{ObservedGeneration: ippool.Generation, Conditions: slices.Clone(ippool.Status.Conditions)}
	set := func(conditionType string, c metav1.Condition) {
		c.Type, c.ObservedGeneration, c.LastTransitionTime = conditionType, ippool.Generation, metav1.NewTime(d.Now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	paused := d.paused(s)
	set(ippoolv1.ReadyCondition, d.ready(ippool, s, paused))
	set(ippoolv1.PausedCondition, paused)
	set(ippoolv1.MovableCondition, d.movable(ippool, s))
	set(ippoolv1.OverlappingCondition, d.overlapping(s))
	set(ippoolv1.DeletingCondition, deleting(ippool))

	status.Claims = ippoolv1.ClaimCounts{Bound: claimCount(len(s.addressOf)), Pending: claimCount(len(s.pending()))}
	status.Addresses = d.Counts()
	return status
}

// Counts returns the counts of the whole pool's addresses.
func (f Facts) Counts() ippoolv1.AddressCounts {
	if f.Pool == nil {
		return ippoolv1.AddressCounts{}
	}
	// A preallocated IP is used, whether or not its claim has come.
	kept := maps.Clone(f.Pool.Preallocated)
	for i := 0; i < len(f.Addresses) && len(kept) > 0; i++ {
		delete(kept, f.Addresses[i].IP)
	}
	return ippoolv1.AddressCounts{Total: capped(f.Pool.Total), Used: new(int64(len(f.Addresses) + len(kept))), Free: capped(f.Pool.Free)}
}

func deleting(ippool *IPPool) metav1.Condition {
	const untouched = "The pool, its claims and its addresses stay as they are."
	switch template := ippool.Labels[ippoolv1.TemplateLabel]; {
	case !isDeleting(ippool):
		return isFalse(ippoolv1.NotDeletingReason)
	case template != "" && slices.Contains(ippool.Finalizers, ippoolv1.SliceFinalizer):
		return isTrue(ippoolv1.DeletingReason, untouched, "The IPPool goes once a manager has accounted for its slice in IPPoolTemplate "+template+".",
			"If it stays, check that the --namespace and --watch-filter of some manager cover the template or this IPPool.")
	default:
		return isTrue(ippoolv1.DeletingReason, untouched)
	}
}

func capped(count *int64) *int64 {
	if count == nil {
		return nil
	}
	return new(min(max(*count, 0), ippoolv1.MaxAddressCount))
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

func (v *view) poolName() string {
	return v.Ref.Kind + " " + v.Ref.Name
}

// unpauseCommand is the command that removes the paused annotation from the concrete pool.
func (v *view) unpauseCommand() string {
	command := "kubectl annotate " + v.Kind.Resource + " " + v.Ref.Name
	if v.Ref.Namespace != "" {
		command += " -n " + v.Ref.Namespace
	}
	return command + " cluster.x-k8s.io/paused-"
}
