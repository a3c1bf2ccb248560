package claimtemplate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Claim is an IPAddressClaim that has one of the ClaimNames.
type Claim struct {
	Name string
	// Ours is true if it was made for this Cluster from this template.
	Ours     bool
	Deleting bool
	// IP is invalid until the claim is bound, and Pin unless it asks for an IP.
	IP, Pin netip.Addr
}

// Facts is what is known about one template of one Cluster.
type Facts struct {
	Cluster  *clusterv1.Cluster
	Template *Template
	// Claims are in the order of ClaimNames.
	Claims []Claim
	// Allocatable has the IPs that the template's pool is known to hand out.
	Allocatable iprange.Set
}

// Plan is the next step for one template of one Cluster.
type Plan struct {
	// Create has the claims to make, each with its name and perhaps a pin.
	Create []Claim
	// Delete names claims that the Cluster has never been given and does not need.
	Delete []string
	// Pending names the claims that the Cluster waits for, those in Create included.
	Pending []string
	Problem *facts.Problem
	// Note says what an operator has yet to allow.
	Note string

	// values are what the Cluster is to have, claimed those of them that a claim has, and given is true if they are all its own.
	values  []string
	claimed []netip.Addr
	given   bool
}

// IsReady reports whether the Cluster can have all its addresses.
func (p Plan) IsReady() bool {
	return p.Problem == nil && len(p.Pending) == 0
}

// Decide matches the addresses that the Cluster has with claims, and finds claims for those that it lacks.
func Decide(f Facts) Plan {
	p := Plan{values: f.values()}
	entry, served := stored.ClaimedBy(f.Cluster)[f.Template.Name]
	p.given = len(p.values) > 0 && (!served || entry.Given)
	spare, free := f.sortClaims()
	create := func(pin netip.Addr) {
		if len(free) == 0 {
			p.Problem = cmp.Or(p.Problem, f.noNameLeft(pin))
			return
		}
		p.Create, p.Pending, free = append(p.Create, Claim{Name: free[0], Pin: pin}), append(p.Pending, free[0]), free[1:]
	}

	for _, ip := range ipsIn(p.values) {
		i := slices.IndexFunc(f.Claims, func(c Claim) bool { return !c.Deleting && cmp.Or(c.IP, c.Pin) == ip })
		switch {
		case i >= 0:
			claim := f.Claims[i]
			if spare = slices.DeleteFunc(spare, func(c Claim) bool { return c == claim }); claim.IP.IsValid() {
				p.claimed = append(p.claimed, ip)
			} else {
				p.Pending = append(p.Pending, claim.Name)
			}
		case slices.Contains(entry.IPs, ip):
			p.Problem = cmp.Or(p.Problem, f.claimMissing(ip))
		case f.Allocatable.Contains(ip):
			create(ip)
		}
	}

	lacking := countOf(f.Template) - len(p.values)
	switch {
	case lacking <= 0, p.Problem != nil:
	case !f.mayAppend(p.given, entry):
		p.Note = fmt.Sprintf("The Cluster has %d of %d addresses, and gets more only once it has the annotation %s=true, because that can roll its machines.",
			len(p.values), countOf(f.Template), ippoolv1.AllowUpdateAnnotation)
	default:
		p.given = false
		for range lacking {
			if len(spare) == 0 {
				create(netip.Addr{})
				continue
			}
			if claim := spare[0]; claim.IP.IsValid() {
				p.values, p.claimed = append(p.values, claim.IP.String()), append(p.claimed, claim.IP)
			} else {
				p.Pending = append(p.Pending, claim.Name)
			}
			spare = spare[1:]
		}
	}

	for _, claim := range spare {
		// A claim that a move has brought looks unbound for a moment, and may be one that the Cluster has been given.
		if IsHeld(f.Cluster) || !claim.IP.IsValid() && p.Problem == nil && len(entry.IPs) <= len(p.claimed) {
			p.Delete = append(p.Delete, claim.Name)
		}
	}
	return p
}

