package plan

import (
	"cmp"
	"net/netip"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Claims is what is known about one IPAddressClaimTemplate of a Cluster.
type Claims struct {
	// Name is the template's. Unusable says why the Cluster cannot use it, or why the rest could not be read.
	Name     string
	Unusable error
	Template *claims.Template
	// Source is where new claims go, unless NoSource says why there is no such pool.
	Source   claims.Source
	NoSource error
	// Queue is that of the pool, if the Cluster is held.
	Queue claims.Queue
	// Existing are the claims that have one of the ClaimNames, in that order.
	Existing []BoundClaim
	// Inherited and Served are as claims.Facts has them, unless NotServed says why the endpoint cannot be known yet.
	Inherited []netip.Addr
	Served    clusterv1.APIEndpoint
	NotServed error
}

// BoundClaim is a claim and the IP in its address, which is invalid if it has none.
type BoundClaim struct {
	*ipamv1.IPAddressClaim
	IP netip.Addr
}

// isStandalone reports whether somebody else has made the claim, for nothing in particular.
func (c BoundClaim) isStandalone() bool {
	return c.Labels[ippoolv1.ClaimTemplateLabel] == "" && len(c.OwnerReferences) == 0
}

// claiming is one template that a Cluster can be served from, and what has been decided for it.
type claiming struct {
	Claims
	facts claims.Facts
	plan  claims.Plan
}

// read returns what package claims decides by.
func (c Claims) read(cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) claims.Facts {
	f, pool := claims.Facts{Cluster: cluster, Class: class, Template: c.Template, Inherited: c.Inherited, Served: c.Served}, c.Source.Pool
	if c.NoSource == nil && pool.CanBeSteered() {
		f.Pinnable, f.Serves = pool.Allocatable(), pool.Wrapped && !stored.IsPaused(pool)
	}
	for _, claim := range c.Existing {
		on := provider.RefTo(claim.Spec.PoolRef).String()
		seen := claims.Claim{
			Name: claim.Name, Ours: claim.Labels[ippoolv1.ClaimTemplateLabel] == c.Name || claim.isStandalone(), Retained: stored.IsRetained(claim) || claim.isStandalone(),
			IP: claim.IP, Pin: stored.WantOf(on, claim).IP, Pinned: stored.HasAnnotation(claim, ippoolv1.AddressAnnotation),
			Deleting: stored.IsDeleting(claim), OnOtherPool: pool != nil && on != pool.Ref().String(),
		}
		// A restore drops a claim's owner, or leaves it with the UID that its Cluster had before.
		owner, named := objectmeta.ClusterOwner(claim), provider.ClusterOf(claim, claim.Spec.ClusterName)
		if named != "" && named != cluster.Name || owner != nil && owner.UID != cluster.UID && !claims.Uses(cluster, c.Name, cmp.Or(seen.IP, seen.Pin)) {
			seen = claims.Claim{Name: claim.Name}
		}
		f.Claims = append(f.Claims, seen)
	}
	return f
}

func (c Claims) named(name string) BoundClaim {
	return c.Existing[slices.IndexFunc(c.Existing, func(claim BoundClaim) bool { return claim.Name == name })]
}

func (p *Plan) offerClaims(f Facts) (offers []offer) {
	all, need := make([]claiming, len(f.Claims)), map[provider.Ref]int{}
	for i, c := range f.Claims {
		all[i] = claiming{Claims: c, facts: c.read(f.Cluster, f.Class)}
		if all[i].plan = claims.Decide(all[i].facts); c.NoSource == nil {
			need[c.Source.Pool.Ref()] += claims.Need(all[i].facts, all[i].plan)
		}
	}
	isPending := slices.ContainsFunc(all, func(c claiming) bool { return len(c.plan.Pending) > 0 })
	for _, c := range all {
		o := offer{Step: Step{Wait: cmp.Or(c.NoSource, c.NotServed)}}
		if pool := c.Source.Pool; o.Wait == nil && isPending && !c.Queue.Lets(need[pool.Ref()]) {
			c.plan = claims.Yield(c.facts, pool.Ref().Title())
		}
		// Without its pool, nobody can tell whether an IP that the Cluster came with needs a claim.
		if o.Wait == nil || len(c.plan.Pending) == 0 && stored.IsServed(f.Cluster, c.Name) {
			o = c.offer()
		}
		o.Subject, p.Poll = ippoolv1.IPAddressClaimTemplateKind+" "+c.Name, p.Poll || c.NotServed != nil
		offers = append(offers, o)
	}
	return offers
}

// offer makes and deletes one template's claims.
func (c claiming) offer() offer {
	o, cluster := offer{template: c.Template}, c.facts.Cluster
	for _, name := range c.plan.Delete {
		o.Writes = append(o.Writes, Write{Verb: Delete, Kind: "claim", Object: c.named(name).IPAddressClaim})
	}
	for _, claim := range c.plan.Create {
		o.Writes = append(o.Writes, Write{Verb: Create, Kind: "claim", Object: claims.New(c.Template, cluster, c.Source.Pool, claim)})
	}
	for _, seen := range c.facts.Claims {
		switch claim := c.named(seen.Name); {
		case !seen.Ours, seen.Deleting:
		case claim.isStandalone():
			// The lock keeps a second Cluster whose claim has that name from taking it too.
			after := claim.DeepCopy()
			objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.ClaimTemplateLabel: &c.Name, ippoolv1.RetainedForLabel: &cluster.Name}}.ApplyTo(after)
			o.Writes = append(o.Writes, Write{Verb: Patch, Kind: "claim", Before: claim.IPAddressClaim, Object: after})
		case seen.Retained, !seen.IP.IsValid():
		case c.Template.Spec.ReclaimPolicy == ippoolv1.ReclaimRetain:
			o.after = append(o.after, Write{Verb: Retain, Kind: "claim", Object: claim.IPAddressClaim})
		// A restore drops owner references, so it is done each time.
		case !isLinked(claim.IPAddressClaim, cluster):
			o.after = append(o.after, Write{Verb: Link, Kind: "claim", Object: claim.IPAddressClaim})
		}
	}
	skipped := slices.IndexFunc(c.Existing, func(claim BoundClaim) bool {
		return slices.Contains(c.plan.Pending, claim.Name) && cmp.Or(claim.Spec.ClusterName, claim.Labels[clusterv1.ClusterNameLabel]) == cluster.Name
	})
	switch {
	case c.plan.Problem != nil:
		o.Wait = c.plan.Problem
	case skipped >= 0 && stored.IsHeld(cluster):
		o.Wait = message.Problemf(ippoolv1.WaitingForAddressReason, "Claim %s names this Cluster, so its provider skips it while the Cluster is held. "+
			"Create it again without spec.clusterName and the label %s.", c.Existing[skipped].Name, clusterv1.ClusterNameLabel)
	case len(c.plan.Pending) > 0:
		o.Wait = c.Source.ExplainWait(cluster, c.plan.Pending)
	default:
		o.grant, o.Note = new(claims.Grant(c.facts, c.plan)), claims.Note(c.facts, c.plan)
		return o
	}
	o.amend = func(cluster *clusterv1.Cluster) { claims.ForgetGivenUp(cluster, c.facts) }
	return o
}

func isLinked(claim *ipamv1.IPAddressClaim, cluster *clusterv1.Cluster) bool {
	owner := objectmeta.ClusterOwner(claim)
	return owner != nil && owner.UID == cluster.UID && claim.Labels[clusterv1.ClusterNameLabel] == cluster.Name
}
