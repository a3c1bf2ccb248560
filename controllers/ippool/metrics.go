package ippool

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "name"}, labels...), nil)
}

var (
	addressesDesc  = describe("ippool_addresses", "The addresses of the whole concrete pool: total, used or free. An unknown count has no series.", "state")
	claimsDesc     = describe("ippool_claims", "The claims on the pool in the IPPool's namespace: bound or pending.", "state")
	oldestDesc     = describe("ippool_oldest_pending_claim_age_seconds", "The age of the oldest claim that waits, or 0.")
	heldDesc       = describe("ippool_held", "1 while a move holds the pool.")
	holdAgeDesc    = describe("ippool_hold_age_seconds", "How long the held pool has been paused, or 0.")
	duplicatesDesc = describe("ippool_duplicate_addresses", "The IPs in the namespace that are allocated more than once on their network.")
	conditionDesc  = describe("ippool_condition", "1 for the present status and reason of each condition.", "type", "status", "reason")
)

// gauges exports the last decision about each pool. So only the leader has series, and a pool's go away with it.
type gauges struct {
	states *poolStates
}

type reading struct {
	namespace, name string
	status          ippoolv1.IPPoolStatus
	duplicates      int
	oldestPending   time.Time
}

func readingsOf(p plan.Plan) []reading {
	readings := make([]reading, len(p.IPPools))
	for i, e := range p.IPPools {
		r := reading{namespace: e.IPPool.Namespace, name: e.IPPool.Name, status: e.Status, duplicates: e.Duplicates}
		for _, w := range p.Waits {
			if created := w.Claim.CreationTimestamp.Time; w.Claim.Namespace == r.namespace && (r.oldestPending.IsZero() || created.Before(r.oldestPending)) {
				r.oldestPending = created
			}
		}
		readings[i] = r
	}
	return readings
}

// Describe implements prometheus.Collector.
func (*gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{addressesDesc, claimsDesc, oldestDesc, heldDesc, holdAgeDesc, duplicatesDesc, conditionDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (g *gauges) Collect(out chan<- prometheus.Metric) {
	// An IPPool that is created again for another pool is under both for a moment, and a series must not be sent twice.
	seen := map[[2]string]bool{}
	for _, state := range maps.Collect(g.states.all) {
		for _, r := range ptr.Deref(state.readings.Load(), nil) {
			if key := [2]string{r.namespace, r.name}; !seen[key] {
				seen[key] = true
				r.collect(out)
			}
		}
	}
}

func (r reading) collect(out chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{r.namespace, r.name}, labels...)...)
	}
	for state, count := range map[string]*int64{"total": r.status.Addresses.Total, "used": r.status.Addresses.Used, "free": r.status.Addresses.Free} {
		if count != nil {
			send(addressesDesc, float64(*count), state)
		}
	}
	send(claimsDesc, float64(*r.status.Claims.Bound), "bound")
	send(claimsDesc, float64(*r.status.Claims.Pending), "pending")
	send(oldestDesc, age(r.oldestPending))
	send(duplicatesDesc, float64(r.duplicates))

	held, since := 0.0, time.Time{}
	if c := meta.FindStatusCondition(r.status.Conditions, ippoolv1.PausedCondition); c != nil && c.Status == metav1.ConditionTrue && conditions.IsHold(c.Reason) {
		held, since = 1, c.LastTransitionTime.Time
	}
	send(heldDesc, held)
	send(holdAgeDesc, age(since))
	for _, c := range r.status.Conditions {
		send(conditionDesc, 1, c.Type, string(c.Status), c.Reason)
	}
}

func age(since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(time.Since(since).Seconds(), 0)
}
