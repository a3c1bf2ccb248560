// Package check predicts what clusterctl move would do to the IPs of a namespace. It has no client.
package check

import (
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
)

// Side is one management cluster.
type Side struct {
	*observe.Snapshot
	// Webhooks are the manager's mutating ones. There are none if it is not installed.
	Webhooks []admissionv1.MutatingWebhook
	// Clusters are those that have addresses from ClaimTemplates, or are held for them. Both are needed only of the source.
	Clusters       []clusterv1.Cluster
	ClaimTemplates []ippoolv1.IPAddressClaimTemplate
}

// Verdict is what a move of one namespace would do to one pool, or to a Cluster or a template that Kind and Pool then name.
type Verdict struct {
	Namespace string    `json:"namespace"`
	Kind      string    `json:"kind"`
	Pool      string    `json:"pool"`
	Safe      bool      `json:"safe"`
	Findings  []Finding `json:"findings,omitempty"`
}

func newVerdict(namespace, kind, pool string, findings []Finding) Verdict {
	return Verdict{Namespace: namespace, Kind: kind, Pool: pool, Findings: findings, Safe: !slices.ContainsFunc(findings, func(f Finding) bool { return f.Unsafe })}
}

// Move returns the verdicts on a move of a namespace, or of each if it is empty. The target may be nil.
func Move(source Side, target *Side, namespace string) (verdicts []Verdict) {
	unmanaged := noManager("source", &source)
	unmanaged = append(unmanaged, noManager("target", target)...)
	for _, pool := range source.Pools {
		namespaces := facts.NewIndex(pool.Facts).Occupied(namespace)
		if len(namespaces) == 0 {
			namespaces = []string{cmp.Or(pool.Ref.Namespace, namespace)}
		}
		for _, namespace := range namespaces {
			findings := ofPool(pool.Facts, namespace)
			if len(pool.IPPools) > 0 {
				findings = slices.Concat(findings, unmanaged, checkFence(pool, ptr.Deref(target, Side{}).Webhooks))
			}
			if target != nil && pool.Concrete != nil {
				findings = append(findings, checkTarget(pool, namespace, target.Snapshot)...)
			}
			verdicts = append(verdicts, newVerdict(namespace, pool.Ref.Kind, pool.Ref.Name, findings))
		}
	}
	for _, claim := range source.Stranded {
		verdicts = append(verdicts, newVerdict(claim.Namespace, ippoolv1.IPPoolKind, claim.IPPool, []Finding{unsafe(ippoolv1.StrandedClaimsReason,
			"Claim %s was stored with an IPPool in its poolRef, and no provider serves it. Delete it, and create it again once IPPool is installed.", claim.Name)}))
	}
	return append(verdicts, ofClaimTemplates(source, target)...)
}

func noManager(name string, side *Side) []Finding {
	if side == nil || len(side.Webhooks) > 0 {
		return nil
	}
	return []Finding{unsafe("NoManager", "The pool is wrapped, and the IPPool manager is not installed on the %s. Install it, or run kubectl ippool release.", name)}
}
