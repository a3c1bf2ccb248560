package report

import (
	"cmp"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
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
)

// TakenIP is an IP that a pool does not hand to a new claim, or a range of them that a template does not carve.
type TakenIP struct {
	IP        string       `json:"ip"`
	State     AddressState `json:"state"`
	Namespace string       `json:"namespace,omitempty"`
	Claim     string       `json:"claim,omitempty"`
	// Owner is the claim's, as Kind/name.
	Owner   string `json:"owner,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Kind    string `json:"kind"`
	Pool    string `json:"pool"`
	// Range has the addresses that IP stands for.
	Range iprange.Set `json:"-"`
}

// TakenIPs lists those of one pool. prefix is the length of the prefix that each claim gets, or zero for one IP.
func TakenIPs(f facts.Facts, prefix int) (all []TakenIP) {
	x, listed := facts.NewIndex(f), map[netip.Addr]bool{}
	add := func(ip netip.Addr, state AddressState, namespace string, claim *facts.Claim) {
		row := TakenIP{IP: ip.String(), Range: iprange.Single(ip), State: state, Namespace: namespace, Kind: f.Ref.Kind, Pool: f.Ref.Name}
		if prefix != 0 {
			row.IP = netip.PrefixFrom(ip, prefix).String()
			row.Range, _ = iprange.Parse(row.IP)
		}
		if claim != nil {
			row.Claim, row.Owner, row.Cluster = claim.Name, facts.OwnerOf(claim), claim.Cluster
		}
		all, listed[ip] = append(all, row), true
	}
	for _, ns := range x.Namespaces {
		for _, claim := range ns.Claims {
			switch pinned := metav1.HasAnnotation(claim.ObjectMeta, ippoolv1.AddressAnnotation); {
			case claim.Address != nil && stored.DeletedForGood(claim.Claim):
				add(claim.Address.IP, Releasing, ns.Name, claim.Claim)
			case claim.Address != nil && !pinned:
				add(claim.Address.IP, Bound, ns.Name, claim.Claim)
			case claim.Address != nil:
				add(claim.Address.IP, Pinned, ns.Name, claim.Claim)
			case claim.Want.Recorded:
				add(claim.Want.IP, Reserved, ns.Name, claim.Claim)
			case claim.Want.IsSet():
				add(claim.Want.IP, Pinned, ns.Name, claim.Claim)
			}
		}
		for _, orphan := range ns.Orphans {
			if slices.Contains(x.Marker.Left, ns.Name) {
				add(orphan.IP, MovedAway, ns.Name, nil)
			} else {
				add(orphan.IP, Reserved, ns.Name, nil)
			}
		}
	}
	for _, reservation := range x.Reservations {
		add(reservation.IP, MovedAway, facts.MovedFrom(reservation), nil)
	}
	if f.Pool == nil {
		return all
	}
	for ip, claim := range f.Pool.Preallocated {
		if !listed[ip] {
			add(ip, Reserved, f.Ref.Namespace, &facts.Claim{ObjectMeta: metav1.ObjectMeta{Name: claim}})
		}
	}
	for _, r := range stored.ReleasedOf(f.Pool).IPs {
		for ip := r.From(); r.Contains(ip); ip = ip.Next() {
			if !listed[ip] {
				add(ip, Releasing, f.Ref.Namespace, nil)
			}
		}
	}
	return all
}

// SortByIP puts IPv4 before IPv6, and the holders of one IP in the order of their names.
func SortByIP(all []TakenIP) {
	slices.SortFunc(all, func(a, b TakenIP) int {
		return cmp.Or(a.Range[0].From().Compare(b.Range[0].From()), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Claim, b.Claim))
	})
}
