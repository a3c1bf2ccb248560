package claims

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Claim is an IPAddressClaim that has one of the ClaimNames.
type Claim struct {
	Name string
	// Ours is true if it was made for this Cluster from this template.
	Ours     bool
	Deleting bool
	// Pinned is true if it has a pin, and OnOtherPool if new claims go to another pool than its own.
	Pinned, OnOtherPool bool
	// IP is invalid until the claim is bound, and Pin unless it asks for an IP or remembers one.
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
	// Serves is true if that pool is wrapped and not paused. While a move or a restore brings claims, it is paused.
	Serves bool
}

// Plan is the next step for one template of one Cluster.
type Plan struct {
	// Create has the claims to make, each with its name and perhaps a pin.
	Create []Claim
	// Delete names claims that the Cluster has never been given and does not need.
	Delete []string
	// Pending names the claims that the Cluster waits for, those in Create included.
	Pending []string
	Problem *message.Problem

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
	// Without a record, a claim that needed no pin shows that the addresses are from the template.
	p.given = len(p.values) > 0 && (entry.Given || !served && !slices.ContainsFunc(f.Claims, func(c Claim) bool { return c.Ours && !c.Pinned && slices.Contains(ipsIn(p.values), c.IP) }))
	spare, free := f.sortClaims()
	missing := false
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
		case slices.Contains(entry.IPs, ip) && (!f.Serves || !f.Allocatable.Contains(ip) || stored.AnnotatedForMove(f.Cluster)):
			p.Problem, missing = cmp.Or(p.Problem, f.claimMissing(ip, free)), true
		case f.Allocatable.Contains(ip):
			create(ip)
		}
	}

	if host := ipsIn([]string{f.Cluster.Spec.ControlPlaneEndpoint.Host}); served && slices.ContainsFunc(spare, func(c Claim) bool { return slices.Contains(host, c.IP) }) {
		p.Problem = message.Problemf(ippoolv1.AddressChangedReason, "The Cluster's spec.controlPlaneEndpoint has %s, and its variable now has %s. Set the old IP in the variable again.", host[0], message.List(p.values))
	}

	// A list of the Cluster's own is left as it is, since whoever applies it would shorten it again.
	for lacking := countOf(f.Template) - len(p.values); lacking > 0 && !p.given && p.Problem == nil; lacking-- {
		i := slices.IndexFunc(spare, func(c Claim) bool { return c.IP.IsValid() || !c.Pin.IsValid() && !c.OnOtherPool })
		if i < 0 {
			create(netip.Addr{})
			continue
		}
		if claim := spare[i]; claim.IP.IsValid() {
			p.values, p.claimed = append(p.values, claim.IP.String()), append(p.claimed, claim.IP)
		} else {
			p.Pending = append(p.Pending, claim.Name)
		}
		spare = slices.Delete(spare, i, i+1)
	}

	for _, claim := range spare {
		// A claim that a move has brought looks unbound for a moment, and may be the one that is missing.
		if IsHeld(f.Cluster) || !claim.IP.IsValid() && !missing {
			p.Delete = append(p.Delete, claim.Name)
		}
	}
	return p
}

// values returns the addresses that the Cluster has. They need not be IPs.
func (f Facts) values() []string {
	values := valuesOf(pathOf(f.Template), f.Cluster)
	if host := f.Cluster.Spec.ControlPlaneEndpoint.Host; len(values) == 0 && f.Template.Spec.ControlPlaneEndpoint != nil && host != "" {
		// A variable beside an endpoint that is a DNS name is for the VIP behind that name.
		if len(ipsIn([]string{host})) > 0 || !f.hasVariable() {
			return []string{host}
		}
	}
	if len(values) == 0 {
		return message.Names(f.Cluster.Annotations[ippoolv1.AddressesAnnotation(f.Template.Name)])
	}
	return values
}

func (f Facts) hasVariable() bool {
	return pathOf(f.Template) != nil && f.Cluster.Spec.Topology.IsDefined()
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

func (f Facts) claimMissing(ip netip.Addr, free []string) *message.Problem {
	advice := "the same IP is claimed again once the pool is wrapped and not paused."
	if !f.Allocatable.Contains(ip) && len(free) > 0 {
		advice = fmt.Sprintf("create a claim named %s on the pool that has this IP, with the annotation %s=%s. The template's pool does not have it.", free[0], ippoolv1.AddressAnnotation, ip)
	}
	return message.Problemf(ippoolv1.ClaimMissingReason, "The Cluster has %s from a claim that is not here, or has no address. If a move or a restore is under way, finish it. Otherwise %s", ip, advice)
}

// noNameLeft explains why no claim can be made, for an IP that the Cluster has or for any.
func (f Facts) noNameLeft(ip netip.Addr) *message.Problem {
	switch claim := f.Claims[0]; {
	case isList(f.Template):
		return message.Problemf(ippoolv1.NameConflictReason, "All %d names for its claims are taken. Delete the claims whose IPs nothing uses, or shorten the list.", ippoolv1.MaxClaimCount)
	case claim.Deleting, claim.Ours && (IsHeld(f.Cluster) || !claim.IP.IsValid()):
		return message.Problemf(ippoolv1.WaitingForAddressReason, "Claim %s must go before another of that name can be made.", claim.Name)
	case claim.Ours:
		return message.Problemf(ippoolv1.AddressChangedReason, "The Cluster now has %s, and its claim has %s. Set the old IP again. "+
			"Or, once nothing uses the old IP, have the new one claimed with: kubectl delete ipaddressclaims.ipam.cluster.x-k8s.io %s -n %s", ip, claim.IP, claim.Name, f.Cluster.Namespace)
	default:
		return message.Problemf(ippoolv1.NameConflictReason, "Claim %s was not made for this Cluster. If it is a deleted Cluster's, it goes by itself. "+
			"Otherwise give the Cluster or the template another name.", claim.Name)
	}
}
