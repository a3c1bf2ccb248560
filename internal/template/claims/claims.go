package claims

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Claim is an IPAddressClaim that has one of the ClaimNames.
type Claim struct {
	Name string
	// Ours is true if it is for this Cluster and this template. Retained is true if it outlives the Cluster, and so is never deleted.
	Ours, Retained bool
	Deleting       bool
	// Pinned is true if it has a pin, and OnOtherPool if new claims go to another pool than its own.
	Pinned, OnOtherPool bool
	// IP is invalid until the claim is bound, and Pin unless it asks for an IP or remembers one.
	IP, Pin netip.Addr
}

// Facts is what is known about one template of one Cluster.
type Facts struct {
	Cluster *clusterv1.Cluster
	// Class is nil if the Cluster has none.
	Class    *clusterv1.ClusterClass
	Template *Template
	// Claims are in the order of ClaimNames.
	Claims []Claim
	// Inherited has the IPs of the Cluster's claims from templates that it no longer names.
	Inherited []netip.Addr
	// Served is the endpoint that the infrastructure cluster or the control plane has, if the Cluster has none.
	Served clusterv1.APIEndpoint
	// Pinnable has the IPs of the template's pool that a claim can ask for.
	Pinnable iprange.Set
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

	if p.Problem = f.checkRanges(p.values); p.Problem != nil {
		return p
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
		case slices.Contains(f.Inherited, ip):
			p.claimed = append(p.claimed, ip)
		case slices.Contains(entry.IPs, ip) && (!f.Serves || !f.Pinnable.Contains(ip) || stored.AnnotatedForMove(f.Cluster)):
			p.Problem, missing = cmp.Or(p.Problem, f.claimMissing(ip, free)), true
		case f.Pinnable.Contains(ip):
			create(ip)
		}
	}

	if host := ipsIn([]string{f.Cluster.Spec.ControlPlaneEndpoint.Host}); served && slices.ContainsFunc(spare, func(c Claim) bool { return slices.Contains(host, c.IP) }) {
		p.Problem = message.Problemf(ippoolv1.AddressChangedReason, "The Cluster's spec.controlPlaneEndpoint has %s, and its variable now has %s. Set the old IP in the variable again.", host[0], message.List(p.values))
	} else if has := ipsIn(p.values); served && !isList(f.Template) && len(has) > 0 && len(spare) > 0 && spare[0].IP.IsValid() && !stored.IsHeld(f.Cluster) {
		p.Problem = f.addressChanged(has[0], spare[0])
	}

	// A list of the Cluster's own is left as it is, since whoever applies it would shorten it again.
	for lacking := countOf(f.Template) - len(p.values); lacking > 0 && !p.given && p.Problem == nil; lacking-- {
		i := slices.IndexFunc(spare, func(c Claim) bool { return c.Retained })
		if i < 0 {
			i = slices.IndexFunc(spare, func(c Claim) bool { return c.IP.IsValid() || !c.Pin.IsValid() && !c.OnOtherPool })
		}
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
		if !claim.Retained && (stored.IsHeld(f.Cluster) || !claim.IP.IsValid() && !missing) {
			p.Delete = append(p.Delete, claim.Name)
		}
	}
	return p
}

// values returns the addresses that the Cluster has. They need not be IPs.
func (f Facts) values() (values []string) {
	fields := fill.OfClaims(f.Template).Fields
	hasVariable := len(fields) > 0 && f.Cluster.Spec.Topology.IsDefined()
	if hasVariable {
		values = fields[0].Own(f.Cluster, f.Class)
	}
	if host := cmp.Or(f.Cluster.Spec.ControlPlaneEndpoint.Host, f.Served.Host); len(values) == 0 && f.Template.Spec.ControlPlaneEndpoint != nil && host != "" {
		// A variable beside an endpoint that is a DNS name is for the VIP behind that name.
		if len(ipsIn([]string{host})) > 0 || !hasVariable {
			return []string{host}
		}
	}
	if len(values) == 0 {
		return message.Names(f.Cluster.Annotations[ippoolv1.AddressesAnnotation(f.Template.Name)])
	}
	return values
}

// checkRanges refuses ranges that reach into the pool, and are too long to be claimed IP by IP.
func (f Facts) checkRanges(values []string) *message.Problem {
	var all iprange.Set
	for _, value := range values {
		if ips := iprange.ParseAny(value); ips.Overlaps(f.Pinnable) {
			all = all.Union(ips)
		}
	}
	if most := len(ClaimNames(f.Cluster.Name, f.Template)); all.Count() > int64(most) {
		return message.Problemf(ippoolv1.InvalidVariableReason, "The Cluster has %s, and this template claims at most %d. "+
			"Shorten that, or fill this variable from an IPPoolTemplate with outputs.", message.List(all.Strings()), most)
	}
	return nil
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

// ipsIn returns the IPs in some values, and in those of their ranges that could be claimed.
func ipsIn(values []string) (ips []netip.Addr) {
	for _, value := range values {
		for _, ip := range iprange.ParseAny(value).Each(ippoolv1.MaxClaimCount) {
			if !slices.Contains(ips, ip) {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

func (f Facts) claimMissing(ip netip.Addr, free []string) *message.Problem {
	advice := "the same IP is claimed again once the pool is wrapped and not paused."
	if !f.Pinnable.Contains(ip) && len(free) > 0 {
		advice = fmt.Sprintf("create a claim named %s on the pool that has this IP, with the annotation %s=%s. The template's pool does not have it.", free[0], ippoolv1.AddressAnnotation, ip)
	}
	return message.Problemf(ippoolv1.ClaimMissingReason, "The Cluster has %s from a claim that is not here, or has no address. If a move or a restore is under way, finish it. Otherwise %s", ip, advice)
}

// noNameLeft explains why no claim can be made, for an IP that the Cluster has or for any.
func (f Facts) noNameLeft(ip netip.Addr) *message.Problem {
	if isList(f.Template) {
		return message.Problemf(ippoolv1.NameConflictReason, "All %d names for its claims are taken. Delete the claims whose IPs nothing uses, or shorten the list.", ippoolv1.MaxClaimCount)
	}
	switch claim := f.Claims[0]; {
	case claim.Deleting, claim.Ours && !claim.Retained && (stored.IsHeld(f.Cluster) || !claim.IP.IsValid()):
		return message.Problemf(ippoolv1.WaitingForAddressReason, "Claim %s must go before another of that name can be made.", claim.Name)
	case claim.Ours:
		return f.addressChanged(ip, claim)
	default:
		return message.Problemf(ippoolv1.NameConflictReason, "Claim %s was not made for this Cluster. If it is a deleted Cluster's, it goes by itself. "+
			"Otherwise give the Cluster or the template another name.", claim.Name)
	}
}

func (f Facts) addressChanged(ip netip.Addr, claim Claim) *message.Problem {
	old := "another"
	if has := cmp.Or(claim.IP, claim.Pin); has.IsValid() {
		old = has.String()
	}
	return message.Problemf(ippoolv1.AddressChangedReason, "The Cluster now has %s, and its claim has %s. Set the old IP again. "+
		"Or, once nothing uses the old IP, have the new one claimed with: kubectl delete ipaddressclaims.ipam.cluster.x-k8s.io %s -n %s", ip, old, claim.Name, f.Cluster.Namespace)
}
