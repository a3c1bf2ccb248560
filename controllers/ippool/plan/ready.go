package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
)

// ready returns the Ready condition: the first problem found, the gravest first.
func (d *decision) ready(ippool *IPPool, s *space, paused metav1.Condition) metav1.Condition {
	if p := d.notWrapped(ippool, s); p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if p := cmp.Or(
		d.duplicates(s),
		d.changedAddress(s),
		d.held(ippool, s, paused),
		d.invalidClusterName(ippool),
		d.poolNotReady(s),
		d.strandedClaims(ippool),
		d.fencedClaims(s),
		d.waitingForIPs(s, true, ippoolv1.AddressMissingReason),
		d.exhausted(s),
	); p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if p := cmp.Or(d.waitingForIPs(s, false, ippoolv1.WaitingForPinReason), d.failedClaims(ippool, s)); p != nil {
		return isTrue(p.Reason, p.Message)
	}
	if len(s.orphans) > 0 {
		var names []string
		for _, address := range s.orphans {
			names = append(names, fmt.Sprintf("%s (%s)", address.Name, address.IP))
		}
		return isTrue(ippoolv1.OrphanedAddressesReason, "These IPAddresses have no claim and stay reserved: "+prose.List(names)+".",
			"If nothing uses their IPs, here or in another management cluster, delete them and remove their finalizers.")
	}
	return isTrue(ippoolv1.ReadyReason, d.reservedSentence()...)
}

// reservedSentence warns that addresses are all that keeps the IPs of namespaces that left from being handed out.
func (v *view) reservedSentence() []string {
	reserved := len(v.reservations)
	for _, s := range v.spaces {
		if slices.Contains(v.marker.Left, s.name) {
			reserved += len(s.orphans)
		}
	}
	if reserved == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d IPAddresses reserve IPs that have moved to another management cluster. "+
		"Delete one only when nothing uses its IP there.", reserved)}
}

