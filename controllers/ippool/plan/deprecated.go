package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/conditions"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/move"
	"github.com/cluster-api-ippool/ippool/internal/preflight"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/writes"
)

// These names were released, and so stay. This module's own code uses the ones that they stand for.

// The types that Decide takes and returns.
//
//nolint:revive // Each is documented where it is defined.
type (
	Facts         = facts.Facts
	Ref           = facts.Ref
	Kind          = facts.Kind
	Problem       = facts.Problem
	Pool          = facts.Pool
	Need          = facts.Credential
	Overlap       = facts.Overlap
	IPPool        = facts.IPPool
	Claim         = facts.Claim
	StrandedClaim = facts.StrandedClaim
	Address       = facts.Address
	Cluster       = facts.Cluster
	Owners        = facts.Owners
	Fate          = facts.Movability
	Recall        = facts.Recall
	Wait          = facts.Wait
	Scope         = stored.Scope
	Edit          = metapatch.Edit
	Changes       = metapatch.Changes
	Notice        = move.Notice
	Plan          = writes.Plan
	NeedEdit      = writes.CredentialEdit
	ClaimEdit     = writes.ClaimEdit
	IPPoolEdit    = writes.IPPoolEdit
	Attention     = writes.Attention
	Finding       = preflight.Finding
)

// The values of a Fate.
const (
	NeedsLabel  = facts.NeedsLabel
	Carried     = facts.Carried
	Unknown     = facts.Unknown
	StaysBehind = facts.StaysBehind
)

// ClusterctlGrace is how long a finalizer is left for clusterctl to remove.
const ClusterctlGrace = writes.ClusterctlGrace

// FencePool forwards to move.FencePool.
func FencePool(ref Ref, old, pool metav1.Object) Edit { return move.FencePool(ref, old, pool) }

// FenceClaim forwards to move.FenceClaim.
func FenceClaim(ref Ref, old, claim metav1.Object) Edit { return move.FenceClaim(ref, old, claim) }

// FenceIPPool forwards to move.FenceIPPool.
func FenceIPPool(old, ippool metav1.Object) Edit { return move.FenceIPPool(old, ippool) }

// MarkNewClaim forwards to move.MarkNewClaim.
func MarkNewClaim(ref Ref, claim metav1.Object) Edit { return move.MarkNewClaim(ref, claim) }

// IsArriving forwards to stored.IsArriving.
func IsArriving(ippool *ippoolv1.IPPool) bool { return stored.IsArriving(ippool) }

// IsHold forwards to conditions.IsHold.
func IsHold(reason string) bool { return conditions.IsHold(reason) }

// Waits forwards to conditions.Waits.
func Waits(f Facts) []Wait { return conditions.Waits(facts.NewIndex(f)) }

// DescribeOverlaps forwards to conditions.DescribeOverlaps.
func DescribeOverlaps(overlaps []Overlap, namespace string) string {
	return conditions.DescribeOverlaps(overlaps, namespace)
}

// Check forwards to preflight.Check.
func Check(f Facts, namespace string) []Finding { return preflight.Check(f, namespace) }

// Release forwards to preflight.Release.
func Release(obj metav1.Object) Edit { return preflight.Release(obj) }

// HeldByMove forwards to preflight.HeldByMove.
func HeldByMove(f Facts) bool { return preflight.HeldByMove(f) }

// StillAsked forwards to preflight.StillAsked.
func StillAsked(f Facts) string { return preflight.StillAsked(f) }

const pausingAnnotation = ippoolv1.PausingAnnotation //nolint:staticcheck // These functions are deprecated with it.

// PausingSince returns the time in a Cluster's pausing annotation, or zero if it has none that can be read.
//
// Deprecated: No plan depends on that annotation.
func PausingSince(cluster metav1.Object) time.Time {
	since, _ := time.Parse(time.RFC3339, cluster.GetAnnotations()[pausingAnnotation])
	return since.UTC()
}

// MarkPausing puts the pausing annotation on a Cluster, or takes it off if since is zero.
//
// Deprecated: No plan depends on that annotation.
func MarkPausing(cluster metav1.Object, since time.Time) Edit {
	e := metapatch.For(cluster)
	if since.IsZero() {
		e.Annotations.Remove(pausingAnnotation)
	} else {
		e.Annotations.Put(pausingAnnotation, since.UTC().Format(time.RFC3339Nano))
	}
	return e.Done()
}
