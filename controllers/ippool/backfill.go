package ippool

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/requeue"
	"github.com/cluster-api-ippool/ippool/internal/writes"
)

const (
	// backfillRate is the number of records a second that are written for claims which are not new.
	backfillRate = 20
	// backfillBatch is the most that one pool writes in its turn.
	backfillBatch = 20
	// While burstSize claims wait for their provider, the records of claims younger than burstDelay wait too.
	burstSize  = 20
	burstDelay = 2 * time.Minute
	// burstTail is how much longer they wait for the last claims of a burst.
	burstTail = 3 * time.Second
)

// backfill spreads out the records of a whole fleet's claims after an upgrade, and those of a burst. Each of those
// writes makes the provider look at the claim, and new claims would queue behind them.
type backfill struct {
	started time.Time
	turns   *rate.Limiter
}

func newBackfill() *backfill {
	// An object's creation time is in whole seconds.
	return &backfill{started: time.Now().Truncate(time.Second), turns: rate.NewLimiter(backfillRate, backfillBatch)}
}

// pace takes the writes out of a plan that must wait for the pool's turn, and has it made again then.
func (b *backfill) pace(now time.Time, p *writes.Plan, pool *poolState) {
	// longest is the most that a record waits before the plan is made again.
	var longest time.Duration
	if isInBurst(p.Waits) {
		pool.lastBurst, longest = now, burstDelay
	} else if queued(p.Waits) > 0 {
		longest = pool.lastBurst.Add(burstTail).Sub(now)
	}
	if longest > 0 {
		p.Claims = slices.DeleteFunc(p.Claims, func(c writes.ClaimEdit) bool {
			wait := min(c.Claim.CreationTimestamp.Add(burstDelay).Sub(now), longest)
			if !c.CanWait || wait <= 0 {
				return false
			}
			p.After = requeue.Sooner(p.After, wait)
			return true
		})
	}
	isOld := func(c writes.ClaimEdit) bool {
		return c.CanWait && (c.Claim.CreationTimestamp.Time.Before(b.started) || c.Claim.CreationTimestamp.Time.Before(pool.lastBurst))
	}
	old := 0
	for _, c := range p.Claims {
		if isOld(c) {
			old++
		}
	}
	if old == 0 {
		pool.backfillTurn = time.Time{}
		return
	}
	if pool.backfillTurn.IsZero() {
		pool.backfillTurn = now.Add(b.turns.ReserveN(now, min(old, backfillBatch)).DelayFrom(now))
	}
	// The writes of a turn bring the events that ask for the next.
	allowed := backfillBatch
	if wait := pool.backfillTurn.Sub(now); wait > 0 {
		allowed, p.After = 0, requeue.Sooner(p.After, wait)
	} else {
		pool.backfillTurn = time.Time{}
	}
	p.Claims = slices.DeleteFunc(p.Claims, func(c writes.ClaimEdit) bool {
		if !isOld(c) {
			return false
		}
		allowed--
		return allowed < 0
	})
}

func isInBurst(waits []facts.Wait) bool {
	return queued(waits) >= burstSize
}

// queued counts the claims that wait for nothing but their turn with the provider.
func queued(waits []facts.Wait) (count int) {
	for _, w := range waits {
		if w.Unexplained {
			count++
		}
	}
	return count
}