func problem(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (v *view) notWrapped(ippool *IPPool, s *space) *Problem {
	switch {
	case v.Kind.Problem != nil:
		return v.Kind.Problem
	case v.Pool == nil && s.record.holds():
		return problem(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist, and a move or a restore is under way. Let that finish. "+
			"If it has left the pool behind, create the pool with the spec that it has on the source, and with the annotation %s=%s, "+
			"so that it hands out no IP that is in use.", v.poolName(), clusterv1.PausedAnnotation, ippoolv1.ManagedValue)
	case v.Pool == nil && v.Ref.Namespace == "":
		return problem(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist. Create it.", v.poolName())
	case v.Pool == nil:
		return problem(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist. Create it in namespace %s.", v.poolName(), v.Ref.Namespace)
	case s.ippool != ippool:
		return problem(ippoolv1.AlreadyWrappedReason,
			"IPPool %s already wraps %s, so this one pauses and protects nothing. Delete one of the two: this one, if a move is under way.", s.ippool.Name, v.poolName())
	}
	return nil
}

func (d *decision) held(ippool *IPPool, s *space, paused metav1.Condition) *Problem {
	if IsHold(paused.Reason) {
		return &Problem{Reason: ippoolv1.HeldReason, Message: paused.Message}
	}
	// Between two of those reasons, and while the hold ends, Ready must not flicker.
	was := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition)
	wasHeld := was != nil && was.Reason == ippoolv1.HeldReason
	if !s.pausedBySpec() && (d.next.Standby || s.record.state == copied || wasHeld && d.next.holdOf(s.name) != nil) {
		return problem(ippoolv1.HeldReason, "A move holds %s. The Paused condition says what it waits for.", d.poolName())
	}
	return nil
}

func (v *view) invalidClusterName(ippool *IPPool) *Problem {
	if v.Kind.ClusterScoped && ippool.Spec.ClusterName != "" {
		return problem(ippoolv1.InvalidClusterNameReason,
			"spec.clusterName is ignored, because %s is cluster-scoped. Create the IPPool again without it.", v.poolName())
	}
	return nil
}

func (v *view) poolNotReady(s *space) *Problem {
	switch {
	case isDeleting(v.Pool):
		return problem(ippoolv1.PoolNotReadyReason, "%s is being deleted. Create it again once it is gone, or delete this IPPool.", v.poolName())
	case v.Pool.NotReady != "":
		return problem(ippoolv1.PoolNotReadyReason, "%s is not ready: %.1000s", v.poolName(), v.Pool.NotReady)
	case v.Pool.Namesake != "":
		return problem(ippoolv1.PoolNotReadyReason, "%s", v.namesakeSentence())
	case v.lacksCluster(s):
		return problem(ippoolv1.PoolNotReadyReason, "%s", v.noClusterSentence())
	}
	return nil
}

func (v *view) namesakeSentence() string {
	return fmt.Sprintf("%s and %s %s have one name, and the provider of one takes the claims of both for its own. "+
		"Delete the pool that has no claims, or roll its machines onto a pool of another name first.", v.poolName(), v.Pool.Namesake, v.Ref.Name)
}

// lacksCluster reports whether the Cluster that the concrete pool names is not there.
func (v *view) lacksCluster(s *space) bool {
	return v.Pool.Cluster != "" && !slices.ContainsFunc(s.clusters, func(c Cluster) bool { return c.Name == v.Pool.Cluster })
}

func (v *view) noClusterSentence() string {
	return fmt.Sprintf("%s names Cluster %s, and its provider serves it only once that exists. Create the Cluster, or correct the pool's spec.", v.poolName(), v.Pool.Cluster)
}

func (v *view) strandedClaims(ippool *IPPool) *Problem {
	var names []string
	for _, claim := range v.Stranded {
		if claim.Namespace == ippool.Namespace && claim.IPPool == ippool.Name {
			names = append(names, claim.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return problem(ippoolv1.StrandedClaimsReason,
		"These claims were created while the IPPool webhook was not installed, and no provider will serve them: %s. Delete them and create them again.", prose.List(names))
}

func (d *decision) fencedClaims(s *space) *Problem {
	names := s.claimNames(func(c *Claim) bool { return pausedByUs(c) && !s.hasAddress(c) })
	if len(names) == 0 || d.next.holdOf(s.name) != nil {
		return nil
	}
	return problem(ippoolv1.FencedClaimsReason,
		"These claims are copies and are paused until their addresses arrive, but no move is under way: %s. "+
			"Restore their IPAddresses, or remove the cluster.x-k8s.io/paused annotation from them to have them served, with their old IPs if those are free.", prose.List(names))
}

func (v *view) exhausted(s *space) *Problem {
	pending := s.claimNames(func(c *Claim) bool { return !s.hasAddress(c) && !isDeleting(c) && v.takesAnyIP(s, c) })
	if len(pending) > 0 && v.isFull() {
		return problem(ippoolv1.ExhaustedReason,
			"%s has no free address, and these claims wait: %s. %s", v.poolName(), prose.List(pending), v.exhaustedAdvice())
	}
	return nil
}

// failedClaims reports the claims that the provider refuses for a reason of its own.
func (v *view) failedClaims(ippool *IPPool, s *space) *Problem {
	var failures []string
	retrying := false
	for _, claim := range s.claims {
		if s.hasAddress(claim) || isDeleting(claim) || claim.Failure == "" && !annotated(claim, ippoolv1.WokenAnnotation) {
			continue
		}
		wait := v.explain(s, claim)
		if retrying = retrying || wait.Unexplained; wait.Cause == providerError {
			failures = append(failures, fmt.Sprintf("%s (%.200s)", claim.Name, claim.Failure))
		}
	}
	// A claim has no error between two tries.
	was := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition)
	if retrying && was != nil && was.Reason == ippoolv1.ClaimFailedReason {
		return &Problem{Reason: was.Reason, Message: was.Message}
	}
	if len(failures) == 0 {
		return nil
	}
	return problem(ippoolv1.ClaimFailedReason, "The provider has refused these claims: %s. They are served once you have mended what it complains of.", prose.List(failures))
}
