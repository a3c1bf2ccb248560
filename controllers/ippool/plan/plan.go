// Package plan decides what to do about one concrete pool: Facts in, Plan out. It has no client and no clock.
//
// Each Plan is one step, and every write causes the next. A crash after any write loses nothing, because the
// next step follows from the facts alone.
package plan

import (
	"github.com/cluster-api-ippool/ippool/internal/conditions"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/move"
	"github.com/cluster-api-ippool/ippool/internal/writes"
)

// Decide returns the next step for a pool.
func Decide(f facts.Facts) writes.Plan {
	state := move.Advance(facts.NewIndex(f))
	p := writes.For(state)
	for i := range p.IPPools {
		p.IPPools[i].Status, p.IPPools[i].Duplicates = conditions.Status(state, &f.IPPools[i])
	}
	if len(f.IPPools) > 0 {
		p.Waits = conditions.Waits(state.Index)
	}
	return p
}
