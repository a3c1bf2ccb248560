package ippool

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

func TestOldClaimsGetTheirRecordsAtOneRateAcrossAllPools(t *testing.T) {
	g, b := NewWithT(t), newBackfill()
	created := func(at time.Time) *plan.Claim {
		return &plan.Claim{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at)}}
	}
	old, young := created(b.started.Add(-time.Hour)), created(b.started)
	left, paces, due, written := []int{100, 50, 7, 3}, make([]pace, 4), make([]time.Time, 4), 0

	const step = 50 * time.Millisecond
	for elapsed := time.Duration(0); elapsed <= 8*time.Second; elapsed += step {
		now := b.started.Add(elapsed)
		for i := range left {
			if now.Before(due[i]) {
				continue
			}
			p := plan.Plan{Claims: []plan.ClaimEdit{{Claim: young, CanWait: true}, {Claim: old}}}
			for range left[i] {
				p.Claims = append(p.Claims, plan.ClaimEdit{Claim: old, CanWait: true})
			}
			b.pace(&observation{Facts: plan.Facts{Now: now}}, &p, &paces[i])

			g.Expect(p.Claims[:2]).To(Equal([]plan.ClaimEdit{{Claim: young, CanWait: true}, {Claim: old}}), "other writes never wait")
			left[i], written, due[i] = left[i]-len(p.Claims[2:]), written+len(p.Claims[2:]), now.Add(p.After)
		}
		g.Expect(written).To(BeNumerically("<=", backfillBatch+backfillRate*elapsed.Seconds()+0.01))
	}
	g.Expect(left).To(HaveEach(BeZero()))
}
