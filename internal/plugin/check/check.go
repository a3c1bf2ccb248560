// Package check predicts what clusterctl move would do to a namespace. It has no client.
package check

import (
	"cmp"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
)

// Side is one management cluster.
type Side struct {
	*observe.Snapshot
	// Graph is nil if the caller may not list all that clusterctl does.
	Graph *graph.Graph
	// Providers are those in clusterctl's inventory.
	Providers []clusterctlv1.Provider
	// Namespaces names all of them, and Terminating those that are being deleted.
	Namespaces, Terminating []string
	// Webhooks are the manager's mutating ones. There are none if it is not installed.
	Webhooks []admissionv1.MutatingWebhook
	// ManagerIsDown is true if it is installed and does not answer.
	ManagerIsDown bool
	// Clusters are those that have addresses from ClaimTemplates, or are held for them. Both are needed only of the source.
	Clusters       []clusterv1.Cluster
	ClaimTemplates []ippoolv1.IPAddressClaimTemplate
	// WillBeWrapped is true for a source whose pools are about to get IPPools. The caller then asks about the Managers itself.
	WillBeWrapped bool
}

// Verdict is what a move of one namespace would do to one pool, or to another object that Kind and Pool then name.
type Verdict struct {
	Namespace string    `json:"namespace"`
	Kind      string    `json:"kind"`
	Pool      string    `json:"pool"`
	Safe      bool      `json:"safe"`
	Findings  []Finding `json:"findings,omitempty"`
}

// Finding is something that a move would run into.
type Finding struct {
	// Unsafe is true if the move would fail, stick, lose an object or let an IP be handed out twice. Otherwise it is a warning.
	Unsafe bool `json:"unsafe"`
	// Handled is true if kubectl ippool move takes care of it.
	Handled bool   `json:"handled,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func unsafe(reason, format string, args ...any) Finding {
	return Finding{Unsafe: true, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func warning(reason, format string, args ...any) Finding {
	return Finding{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func handled(f Finding) Finding {
	f.Handled = true
	return f
}

// NewVerdict sums up findings.
func NewVerdict(namespace, kind, name string, findings ...Finding) Verdict {
	return Verdict{Namespace: namespace, Kind: kind, Pool: name, Findings: findings, Safe: !slices.ContainsFunc(findings, func(f Finding) bool { return f.Unsafe })}
}

// Without returns the verdicts that have findings besides those that match.
func Without(verdicts []Verdict, drop func(Verdict, Finding) bool) (rest []Verdict) {
	for _, v := range verdicts {
		if findings := slices.DeleteFunc(slices.Clone(v.Findings), func(f Finding) bool { return drop(v, f) }); len(findings) > 0 {
			rest = append(rest, NewVerdict(v.Namespace, v.Kind, v.Pool, findings...))
		}
	}
	return rest
}

// AllSafe reports whether no verdict is against the move.
func AllSafe(verdicts []Verdict) bool {
	return !slices.ContainsFunc(verdicts, func(v Verdict) bool { return !v.Safe })
}

// Move returns the verdicts on a move of a namespace, or of each if it is empty. The target may be nil.
func Move(source Side, target *Side, namespace string) []Verdict {
	verdicts := slices.Concat(Pools(source, target, namespace), ofClaimTemplates(source, target, namespace), ofProviders(source, target))
	switch {
	case source.Graph == nil || target != nil && target.Graph == nil:
		return append(verdicts, NewVerdict(namespace, "Namespace", cmp.Or(namespace, "(all)"), warning("NotChecked",
			"You may not list all that clusterctl does, so only the pools were checked. Run check with the rights that the move will have.")))
	case namespace != "":
		return append(verdicts, ofObjects(source, target, namespace)...)
	}
	for _, namespace := range source.Graph.Namespaces() {
		verdicts = append(verdicts, ofObjects(source, target, namespace)...)
	}
	return verdicts
}

// Pools returns those of Move's verdicts that are about pools. It needs no Graph.
func Pools(source Side, target *Side, within string) (verdicts []Verdict) {
	unmanaged := Managers(source, target)
	for _, pool := range source.Pools {
		if !covers(within, pool.Ref.Namespace) {
			continue
		}
		namespaces := facts.NewIndex(pool.Facts).Occupied(within)
		if len(namespaces) == 0 {
			namespaces = []string{cmp.Or(pool.Ref.Namespace, within)}
		}
		for _, namespace := range namespaces {
			findings := slices.Concat(ofPool(pool.Facts, namespace), ofCredentials(pool, target))
			if len(pool.IPPools) > 0 && !source.WillBeWrapped {
				findings = append(findings, unmanaged...)
			}
			if len(pool.IPPools) > 0 || source.WillBeWrapped {
				findings = slices.Concat(findings, checkFence(pool, "source", source.Webhooks), checkFence(pool, "target", ptr.Deref(target, Side{}).Webhooks))
			}
			if target != nil && pool.Concrete != nil {
				findings = append(findings, checkTarget(pool, namespace, target.Snapshot)...)
			}
			verdicts = append(verdicts, NewVerdict(namespace, pool.Ref.Kind, pool.Ref.Name, findings...))
		}
	}
	for _, claim := range source.Stranded {
		if covers(within, claim.Namespace) {
			verdicts = append(verdicts, NewVerdict(claim.Namespace, ippoolv1.IPPoolKind, claim.IPPool, unsafe(ippoolv1.StrandedClaimsReason,
				"Claim %s was stored with an IPPool in its poolRef, and no provider serves it. Delete it, and create it again once IPPool is installed.", claim.Name)))
		}
	}
	return verdicts
}

// covers reports whether a check of one namespace, or of all, concerns an object. Either may be empty.
func covers(within, namespace string) bool {
	return within == "" || namespace == "" || within == namespace
}

// Managers reports the sides whose manager is missing or down.
func Managers(source Side, target *Side) []Finding {
	return append(noManager("source", &source), noManager("target", target)...)
}

func noManager(name string, side *Side) []Finding {
	const reason = "NoManager"
	switch {
	case side == nil:
	case len(side.Webhooks) == 0:
		return []Finding{unsafe(reason, "The IPPool manager is not installed on the %s. Install it there. To move with neither the manager nor its protection, run kubectl ippool release and use clusterctl.", name)}
	case side.ManagerIsDown:
		return []Finding{unsafe(reason, "The IPPool manager does not answer on the %s. Look at its pods there: kubectl get pods -n capi-ippool-system", name)}
	}
	return nil
}
