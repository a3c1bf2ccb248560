package claims

import (
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Held Clusters that each had a part of what they need would wait for one another for ever. So on each pool they are served
// by age, and one that would not get all of its IPs in its turn has none.

// Queue is what the held Clusters have to share on one pool. The zero value lets every Cluster go ahead.
type Queue struct {
	// Shared counts the pool's free IPs, and those that held Clusters have claimed.
	Shared int64
	// Ahead counts the claims of the held Clusters that are older than this one.
	Ahead int64
}

// Lets reports whether a Cluster that needs that many IPs of the pool may claim them.
func (q Queue) Lets(need int) bool {
	return need < 2 || q.Ahead == 0 || q.Shared-q.Ahead >= int64(need)
}

// Need counts the IPs that a held Cluster's claims have or are to get, but for those that are retained.
func Need(f Facts, p Plan) int {
	need := len(p.Create)
	for _, c := range f.Claims {
		if c.isDisposable() && !slices.Contains(p.Delete, c.Name) {
			need++
		}
	}
	return need
}

func (c Claim) isDisposable() bool {
	return c.Ours && !c.Retained && !c.Deleting
}

// Yield returns the plan of a held Cluster whose turn has not come.
func Yield(f Facts, pool string) Plan {
	p := Plan{Problem: message.Problemf(ippoolv1.ExhaustedReason,
		"%s has too few free addresses for this Cluster and for those that came before it. Add addresses to it, or delete claims that are not in use.", pool)}
	for _, c := range f.Claims {
		if c.isDisposable() {
			p.Delete = append(p.Delete, c.Name)
		}
	}
	return p
}
