package report

import (
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// The states of an IP that only Who gives. It gives Pinned, Reserved, Releasing, InUse and MovedAway too.
const (
	Allocated    AddressState = "allocated"
	Orphaned     AddressState = "orphaned"
	Preallocated AddressState = "preallocated"
	Free         AddressState = "free"
	Excluded     AddressState = "excluded"
	// Standby is for an IP that would be free, if another management cluster did not allocate from the pool.
	Standby AddressState = "standby"
	// Uncarved is for an IP in a template's range, and in no slice.
	Uncarved AddressState = "uncarved"
)

const gatewayRole = "the gateway"

// Holder is what one pool, template, reservation, Cluster or Machine has to do with an IP.
type Holder struct {
	IP        string       `json:"ip"`
	State     AddressState `json:"state"`
	Namespace string       `json:"namespace,omitempty"`
	Kind      string       `json:"kind"`
	Pool      string       `json:"pool"`
	IPPool    string       `json:"ippool,omitempty"`
	Claim     string       `json:"claim,omitempty"`
	// Role says why an IP is excluded, if that is not by the pool's own list, or how a Cluster or a Machine uses it.
	Role string `json:"role,omitempty"`
	// Prefix is the prefix that has the IP, if the pool hands out whole prefixes.
	Prefix string `json:"prefix,omitempty"`
	// Machine is Machine/NAME or MachinePool/NAME.
	Machine string `json:"machine,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Template is the IPAddressClaimTemplate that the claim was made from.
	Template string `json:"template,omitempty"`
	// MovedFrom is the namespace that took the IP to another management cluster, and Description that of its IPReservation.
	MovedFrom   string `json:"movedFrom,omitempty"`
	Description string `json:"description,omitempty"`
}

// Who returns all that has to do with an IP. machineOf finds the Machine or MachinePool above a claim.
func (s Source) Who(ip netip.Addr, machineOf func(claim metav1.Object) string) (all []Holder) {
	rows := slices.DeleteFunc(s.taken(iprange.Single(ip)), func(row TakenIP) bool { return !s.concerns(row, s.Pools) })
	for _, row := range rows {
		all = append(all, holderOf(row, machineOf))
	}
	for _, pool := range s.Pools {
		if p := pool.Concrete; p != nil && (p.Addresses.Contains(ip) || p.Gateway == ip) && !slices.ContainsFunc(rows, func(row TakenIP) bool { return takesFrom(row, pool) }) &&
			len(s.Inventory.For(p).Reserving(ip)) == 0 {
			all = append(all, s.placeIn(pool, ip))
		}
	}
	for _, r := range s.reservations(s.Pools).In(s.blocksAt(ip)) {
		all = append(all, Holder{State: stateOf(r), Kind: ippoolv1.IPReservationKind, Pool: r.Name, MovedFrom: stored.MovedFrom(r), Description: r.Spec.Description})
	}
	for i := range all {
		all[i].IPPool = s.ippoolOf(all[i])
	}
	for _, t := range s.Templates {
		h := Holder{Namespace: t.Namespace, Kind: ippoolv1.IPPoolTemplateKind, Pool: t.Name}
		inUse := slices.ContainsFunc(rows, func(row TakenIP) bool { return row.holder.IsOn(t.Network()) })
		switch {
		case len(s.Inventory.ReservationsOn(t.Network()).In(iprange.Single(ip))) > 0:
			continue
		case t.Gateways().Contains(ip) && len(all) == 0:
			h.State, h.Role = Excluded, gatewayRole
		case t.From.Contains(ip) && !inUse && !s.Spanned(t.Network()).Contains(ip) && !t.Gateways().Contains(ip):
			h.State = Uncarved
		default:
			continue
		}
		all = append(all, h)
	}
	for i := range all {
		all[i].IP = ip.String()
	}
	return all
}

func holderOf(row TakenIP, machineOf func(metav1.Object) string) Holder {
	h := Holder{State: row.State, Namespace: row.holder.Namespace, Kind: row.Kind, Pool: row.Pool, Claim: row.Claim, Cluster: row.Cluster}
	if row.holder.Bits != 0 {
		h.Prefix = row.IP
	}
	if claim := row.holder.Claimant; claim != nil {
		h.Machine, h.Template = machineOf(claim), claim.Labels[ippoolv1.ClaimTemplateLabel]
	}
	switch use := row.holder.Use; {
	case use == network.MachineAddress:
		h.Machine, h.Role = row.Owner, "an address of Machine "+row.holder.Object.GetName()
	case row.holder.IsUnclaimed():
		h.Role = strings.TrimPrefix(row.holder.Describe(provider.Ref{}, h.Namespace), "is ")
	case use == network.Preallocation:
		h.State = Preallocated
	case use == network.Address && h.Claim == "":
		h.State, h.MovedFrom = Orphaned, stored.MovedFrom(row.holder.Object)
	case use == network.Address:
		h.State = Allocated
	}
	return h
}

// placeIn describes an IP of a pool that nothing has.
func (s Source) placeIn(pool observe.Sighting, ip netip.Addr) Holder {
	h, p := Holder{State: Excluded, Namespace: pool.Ref.Namespace, Kind: pool.Ref.Kind, Pool: pool.Ref.Name}, pool.Concrete
	if p.AllocationPrefix != 0 {
		h.Prefix = netip.PrefixFrom(p.AllocationOf(ip), p.AllocationPrefix).String()
	}
	on := s.Inventory.For(p)
	switch open := p.Allocatable().Contains(ip) && !on.Withheld.Contains(ip); {
	case open && len(on.At(ip)) > 0:
		h.Role = "in a prefix of which a part is taken"
	case open && pool.IsOnStandby():
		h.State = Standby
	case open:
		h.State = Free
	case p.Gateway == ip:
		h.Role = gatewayRole
	case p.Boundaries.Contains(ip):
		h.Role = "the network or broadcast address"
	}
	return h
}

func (s Source) ippoolOf(h Holder) string {
	for _, pool := range s.Pools {
		for _, ippool := range pool.IPPools {
			if pool.Ref.Kind == h.Kind && pool.Ref.Name == h.Pool && ippool.Namespace == h.Namespace {
				return ippool.Name
			}
		}
	}
	return ""
}

// blocksAt returns the IP, and the prefix that any pool would hand out with it.
func (s Source) blocksAt(ip netip.Addr) iprange.Set {
	all := iprange.Single(ip)
	for _, pool := range s.Pools {
		if p := pool.Concrete; p != nil && p.Addresses.Contains(ip) {
			all = append(all, iprange.Block(ip, p.AllocationPrefix))
		}
	}
	return iprange.Of(all...)
}
