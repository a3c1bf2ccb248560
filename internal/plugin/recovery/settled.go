package recovery

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

// Outcome is how a namespace's pools stand once a move has been ended.
type Outcome struct {
	// IPs counts those that claims have.
	IPs int
	// Paused has the Paused conditions that are true, by IPPool.
	Paused map[string]metav1.Condition
	// Faults describes what shows that the move is not whole.
	Faults []string
}

// OutcomeOf looks at a namespace. settled is false while the manager has yet to see the facts, or is about to change them.
func OutcomeOf(pools []facts.Facts, namespace string) (o Outcome, settled bool) {
	passing := []string{ippoolv1.PausingReason, ippoolv1.ResumingReason, ippoolv1.MovingOutReason}
	o.Paused = map[string]metav1.Condition{}
	for _, s := range (Side{Listing: graph.Listing{Namespace: namespace}, Pools: pools}).shares() {
		o.IPs, o.Faults = o.IPs+s.BoundCount(), append(o.Faults, s.faults()...)
		for _, e := range plan.Decide(s.pool.Facts).IPPools {
			shown, right := meta.FindStatusCondition(e.IPPool.Status.Conditions, ippoolv1.PausedCondition), meta.FindStatusCondition(e.Status.Conditions, ippoolv1.PausedCondition)
			switch {
			case e.IPPool.Namespace != namespace:
			case shown == nil || shown.Reason != right.Reason || slices.Contains(passing, right.Reason):
				return o, false
			case right.Status == metav1.ConditionTrue:
				o.Paused[e.IPPool.Name] = *right
			}
		}
	}
	slices.Sort(o.Faults)
	o.Faults = slices.Compact(o.Faults)
	return o, true
}

func (s share) faults() (faults []string) {
	if s.Ledger.IsCopy() && s.lacksIPs() {
		faults = append(faults, "IPs of IPPool "+s.IPPool.Name+" have not arrived")
	}
	for _, name := range s.MovingClusters() {
		faults = append(faults, "Cluster "+name+" is still paused")
	}
	for _, claim := range s.Claims {
		if claim.Want.Recorded && claim.Address != nil && claim.Address.IP != claim.Want.IP {
			faults = append(faults, fmt.Sprintf("claim %s has %s in place of %s", claim.Name, claim.Address.IP, claim.Want.IP))
		}
	}
	return faults
}
