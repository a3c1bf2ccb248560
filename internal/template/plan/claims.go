package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Existing are the claims that have one of the ClaimNames, in that order.
	Existing []BoundClaim
}

// BoundClaim is a claim and the IP in its address, which is invalid if it has none.
type BoundClaim struct {
	*ipamv1.IPAddressClaim
	IP netip.Addr
}

// read returns what package claims decides by.
func (c Claims) read(cluster *clusterv1.Cluster) claims.Facts {
	f, pool := claims.Facts{Cluster: cluster, Template: c.Template}, c.Source.Pool
	if c.NoSource == nil {
		f.Allocatable, f.Serves = pool.Allocatable(), pool.Wrapped && !stored.IsPaused(pool)
	}
	for _, claim := range c.Existing {
		on := provider.RefTo(claim.Spec.PoolRef).String()
		seen := claims.Claim{
			Name: claim.Name, Ours: claim.Labels[ippoolv1.ClaimTemplateLabel] == c.Name, Deleting: stored.IsDeleting(claim),
			IP: claim.IP, Pin: stored.WantOf(on, claim).IP, Pinned: stored.HasAnnotation(claim, ippoolv1.AddressAnnotation),
			OnOtherPool: pool != nil && on != pool.Ref().String(),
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

func (c Claims) named(name string) *ipamv1.IPAddressClaim {
	return c.Existing[slices.IndexFunc(c.Existing, func(claim BoundClaim) bool { return claim.Name == name })].IPAddressClaim
}

// claiming is one template that a Cluster can be served from, and what has been decided for it.
type claiming struct {
	Claims
	facts claims.Facts
	plan  claims.Plan
}

var errHeld = message.Problemf(ippoolv1.WaitingForAddressReason, "The Cluster is held until it has its addresses.")

// addClaims takes a Cluster's addresses a step further: hold, claim, fill.
func (p *Plan) addClaims(f Facts) {
	cluster, isHeld := f.Cluster, claims.IsHeld(f.Cluster)
	keys, err := claims.TemplatesOf(cluster, f.Class)
	if p.waitFor(err) || len(keys) == 0 && !isHeld {
		return
	}
	p.Wanted, p.Claims = true, true
	first := len(p.Steps)
	usable := p.usable(f)
	var templates []*claims.Template
	for _, c := range usable {
		templates = append(templates, c.Template)
	}
	if p.waitFor(claims.CheckTogether(templates)) {
		return
	}
	// A Cluster that came before its class, or while the manager was down, has passed admission without a hold.
	if f.Class != nil && len(p.Steps) == first && !isHeld && claims.IsNew(cluster) && claims.LacksVariable(cluster, templates) {
		after := cluster.DeepCopy()
		claims.Hold(after, f.Class, templates)
		p.Steps = append(p.Steps, Step{Writes: patchCluster(cluster, after), Wait: errHeld})
		return
	}

	var served []claiming
	for _, c := range usable {
		d := claiming{Claims: c, facts: c.read(cluster)}
		d.plan = claims.Decide(d.facts)
		step := Step{Wait: c.NoSource}
		// Without its pool, nobody can tell whether an IP that the Cluster came with needs a claim.
		if c.NoSource == nil || len(d.plan.Pending) == 0 && claims.IsServed(cluster, c.Name) {
			step, served = d.claim(), append(served, d)
		}
		step.Subject = ippoolv1.IPAddressClaimTemplateKind + " " + c.Name
		p.Steps = append(p.Steps, step)
	}
	// A spare claim that outlasted the hold would stay for good.
	unfinished := slices.ContainsFunc(p.Steps[first:], func(s Step) bool { return s.Wait != nil || len(s.Writes) > 0 })
	if !isHeld || !unfinished && !claims.IsPausedByOthers(cluster) {
		p.fill(cluster, served)
	} else if len(p.Steps) > first && p.Condition().Status == metav1.ConditionTrue {
		p.waitFor(errHeld)
	}
}

// usable returns the templates that the Cluster can be served from now, and waits for the others.
func (p *Plan) usable(f Facts) (usable []Claims) {
	for _, c := range f.Claims {
		problem := c.Unusable
		if claims.IsPausedByOthers(f.Cluster) {
			problem = message.Problemf(ippoolv1.PausedByClusterReason, "The Cluster is paused. It gets its addresses once it is unpaused.")
		}
		switch {
		case problem == nil:
			usable = append(usable, c)
		case message.IsProblem(problem) && claims.IsServed(f.Cluster, c.Name) && !claims.IsHeld(f.Cluster):
			// Addresses that a Cluster has do not depend on their template.
		default:
			p.Steps = append(p.Steps, Step{Subject: ippoolv1.IPAddressClaimTemplateKind + " " + c.Name, Wait: problem})
		}
	}
	return usable
}

// claim makes and deletes one template's claims.
func (c claiming) claim() (step Step) {
	for _, name := range c.plan.Delete {
		step.Writes = append(step.Writes, Write{Verb: Delete, Kind: "claim", Object: c.named(name)})
	}
	for _, claim := range c.plan.Create {
		step.Writes = append(step.Writes, Write{Verb: Create, Kind: "claim", Object: c.newClaim(claim)})
	}
	if c.plan.Problem != nil {
		step.Wait = c.plan.Problem
	} else if len(c.plan.Pending) > 0 {
		step.Wait = c.Source.ExplainWait(c.facts.Cluster, c.plan.Pending)
	}
	return step
}

// newClaim lacks the label with the Cluster's name, since providers skip the claims of a paused Cluster.
func (c claiming) newClaim(want claims.Claim) *ipamv1.IPAddressClaim {
	cluster := c.facts.Cluster
	claim := &ipamv1.IPAddressClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: want.Name, Labels: map[string]string{ippoolv1.ClaimTemplateLabel: c.Name}},
		Spec:       ipamv1.IPAddressClaimSpec{PoolRef: c.Template.Spec.PoolRef},
	}
	if filter, ok := cluster.Labels[clusterv1.WatchLabel]; ok {
		claim.Labels[clusterv1.WatchLabel] = filter
	}
	if want.Pin.IsValid() {
		claim.Annotations = map[string]string{ippoolv1.AddressAnnotation: want.Pin.String()}
	}
	claim.OwnerReferences = []metav1.OwnerReference{objectmeta.OwnedBy(cluster)}
	return claim
}

// fill gives the Cluster its addresses and ends its hold, and then gives the claims the Cluster's name.
func (p *Plan) fill(cluster *clusterv1.Cluster, served []claiming) {
	after := cluster.DeepCopy()
	var events []Event
	var links []Write
	for _, c := range served {
		claims.Fill(after, c.facts, c.plan)
		subject, key := ippoolv1.IPAddressClaimTemplateKind+" "+c.Name, ippoolv1.AddressesAnnotation(c.Name)
		if after.Annotations[key] != cluster.Annotations[key] && c.plan.IsReady() {
			events = append(events, Event{Reason: "AddressesClaimed", Action: "Claim", Message: "The Cluster has " + after.Annotations[key] + " for " + subject, Related: c.Template})
		}
		p.Steps = append(p.Steps, Step{Subject: subject, Note: claims.Note(after, c.Template)})
		for _, claim := range c.facts.Claims {
			// A restore drops owner references, so it is done each time.
			if claim.Ours && !claim.Deleting && claim.IP.IsValid() && !isLinked(c.named(claim.Name), cluster) {
				links = append(links, Write{Verb: Link, Kind: "claim", Object: c.named(claim.Name)})
			}
		}
	}
	var step Step
	if claims.IsHeld(after) {
		step.Wait = claims.EndHold(after)
	}
	if step.Writes = patchCluster(cluster, after); step.Wait == nil && len(step.Writes) > 0 {
		step.Writes[0].Events = events
	}
	if step.Wait == nil {
		step.Writes = append(step.Writes, links...)
	}
	p.Steps = append(p.Steps, step)
}

func isLinked(claim *ipamv1.IPAddressClaim, cluster *clusterv1.Cluster) bool {
	owner := objectmeta.ClusterOwner(claim)
	return owner != nil && owner.UID == cluster.UID && claim.Labels[clusterv1.ClusterNameLabel] == cluster.Name
}

func patchCluster(before, after *clusterv1.Cluster) []Write {
	if maps.Equal(before.Annotations, after.Annotations) && equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil
	}
	return []Write{{Verb: Patch, Kind: clusterv1.ClusterKind, Before: before, Object: after}}
}

// unpauseDeleted ends the hold of a Cluster that is being deleted, since Cluster API would not finish that while it is paused.
func unpauseDeleted(cluster *clusterv1.Cluster) []Step {
	if !claims.IsHeld(cluster) || stored.DeletedForMove(cluster) {
		return nil
	}
	after := cluster.DeepCopy()
	claims.Unpause(after)
	return []Step{{Writes: patchCluster(cluster, after)}}
}
