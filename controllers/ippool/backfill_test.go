package ippool

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/writes"
)

func TestOldClaimsGetTheirRecordsAtOneRateAcrossAllPools(t *testing.T) {
	g, b := NewWithT(t), newBackfill()
	created := func(at time.Time) *facts.Claim {
		return &facts.Claim{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at)}}
	}
	old, young := created(b.started.Add(-time.Hour)), created(b.started)
	left, paces, due, written := []int{100, 50, 7, 3}, make([]poolState, 4), make([]time.Time, 4), 0

	const step = 50 * time.Millisecond
	for elapsed := time.Duration(0); elapsed <= 8*time.Second; elapsed += step {
		now := b.started.Add(elapsed)
		for i := range left {
			if now.Before(due[i]) {
				continue
			}
			p := writes.Plan{Claims: []writes.ClaimEdit{{Claim: young, CanWait: true}, {Claim: old}}}
			for range left[i] {
				p.Claims = append(p.Claims, writes.ClaimEdit{Claim: old, CanWait: true})
			}
			b.pace(now, &p, &paces[i])

			g.Expect(p.Claims[:2]).To(Equal([]writes.ClaimEdit{{Claim: young, CanWait: true}, {Claim: old}}), "other writes never wait")
			left[i], written, due[i] = left[i]-len(p.Claims[2:]), written+len(p.Claims[2:]), now.Add(p.After)
		}
		g.Expect(written).To(BeNumerically("<=", backfillBatch+backfillRate*elapsed.Seconds()+0.01))
	}
	g.Expect(left).To(HaveEach(BeZero()))
}

func TestRecordsWaitForTheEndOfABurstButNotForEver(t *testing.T) {
	g, b := NewWithT(t), newBackfill()
	claim := &facts.Claim{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(b.started)}}
	var pool poolState
	paced := func(elapsed time.Duration, wait facts.Wait, waiting int) writes.Plan {
		p := writes.Plan{Waits: slices.Repeat([]facts.Wait{wait}, waiting)}
		p.Claims = append(slices.Repeat([]writes.ClaimEdit{{Claim: claim, CanWait: true}}, 50), writes.ClaimEdit{Claim: claim})
		b.pace(b.started.Add(elapsed), &p, &pool)
		return p
	}
	queued, starved := facts.Wait{Unexplained: true}, facts.Wait{}

	g.Expect(paced(time.Second, queued, burstSize-1).Claims).To(HaveLen(51))
	g.Expect(paced(time.Second, starved, 100).Claims).To(HaveLen(51), "a full pool is no burst")
	g.Expect(paced(time.Second, queued, burstSize)).To(And(
		HaveField("Claims", ConsistOf(writes.ClaimEdit{Claim: claim})), HaveField("After", burstDelay-time.Second)), "what a move depends on never waits")
	g.Expect(paced(2*time.Second, queued, 1)).To(And(
		HaveField("Claims", HaveLen(1)), HaveField("After", burstTail-time.Second)), "the last claims of the burst go first too")
	g.Expect(paced(time.Second+burstTail, queued, 1).Claims).To(HaveLen(backfillBatch+1), "a claim that is never served holds nothing up")
	g.Expect(paced(time.Minute, queued, 0).Claims).To(HaveLen(backfillBatch + 1))
	g.Expect(paced(burstDelay, queued, burstSize).Claims).To(HaveLen(backfillBatch + 1))
}
