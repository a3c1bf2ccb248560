// Package report has what status, who and addresses print. It has no client.
package report

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

// PoolStatus is one pool as one namespace sees it.
type PoolStatus struct {
	Namespace string `json:"namespace,omitempty"`
	// IPPool is empty if the pool is not wrapped.
	IPPool     string                 `json:"ippool,omitempty"`
	Kind       string                 `json:"kind"`
	Pool       string                 `json:"pool"`
	Ranges     []string               `json:"ranges,omitempty"`
	Addresses  ippoolv1.AddressCounts `json:"addresses"`
	Conditions []metav1.Condition     `json:"conditions,omitempty"`
	Claims     []ClaimStatus          `json:"claims,omitempty"`
	// WrappedElsewhere is true for a cluster-scoped pool that this namespace does not use, and that another wraps.
	WrappedElsewhere bool `json:"wrappedElsewhere,omitempty"`
	// Standby is true for a pool that is a copy or has moved away, and so allocates nothing here.
	Standby bool `json:"standby,omitempty"`
	// Problem is the reason if the pool or its kind cannot be found.
	Problem string `json:"problem,omitempty"`
}

// ClaimStatus is one claim of a pool.
type ClaimStatus struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster,omitempty"`
	IP      string `json:"ip,omitempty"`
	// Template is the IPAddressClaimTemplate that the claim was made from.
	Template string `json:"template,omitempty"`
	// Waiting says why the claim has no IP.
	Waiting string `json:"waiting,omitempty"`
}

// StatusOf returns an entry for each IPPool of a pool, and for each namespace that uses it without one.
func StatusOf(pool observe.Sighting, within string) []PoolStatus {
	index := facts.NewIndex(pool.Facts)
	namespaces := index.Occupied(within)
	unused := len(namespaces) == 0
	if unused {
		namespaces = []string{pool.Ref.Namespace}
	}
	decided, waits := plan.Decide(pool.Facts), conditions.Waits(index)
	var all []PoolStatus
	for _, namespace := range namespaces {
		bare := PoolStatus{
			Namespace: namespace, Kind: pool.Ref.Kind, Pool: pool.Ref.Name, Addresses: index.Counts(), Claims: claimsOf(pool, namespace, waits),
			WrappedElsewhere: unused && len(pool.IPPools) > 0, Standby: pool.IsOnStandby(),
		}
		switch {
		case pool.Concrete != nil:
			bare.Ranges = pool.Concrete.Addresses.Strings()
		case pool.Kind.Problem != nil:
			bare.Problem = pool.Kind.Problem.Reason
		default:
			bare.Problem = ippoolv1.PoolNotFoundReason
		}
		before := len(all)
		for _, e := range decided.IPPools {
			if wrapped := bare; e.IPPool.Namespace == namespace {
				wrapped.IPPool, wrapped.Conditions = e.IPPool.Name, e.Status.Conditions
				if failure := conditions.RefusedWrite(e.IPPool); failure != nil {
					meta.SetStatusCondition(&wrapped.Conditions, *failure)
				}
				all = append(all, wrapped)
			}
		}
		if len(all) == before {
			all = append(all, bare)
		}
	}
	return all
}

func claimsOf(pool observe.Sighting, namespace string, waits []facts.Wait) []ClaimStatus {
	ips, why := map[string]string{}, map[*facts.Claim]string{}
	for i := range pool.Addresses {
		if address := &pool.Addresses[i]; address.Namespace == namespace {
			ips[address.Claim] = address.IP.String()
		}
	}
	for _, w := range waits {
		why[w.Claim] = w.Why
	}
	var claims []ClaimStatus
	for i := range pool.Claims {
		if claim := &pool.Claims[i]; claim.Namespace == namespace {
			claims = append(claims, ClaimStatus{
				Name: claim.Name, Cluster: claim.Cluster, IP: ips[claim.Name], Template: claim.Labels[ippoolv1.ClaimTemplateLabel], Waiting: why[claim],
			})
		}
	}
	slices.SortFunc(claims, func(a, b ClaimStatus) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name))
	})
	return claims
}
