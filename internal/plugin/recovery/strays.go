package recovery

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// strays are the claims without an owner that clusterctl has left on a namespaced pool which was never wrapped, with their addresses.
// They keep it from deleting that pool, and by then the source may have lost too much for another run.
type strays struct {
	// missing are those that the target lacks, and all are those that the source has. Each is in the order of its steps.
	missing, all graph.Objects
	ips          sets.Set[netip.Addr]
}

func (m interruptedMove) strays() strays {
	found, there := strays{ips: sets.New[netip.Addr]()}, m.target.shares()
	var claims, addresses graph.Objects
	add := func(to *graph.Objects, uid types.UID) {
		if o, listed := m.source.find(uid); listed {
			*to = append(*to, o)
		}
	}
	for _, x := range m.source.indexes() {
		s := share{x.Namespace(m.source.Namespace), x}
		if s.Namespace == nil || x.Kind.ClusterScoped || !s.wasNeverWrapped() || !m.originals.Any(func(o graph.Object) bool { return o.UID == x.Pool.UID && m.onTarget(o) }) {
			continue
		}
		for _, claim := range s.Claims {
			if claim.LacksMoveLabel() && claim.Address != nil && !stored.IsDeleting(claim.Claim) && !there[x.Ref].contradicts(claim.Address) {
				add(&claims, claim.UID)
				add(&addresses, claim.Address.UID)
				found.ips.Insert(claim.Address.IP)
			}
		}
		// A run that was cut off may have removed only the claim.
		for _, address := range s.Orphans {
			if o, listed := m.source.find(address.UID); listed && address.ClaimUID != "" && m.onTarget(o) {
				addresses = append(addresses, o)
			}
		}
	}
	// A provider gives a claim the address that has its name, and otherwise a new one. So an address is the first to come, and the last to go.
	found.missing = slices.Concat(addresses, claims).Where(func(o graph.Object) bool { return !m.onTarget(o) })
	found.all = slices.Concat(claims, addresses)
	return found
}

// contradicts reports whether the share has the IP of an address under another name, or the name with another IP.
func (s share) contradicts(address *facts.Address) bool {
	return s.Namespace != nil && slices.ContainsFunc(s.pool.Addresses, func(a facts.Address) bool { return (a.IP == address.IP) != (a.Name == address.Name) })
}
