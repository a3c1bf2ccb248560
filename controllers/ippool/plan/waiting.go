package plan

import (
	"fmt"
	"slices"
)

// Wait is a claim without an address, and the reason for that.
type Wait struct {
	Claim *Claim
	// Cause is one word for Why.
	Cause, Why string
	// Unexplained is true if nothing is in the way, and the provider may just not have got to the claim.
	Unexplained bool
	// Moving is true while clusterctl is at work in the claim's namespace.
	Moving bool
}

const providerError = "ProviderError"

// mayBeServed reports whether nothing that the manager knows of is in the claim's way.
func (w Wait) mayBeServed() bool {
	return w.Unexplained || w.Cause == providerError
}

// Waits returns the claims that have no address, in order.
func Waits(f Facts) []Wait {
	if len(f.Claims) == 0 {
		return nil
	}
	v := survey(f)
	var waits []Wait
	for _, s := range v.spaces {
		moving := s.announced()
		for _, claim := range s.claims {
			if !s.hasAddress(claim) && !isDeleting(claim) {
				wait := v.explain(s, claim)
				wait.Moving = moving
				waits = append(waits, wait)
			}
		}
	}
	return waits
}

func (v *view) explain(s *space, claim *Claim) Wait {
	because := func(cause, format string, args ...any) Wait {
		return Wait{Claim: claim, Cause: cause, Why: fmt.Sprintf(format, args...)}
	}
	name, named := claim.Cluster, claim.NamesCluster
	if v.Pool != nil && v.Pool.Cluster != "" {
		name, named = v.Pool.Cluster, true
	}
	cluster := slices.IndexFunc(s.clusters, func(c Cluster) bool { return c.Name == name })
	var failure string
	if claim.Failure != "" {
		failure = fmt.Sprintf(" The provider says: %.500s", claim.Failure)
	}
	switch {
	case v.Kind.Problem != nil:
		return because("InvalidPool", "%s", v.Kind.Problem.Message)
	case v.Pool == nil && s.ippool != nil:
		return because("PoolNotFound", "%s does not exist. The Ready condition of IPPool %s says how to create it.", v.poolName(), s.ippool.Name)
	case v.Pool == nil:
		return because("PoolNotFound", "%s does not exist. Create it, unless it has moved to another management cluster.", v.poolName())
	case isPaused(v.Pool) && s.ippool != nil:
		return because("PoolPaused", "%s is paused. The Paused condition of IPPool %s says why, and how to resume.", v.poolName(), s.ippool.Name)
	case isPaused(v.Pool):
		return because("PoolPaused", "%s is paused. If no move holds it, resume it with: %s", v.poolName(), v.unpauseCommand())
	case pausedByUs(claim):
		return because("ClaimFenced", "The claim is a copy. Restore its IPAddress, or remove its cluster.x-k8s.io/paused annotation to have it served, with its old IP if that is free.")
	case isPaused(claim):
		return because("ClaimPaused", "The claim is paused. Remove its cluster.x-k8s.io/paused annotation.")
	case named && cluster >= 0 && s.clusters[cluster].Paused:
		return because("ClusterPaused", "Cluster %s is paused. Unpause it.", name)
	case v.lacksCluster(s):
		return because("ClusterNotFound", "%s", v.noClusterSentence())
	case named && cluster < 0:
		return because("ClusterNotFound", "Cluster %s, which the claim names, does not exist. Create it, or delete the claim.", claim.Cluster)
	case v.waitsForIP(s, claim) != "":
		return because("AddressTaken", "%s", v.waitsForIP(s, claim))
	case v.isFull() && v.takesAnyIP(s, claim):
		return because("Exhausted", "%s has no free address. %s%s", v.poolName(), v.exhaustedAdvice(), failure)
	case v.Pool.NotReady != "":
		return because("PoolNotReady", "%s is not ready: %.500s", v.poolName(), v.Pool.NotReady)
	case failure != "":
		return because(providerError, "The claim is served once the provider's complaint no longer holds.%s", failure)
	default:
		return Wait{Claim: claim, Unexplained: true, Cause: "NoAnswer", Why: "The provider of " + v.poolName() + " has not answered yet. Check that it is running."}
	}
}