// values returns the addresses that the Cluster has. They need not be IPs.
func (f Facts) values() []string {
	values := pathOf(f.Template).values(f.Cluster)
	if host := f.Cluster.Spec.ControlPlaneEndpoint.Host; len(values) == 0 && f.Template.Spec.ControlPlaneEndpoint != nil && host != "" {
		// A variable beside an endpoint that is a DNS name is for the VIP behind that name.
		if len(ipsIn([]string{host})) > 0 || !f.hasVariable() {
			return []string{host}
		}
	}
	if len(values) == 0 {
		return prose.Names(f.Cluster.Annotations[ippoolv1.AddressesAnnotation(f.Template.Name)])
	}
	return values
}

func (f Facts) hasVariable() bool {
	return pathOf(f.Template) != nil && f.Cluster.Spec.Topology.IsDefined()
}

// mayAppend reports whether the Cluster may get more addresses. A list of its own is left as it is, since whoever
// applies it would shorten it again. A variable that is new to a live Cluster can roll its machines.
func (f Facts) mayAppend(given bool, entry stored.Claimed) bool {
	return ippoolv1.Allows(f.Cluster, ippoolv1.AllowUpdateAnnotation) || !given && (!f.hasVariable() || f.mayFillVariable(entry))
}

func (f Facts) mayFillVariable(entry stored.Claimed) bool {
	return IsNew(f.Cluster) || entry.Variable == pathOf(f.Template).String() || ippoolv1.Allows(f.Cluster, ippoolv1.AllowUpdateAnnotation)
}

// sortClaims returns our claims that can stand for an address, and the names that no claim has.
func (f Facts) sortClaims() (ours []Claim, free []string) {
	free = ClaimNames(f.Cluster.Name, f.Template)
	for _, claim := range f.Claims {
		if free = slices.DeleteFunc(free, func(name string) bool { return name == claim.Name }); claim.Ours && !claim.Deleting {
			ours = append(ours, claim)
		}
	}
	return ours, free
}

func ipsIn(values []string) (ips []netip.Addr) {
	for _, value := range values {
		if ip, err := iprange.ParseIP(value); err == nil && !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips
}

func (f Facts) claimMissing(ip netip.Addr) *facts.Problem {
	return facts.Problemf(ippoolv1.ClaimMissingReason, "The Cluster has %s from a claim that is not here, or has no address. If a move or a restore is under way, finish it. "+
		"Otherwise have the same IP claimed again with: kubectl annotate clusters.cluster.x-k8s.io %s -n %s %s-", ip, f.Cluster.Name, f.Cluster.Namespace, ippoolv1.ClaimedAnnotation)
}

// noNameLeft explains why no claim can be made, for an IP that the Cluster has or for any.
func (f Facts) noNameLeft(ip netip.Addr) *facts.Problem {
	switch claim := f.Claims[0]; {
	case isList(f.Template):
		return facts.Problemf(ippoolv1.NameConflictReason, "All %d names for its claims are taken. Delete the claims whose IPs nothing uses, or shorten the list.", ippoolv1.MaxClaimCount)
	case claim.Deleting, claim.Ours && (IsHeld(f.Cluster) || !claim.IP.IsValid()):
		return facts.Problemf(ippoolv1.WaitingForAddressReason, "Claim %s must go before another of that name can be made.", claim.Name)
	case claim.Ours:
		return facts.Problemf(ippoolv1.AddressChangedReason, "The Cluster now has %s, and its claim has %s. Set the old IP again. "+
			"Or, once nothing uses the old IP, have the new one claimed with: kubectl delete ipaddressclaims.ipam.cluster.x-k8s.io %s -n %s", ip, claim.IP, claim.Name, f.Cluster.Namespace)
	default:
		return facts.Problemf(ippoolv1.NameConflictReason, "Claim %s was not made for this Cluster. If it is a deleted Cluster's, it goes by itself. "+
			"Otherwise give the Cluster or the template another name.", claim.Name)
	}
}
