package conditions

import (
	"cmp"
	"fmt"
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// Waits returns the claims that have no address, in order.
func Waits(x *facts.Index) (waits []facts.Wait) {
	for _, ns := range x.Namespaces {
		moving := ns.PausedByClusterctl()
		for _, claim := range ns.Claims {
			if claim.IsPending() {
				cause := x.CauseOfWait(ns, claim)
				waits = append(waits, facts.Wait{Claim: claim.Claim, Cause: string(cause), Why: explain(x, ns, claim, cause), Unexplained: cause == facts.NoAnswer, Moving: moving})
			}
		}
	}
	return waits
}

func explain(x *facts.Index, ns *facts.Namespace, claim facts.Binding, cause facts.Cause) string {
	pool, failure := x.Ref.Title(), ""
	if claim.Failure != "" {
		failure = fmt.Sprintf(" The provider says: %.500s", claim.Failure)
	}
	switch {
	case cause == facts.InvalidPool && ns.IPPool == nil:
		return BadPoolRef(x)
	case cause == facts.InvalidPool:
		return x.Kind.Problem.Message
	case cause == facts.PoolNotFound && ns.IPPool != nil:
		return fmt.Sprintf("%s does not exist. The Ready condition of IPPool %s says how to create it.", pool, ns.IPPool.Name)
	case cause == facts.PoolNotFound:
		return pool + " does not exist. Create it, unless it has moved to another management cluster."
	case cause == facts.PoolPaused && ns.IPPool != nil:
		return fmt.Sprintf("%s is paused. The Paused condition of IPPool %s says why, and how to resume.", pool, ns.IPPool.Name)
	case cause == facts.PoolPaused && x.IsScaledDown():
		return scaledDownMessage(x)
	case cause == facts.PoolPaused:
		return pool + " is paused. If no move holds it, resume it with: " + unpauseCommand(x)
	case cause == facts.ClaimFenced:
		return "The claim is a copy. Restore its IPAddress, or remove its cluster.x-k8s.io/paused annotation to have it served, with its old IP if that is free."
	case cause == facts.ClaimPaused:
		return "The claim is paused. Remove its cluster.x-k8s.io/paused annotation."
	case cause == facts.ClusterPaused && slices.Contains(ns.ClusterNames(func(c facts.Cluster) bool { return c.Held }), cmp.Or(x.Pool.Cluster, claim.Cluster)):
		return fmt.Sprintf("Cluster %s is paused until it has its own addresses. See its %s condition.", cmp.Or(x.Pool.Cluster, claim.Cluster), ippoolv1.IPPoolsReadyCondition)
	case cause == facts.ClusterPaused:
		return fmt.Sprintf("Cluster %s is paused. Unpause it.", cmp.Or(x.Pool.Cluster, claim.Cluster))
	case cause == facts.ClusterNotFound && x.Pool.Cluster != "":
		return noClusterSentence(x)
	case cause == facts.ClusterNotFound:
		return fmt.Sprintf("Cluster %s, which the claim names, does not exist. Create it, or delete the claim.", claim.Cluster)
	case cause == facts.AddressTaken:
		return waitsForIP(x, claim)
	case cause == facts.Refused:
		return explainRefusal(x, claim)
	case cause == facts.Exhausted:
		return pool + " has no free address. " + exhaustedAdvice(x, ns.Name) + failure
	case cause == facts.PoolNotReady:
		return fmt.Sprintf("%s is not ready: %.500s", pool, x.Pool.NotReady)
	case cause == facts.ProviderError:
		return "The claim is served once the provider's complaint no longer holds." + failure
	default:
		return "The provider of " + pool + " has not answered yet. Check that it is running."
	}
}

// BadPoolRef says what is wrong with the kind of pool that claims name, or returns nothing.
func BadPoolRef(x *facts.Index) string {
	if x.Kind.Problem == nil {
		return ""
	}
	if advice := provider.CheckGroup(x.Ref.Group, x.Ref.Kind); advice != "" {
		return advice
	}
	return fmt.Sprintf("spec.poolRef.apiGroup %.253q and spec.poolRef.kind %.63q name no kind of pool that is installed. Install its provider, or create the claim again with the right ones.", x.Ref.Group, x.Ref.Kind)
}
