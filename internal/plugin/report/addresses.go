package report

import (
	"cmp"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// AddressState says why an IP is taken.
type AddressState string

// The states.
const (
	Bound     AddressState = "bound"
	Pinned    AddressState = "pinned"
	Releasing AddressState = "releasing"
	Reserved  AddressState = "reserved"
	MovedAway AddressState = "moved away"
	InUse     AddressState = "in use"
	// InSlice is for the addresses of a Cluster's range.
	InSlice AddressState = "in slice"
)

// TakenIP is an IP that a pool does not hand to a new claim, or a range of them that an IPReservation has.
type TakenIP struct {
	IP        string       `json:"ip"`
	State     AddressState `json:"state"`
	Namespace string       `json:"namespace,omitempty"`
	Claim     string       `json:"claim,omitempty"`
	// Owner is the claim's, or what uses the IP without a claim, as Kind/name.
	Owner   string `json:"owner,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Kind    string `json:"kind"`
	Pool    string `json:"pool"`
	// Range has the addresses that IP stands for.
	Range iprange.Set `json:"-"`
	// holder is empty for a reservation's range.
	holder network.Holder
}

// Source is what a command has read.
type Source struct {
	*observe.Snapshot
	// Templates are those that carve.
	Templates []*stamp.Template
	// Namespace is empty for all of them.
	Namespace string
}

// taken returns a row for each claim or other holder in some addresses, in order, on every network.
func (s Source) taken(within iprange.Set) (rows []TakenIP) {
	left := sets.New[[2]string]()
	for _, pool := range s.AllPools {
		marker, _ := stored.ReadMarker(pool.Ref().String(), pool)
		for _, namespace := range marker.Left {
			left.Insert([2]string{pool.Ref().String(), namespace})
		}
	}
	first := 0
	for h := range s.Inventory.All().In(within) {
		if len(rows) > 0 && rows[len(rows)-1].holder.IP != h.IP {
			first = len(rows)
		}
		// A claim's record, pin or preallocation says nothing new beside its address.
		if h.Claim != "" && slices.ContainsFunc(rows[first:], func(r TakenIP) bool {
			return r.holder.Pool == h.Pool && r.holder.Namespace == h.Namespace && r.holder.Claim == h.Claim
		}) {
			continue
		}
		rows = append(rows, rowOf(h, left.Has([2]string{h.Pool.String(), h.Namespace})))
	}
	return rows
}

// rowOf describes a holder. hasLeft is true if its namespace has moved away from its pool.
func rowOf(h network.Holder, hasLeft bool) TakenIP {
	row := TakenIP{IP: h.IP.String(), Range: iprange.Set{h.Range()}, State: Reserved, Namespace: h.Namespace, Cluster: h.Cluster, Kind: h.Pool.Kind, Pool: h.Pool.Name, holder: h}
	if h.Bits != 0 {
		row.IP = netip.PrefixFrom(h.IP, h.Bits).String()
	}
	if h.Claimant != nil {
		row.Claim, row.Owner = h.Claim, provider.OwnerOf(h.Claimant)
	}
	switch {
	case h.Use == network.MachineAddress:
		row.State, row.Owner = InUse, "Machine/"+h.Object.GetName()
	case h.IsUnclaimed():
		row.State, row.Owner = InUse, "Cluster/"+h.Cluster
	case h.Use == network.Slice:
		row.State, row.Owner = InSlice, "Cluster/"+h.Cluster
	case h.Use == network.Preallocation:
		row.Claim = h.Claim
	case h.Use == network.Address && h.Claimant == nil && stored.MovedFrom(h.Object) != "":
		row.State, row.Namespace = MovedAway, stored.MovedFrom(h.Object)
	case h.Use == network.GracePeriod, h.Claimant != nil && stored.DeletedForGood(h.Claimant):
		row.State = Releasing
	case h.Claimant == nil && hasLeft:
		row.State = MovedAway
	case h.Claimant == nil, h.Use == network.Record:
	case stored.HasAnnotation(h.Claimant, ippoolv1.AddressAnnotation):
		row.State = Pinned
	default:
		row.State = Bound
	}
	return row
}

// concerns reports whether a row is the namespace's, or takes an IP of one of the pools.
func (s Source) concerns(row TakenIP, pools []observe.Sighting) bool {
	return s.Namespace == "" || row.Namespace == s.Namespace || slices.ContainsFunc(pools, func(pool observe.Sighting) bool { return takesFrom(row, pool) })
}

func takesFrom(row TakenIP, pool observe.Sighting) bool {
	return row.holder.Pool == pool.Ref || pool.Concrete != nil && row.holder.IsOn(pool.Concrete.Network) && pool.Concrete.Addresses.Overlaps(row.Range)
}

// Addresses lists what is taken within some addresses. Given none, it lists what is taken of any pool or template.
func (s Source) Addresses(within iprange.Set) []TakenIP {
	spanned := within
	if len(within) == 0 {
		for _, pool := range s.AllPools {
			spanned = append(spanned, pool.Addresses...)
		}
		for _, t := range s.Templates {
			spanned = append(spanned, t.From...)
		}
		spanned, within = iprange.Of(spanned...), iprange.Everything
	}
	// The other users of a cluster-scoped pool are no concern of one namespace.
	own := slices.DeleteFunc(slices.Clone(s.Pools), func(pool observe.Sighting) bool { return pool.Ref.Namespace == "" })
	rows := slices.DeleteFunc(s.taken(within), func(row TakenIP) bool {
		return row.State == InUse && !spanned.Contains(row.holder.IP) || !s.concerns(row, own)
	})
	used := slices.DeleteFunc(slices.Clone(s.Pools), func(pool observe.Sighting) bool {
		return pool.Ref.Namespace == "" && len(facts.NewIndex(pool.Facts).Occupied(s.Namespace)) == 0
	})
	for _, r := range s.reservations(used) {
		for _, ips := range r.IPs {
			if part := iprange.Of(ips); within.Overlaps(part) {
				rows = append(rows, TakenIP{IP: part.String(), Range: part, State: stateOf(r), Namespace: stored.MovedFrom(r), Kind: ippoolv1.IPReservationKind, Pool: r.Name})
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b TakenIP) int {
		return cmp.Or(a.Range[0].From().Compare(b.Range[0].From()), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Claim, b.Claim))
	})
	return rows
}

// Free returns the addresses that some pool may give to a new claim. Only the management cluster that allocates from a pool knows that.
func (s Source) Free() (free iprange.Set) {
	for _, pool := range s.Pools {
		if pool.Concrete != nil && !pool.IsOnStandby() {
			free = append(free, s.Inventory.For(pool.Concrete).Free()...)
		}
	}
	return iprange.Of(free...)
}

// reservations returns those that have left with the namespace, or that keep addresses from one of its templates or of the pools.
func (s Source) reservations(pools []observe.Sighting) stored.Reservations {
	return s.Inventory.Reservations().Where(func(r *stored.Reservation) bool {
		return s.Namespace == "" || stored.MovedFrom(r) == s.Namespace ||
			slices.ContainsFunc(s.Templates, func(t *stamp.Template) bool { return t.Network() == r.Network() && t.From.Overlaps(r.IPs) }) ||
			slices.ContainsFunc(pools, func(pool observe.Sighting) bool {
				return pool.Concrete != nil && pool.Concrete.Network == r.Network() && pool.Concrete.Addresses.Overlaps(r.IPs)
			})
	})
}

func stateOf(r *stored.Reservation) AddressState {
	if r.Reason() == ippoolv1.InUse {
		return InUse
	}
	return MovedAway
}
