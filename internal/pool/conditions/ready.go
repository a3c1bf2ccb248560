package conditions

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// ready returns the Ready condition: the first problem found, the gravest first.
func ready(s *move.State, ippool *facts.IPPool, ns *facts.Namespace, paused metav1.Condition, twice []string) metav1.Condition {
	if p := notWrapped(s.Index, ippool, ns); p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if p := cmp.Or(
		duplicateProblem(s.Index, twice),
		changedAddress(s.Index, ns),
		held(s, ippool, ns, paused),
		invalidClusterName(s.Index, ippool),
		ippool.BadRedirect,
		poolNotReady(s.Index, ns),
		strandedClaims(s.Index, ippool),
		fencedClaims(s, ns),
		refusedClaims(s.Index, ns),
		waitingForIPs(s.Index, ns, true, ippoolv1.AddressMissingReason),
		allReserved(s.Index),
		exhausted(s.Index, ns),
	); p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if p := cmp.Or(waitingForIPs(s.Index, ns, false, ippoolv1.WaitingForPinReason), failedClaims(s.Index, ippool, ns)); p != nil {
		return isTrue(p.Reason, p.Message)
	}
	if len(ns.Orphans) > 0 {
		var names []string
		for _, address := range ns.Orphans {
			names = append(names, fmt.Sprintf("%s (%s)", address.Name, address.IP))
		}
		return isTrue(ippoolv1.OrphanedAddressesReason, "These IPAddresses have no claim and stay reserved: "+message.List(names)+".",
			"If nothing uses their IPs, here or in another management cluster, delete them and remove their finalizers.")
	}
	return isTrue(ippoolv1.ReadyReason)
}

// allReserved reports a pool that has no share in this management cluster, as when GitOps has made one again that has moved away.
func allReserved(x *facts.Index) *message.Problem {
	if len(x.Applying) == 0 || len(x.Pool.Allocatable) == 0 || !x.Applying.IPs().Covers(x.Pool.Allocatable) {
		return nil
	}
	return message.Problemf(ippoolv1.ReservedReason, "%s serves no new claim here.%s", x.Ref.Title(), reservedSentence(x))
}

// reservedSentence says what reservations keep from the pool, or returns nothing.
func reservedSentence(x *facts.Index) string {
	if len(x.Applying) == 0 {
		return ""
	}
	return " " + network.DescribeReservations(x.Applying) + " To get a share from the management cluster that has them, run kubectl ippool split. " +
		"Only once nothing uses an IP there, or can be given it, free it with kubectl ippool unreserve."
}

