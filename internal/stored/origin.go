// Package stored reads and writes what the manager keeps on objects. docs/architecture.md describes the formats.
package stored

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Origin says on which object a mark was written. It is the one definition of a copy.
//
// A move or a restore keeps an object's name and marks, and gives it a new UID. Somebody who clones a manifest
// keeps the marks and changes the name.
type Origin int

const (
	// Unmarked is for an object without the mark, or with one for another name.
	Unmarked Origin = iota
	// Original is for the object that the mark was written on.
	Original
	// Copy is for another object of the same name.
	Copy
)

func originOf(sameName, sameObject bool) Origin {
	switch {
	case !sameName:
		return Unmarked
	case sameObject:
		return Original
	default:
		return Copy
	}
}

// PoolOrigin goes by a pool's label, which names no UID. So it can tell a copy only while that is being created.
func PoolOrigin(pool string, obj metav1.Object, creating bool) Origin {
	return originOf(obj.GetLabels()[ippoolv1.PoolLabel] == Token(pool), !creating)
}

// ClaimOrigin does the same for a claim.
func ClaimOrigin(pool string, claim metav1.Object, creating bool) Origin {
	return originOf(claim.GetLabels()[ippoolv1.ClaimLabel] == ClaimToken(pool, claim.GetName()), !creating)
}

// IsCopy reports whether an object that is being created comes from a move or a restore, which a refusal would stop halfway.
// It goes by what only the original's life can have given it.
func IsCopy(obj metav1.Object) bool {
	if slices.ContainsFunc(obj.GetManagedFields(), objectmeta.IsClusterctl) {
		return true
	}
	switch obj := obj.(type) {
	case *ippoolv1.IPPool:
		return slices.Contains(obj.Finalizers, ippoolv1.Finalizer)
	case *ippoolv1.IPPoolTemplate:
		return slices.ContainsFunc(obj.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == clusterv1.ClusterClassKind })
	case *clusterv1.Cluster:
		return len(ClaimedBy(obj)) > 0 || obj.Spec.Topology.IsDefined() && obj.Spec.InfrastructureRef.IsDefined()
	default:
		return HasAnnotation(obj, ippoolv1.FencedAnnotation)
	}
}

// Token shortens an identity so that it fits in a label value, and so that a mark names no other namespace.
func Token(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(sum[:8])
}

// ClaimToken identifies a claim on a pool, which is given as Kind.group/name. A move keeps it, and a renamed clone has another.
func ClaimToken(pool, claim string) string {
	return Token(pool + "/" + claim)
}