func notWrapped(x *facts.Index, ippool *facts.IPPool, ns *facts.Namespace) *message.Problem {
	switch {
	case x.Kind.Problem != nil:
		return x.Kind.Problem
	case x.Pool == nil && ns.Ledger.Holds():
		return message.Problemf(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist, and a move or a restore is under way. Let that finish. "+
			"If it has left the pool behind, create the pool with the spec that it has on the source, and with the annotation %s=%s, "+
			"so that it hands out no IP that is in use.", x.Ref.Title(), clusterv1.PausedAnnotation, ippoolv1.ManagedValue)
	case x.Pool == nil && x.Ref.Namespace == "":
		return message.Problemf(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist. Create it.", x.Ref.Title())
	case x.Pool == nil:
		return message.Problemf(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist. Create it in namespace %s.", x.Ref.Title(), x.Ref.Namespace)
	case ns.IPPool != ippool:
		return message.Problemf(ippoolv1.AlreadyWrappedReason,
			"IPPool %s already wraps %s, so this one pauses and protects nothing. Delete one of the two: this one, if a move is under way.", ns.IPPool.Name, x.Ref.Title())
	}
	return nil
}

func held(s *move.State, ippool *facts.IPPool, ns *facts.Namespace, paused metav1.Condition) *message.Problem {
	if IsHold(paused.Reason) {
		return &message.Problem{Reason: ippoolv1.HeldReason, Message: paused.Message}
	}
	// Between two of those reasons, and while the hold ends, Ready must not flicker.
	was := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition)
	wasHeld := was != nil && was.Reason == ippoolv1.HeldReason
	if !ns.PausedBySpec() && (s.Next.Standby || ns.Ledger.IsCopy() || wasHeld && s.Hold(ns) != nil) {
		return message.Problemf(ippoolv1.HeldReason, "A move holds %s. The Paused condition says what it waits for.", s.Ref.Title())
	}
	return nil
}

func invalidClusterName(x *facts.Index, ippool *facts.IPPool) *message.Problem {
	if x.Kind.ClusterScoped && ippool.Spec.ClusterName != "" {
		return message.Problemf(ippoolv1.InvalidClusterNameReason,
			"spec.clusterName is ignored, because %s is cluster-scoped. Create the IPPool again without it.", x.Ref.Title())
	}
	return nil
}

func poolNotReady(x *facts.Index, ns *facts.Namespace) *message.Problem {
	switch {
	case stored.IsDeleting(x.Pool):
		return message.Problemf(ippoolv1.PoolNotReadyReason, "%s is being deleted. Create it again once it is gone, or delete this IPPool.", x.Ref.Title())
	case x.Pool.NotReady != "":
		return message.Problemf(ippoolv1.PoolNotReadyReason, "%s is not ready: %.1000s", x.Ref.Title(), x.Pool.NotReady)
	case x.Pool.Namesake != "":
		return message.Problemf(ippoolv1.PoolNotReadyReason, "%s", move.NameClash(x))
	case lacksCluster(x, ns):
		return message.Problemf(ippoolv1.PoolNotReadyReason, "%s", noClusterSentence(x))
	}
	return nil
}

// lacksCluster reports whether the Cluster that the concrete pool names is not there.
func lacksCluster(x *facts.Index, ns *facts.Namespace) bool {
	return x.Pool.Cluster != "" && !slices.ContainsFunc(ns.Clusters, func(c facts.Cluster) bool { return c.Name == x.Pool.Cluster })
}

func noClusterSentence(x *facts.Index) string {
	return fmt.Sprintf("%s names Cluster %s, and its provider serves it only once that exists. Create the Cluster, or correct the pool's spec.", x.Ref.Title(), x.Pool.Cluster)
}

func strandedClaims(x *facts.Index, ippool *facts.IPPool) *message.Problem {
	var names []string
	for _, claim := range x.Stranded {
		if claim.Namespace == ippool.Namespace && claim.IPPool == ippool.Name {
			names = append(names, claim.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return message.Problemf(ippoolv1.StrandedClaimsReason,
		"These claims were created while the IPPool webhook was not installed, and no provider will serve them: %s. "+
			"The manager creates them again once admission accepts them, and its log says why it does not.", message.List(names))
}

func fencedClaims(s *move.State, ns *facts.Namespace) *message.Problem {
	names := ns.ClaimNames(func(c facts.Binding) bool { return c.IsFenced() && c.Address == nil })
	if len(names) == 0 || s.Hold(ns) != nil {
		return nil
	}
	return message.Problemf(ippoolv1.FencedClaimsReason,
		"These claims are copies and are paused until their addresses arrive, but no move is under way: %s. "+
			"Restore their IPAddresses, or remove the cluster.x-k8s.io/paused annotation from them to have them served, with their old IPs if those are free.", message.List(names))
}

func exhausted(x *facts.Index, ns *facts.Namespace) *message.Problem {
	pending := ns.ClaimNames(func(c facts.Binding) bool { return c.IsPending() && x.TakesAnyIP(c) })
	if len(pending) > 0 && x.IsFull() {
		return message.Problemf(ippoolv1.ExhaustedReason,
			"%s has no free address, and these claims wait: %s. %s", x.Ref.Title(), message.List(pending), exhaustedAdvice(x, ns.Name))
	}
	return nil
}

// failedClaims reports the claims that the provider refuses for a reason of its own.
func failedClaims(x *facts.Index, ippool *facts.IPPool, ns *facts.Namespace) *message.Problem {
	var failures []string
	retrying := false
	for _, claim := range ns.Claims {
		if !claim.IsPending() || claim.Failure == "" && !stored.HasAnnotation(claim, ippoolv1.WokenAnnotation) {
			continue
		}
		cause := x.CauseOfWait(ns, claim)
		if retrying = retrying || cause == facts.NoAnswer; cause == facts.ProviderError {
			failures = append(failures, fmt.Sprintf("%s (%.200s)", claim.Name, claim.Failure))
		}
	}
	// A claim has no error between two tries.
	was := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition)
	if retrying && was != nil && was.Reason == ippoolv1.ClaimFailedReason {
		return &message.Problem{Reason: was.Reason, Message: was.Message}
	}
	if len(failures) == 0 {
		return nil
	}
	return message.Problemf(ippoolv1.ClaimFailedReason, "The provider has refused these claims: %s. They are served once you have mended what it complains of.", message.List(failures))
}

// RefusedWrite returns the IPPool's Ready condition if that has a failed request, which only the manager can know of.
func RefusedWrite(ippool *ippoolv1.IPPool) *metav1.Condition {
	if c := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition); c != nil && c.Reason == ippoolv1.RequestFailedReason {
		return c
	}
	return nil
}
