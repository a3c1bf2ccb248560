package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// offer is what one template of either kind has for a Cluster.
type offer struct {
	// Step gets the claims or the slice.
	Step
	// grant is nil until they are there. amend, if not nil, then changes the Cluster's record in its stead.
	grant *fill.Grant
	amend func(*clusterv1.Cluster)
	// after are the writes that follow the fill.
	after    []Write
	template runtime.Object
}

var errHeld = message.Problemf(ippoolv1.WaitingForAddressReason, "The Cluster is held until it has its addresses.")

// addAddresses takes a Cluster's addresses a step further: hold, claim or carve, fill.
func (p *Plan) addAddresses(f Facts) {
	cluster, isHeld := f.Cluster, stored.IsHeld(f.Cluster)
	p.addSlices(f)
	keys, err := claims.TemplatesOf(cluster, f.Class)
	if p.waitFor(err) || len(keys)+len(f.Ranges) == 0 && !isHeld {
		return
	}
	p.Wanted, p.Fills = true, true
	first := len(p.Steps)
	f.Claims = slices.DeleteFunc(slices.Clone(f.Claims), func(c Claims) bool {
		return !p.isUsable(f, ippoolv1.IPAddressClaimTemplateKind, c.Name, c.Unusable) || fill.OfClaims(c.Template).IsRuledOut(cluster, f.Class)
	})
	f.Ranges = slices.DeleteFunc(slices.Clone(f.Ranges), func(r Range) bool {
		return !p.isUsable(f, ippoolv1.IPPoolTemplateKind, r.Name, r.Unusable) || r.target().IsRuledOut(cluster, f.Class) || r.isUnwanted(f)
	})
	targets := f.targets()
	if p.waitFor(fill.CheckTogether(targets)) {
		return
	}
	// A Cluster that came while the manager was down has passed admission without a hold.
	isUnserved := func(t fill.Target) bool { return t.Lacks(cluster, f.Class) && !stored.IsServed(cluster, t.Name) }
	if f.Class != nil && len(p.Steps) == first && !isHeld && fill.IsNew(cluster) && slices.ContainsFunc(targets, isUnserved) {
		after := cluster.DeepCopy()
		fill.Hold(after, f.Class, targets)
		p.Steps = append(p.Steps, Step{Writes: patchCluster(cluster, after), Wait: errHeld})
		return
	}
	if isHeld && f.Class == nil && cluster.Spec.Topology.IsDefined() && len(p.Steps) == first {
		p.waitFor(topology.NoClass(cluster))
	}

	offers := slices.Concat(p.offerClaims(f), offerRanges(f))
	for _, o := range offers {
		p.Steps = append(p.Steps, o.Step)
	}
	// A spare claim that outlasted the hold would stay for good.
	unfinished := f.awaitsPoolTemplate() || slices.ContainsFunc(f.Slices, func(s OwnSlice) bool { return s.Intruder != "" }) ||
		slices.ContainsFunc(p.Steps[first:], func(s Step) bool { return s.Wait != nil || len(s.Writes) > 0 })
	if !isHeld || !unfinished && !fill.IsPausedByOthers(cluster) {
		p.fill(f, offers)
	} else if p.Condition().Status == metav1.ConditionTrue {
		p.waitFor(errHeld)
	}
}

func (f Facts) targets() (targets []fill.Target) {
	for _, c := range f.Claims {
		targets = append(targets, fill.OfClaims(c.Template))
	}
	for _, r := range f.Ranges {
		targets = append(targets, r.target())
	}
	return targets
}

// awaitsPoolTemplate reports whether one is missing that may turn out to have outputs.
func (f Facts) awaitsPoolTemplate() bool {
	return slices.ContainsFunc(f.Pools, func(pool Pool) bool { return pool.IPPool == nil && pool.IsUnknown })
}

// isUsable reports whether the Cluster can be served from a template now, and otherwise waits for that.
func (p *Plan) isUsable(f Facts, kind, name string, problem error) bool {
	if fill.IsPausedByOthers(f.Cluster) {
		problem = message.Problemf(ippoolv1.PausedByClusterReason, "The Cluster is paused. It gets its addresses once it is unpaused.")
	}
	// Addresses that a Cluster has do not depend on their template.
	if problem != nil && (!message.IsProblem(problem) || !stored.IsServed(f.Cluster, name) || stored.IsHeld(f.Cluster)) {
		p.Steps = append(p.Steps, Step{Subject: kind + " " + name, Wait: problem})
	}
	return problem == nil
}

// fill gives the Cluster its addresses and ends its hold.
func (p *Plan) fill(f Facts, offers []offer) {
	cluster, after := f.Cluster, f.Cluster.DeepCopy()
	var events []Event
	var later []Write
	for _, o := range offers {
		if later = append(later, o.after...); o.amend != nil {
			o.amend(after)
		}
		if o.grant == nil {
			continue
		}
		fill.Fill(after, f.Class, *o.grant)
		if key := o.grant.Annotation(); after.Annotations[key] != cluster.Annotations[key] {
			events = append(events, Event{Reason: "AddressesClaimed", Action: "Claim", Message: "The Cluster has " + after.Annotations[key] + " for " + o.Subject, Related: o.template})
		}
		p.Steps = append(p.Steps, Step{Subject: o.Subject, Wait: o.grant.CheckUse(after)})
	}
	var step Step
	if stored.IsHeld(after) {
		step.Wait = fill.EndHold(after)
	}
	if step.Writes = patchCluster(cluster, after); step.Wait == nil && len(step.Writes) > 0 {
		step.Writes[0].Events = events
	}
	// The write that follows the fill can lose against Cluster API's, or to a crash, and is then made up for.
	if step.Wait == nil && (len(step.Writes) > 0 || objectmeta.MayConflict(cluster) && !fill.IsPausedByOthers(cluster)) {
		step.Writes = append(step.Writes, Write{Verb: Disown, Kind: clusterv1.ClusterKind, Before: cluster, Object: after})
	}
	if step.Wait == nil {
		step.Writes = append(step.Writes, later...)
	}
	p.Steps = append(p.Steps, step)
}

func patchCluster(before, after *clusterv1.Cluster) []Write {
	if maps.Equal(before.Annotations, after.Annotations) && equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil
	}
	return []Write{{Verb: Patch, Kind: clusterv1.ClusterKind, Before: before, Object: after}}
}

// unpauseDeleted ends the hold of a Cluster that is being deleted, since Cluster API would not finish that while it is paused.
func unpauseDeleted(cluster *clusterv1.Cluster) []Step {
	if !stored.IsHeld(cluster) || stored.DeletedForMove(cluster) {
		return nil
	}
	after := cluster.DeepCopy()
	fill.Unpause(after)
	return []Step{{Writes: patchCluster(cluster, after)}}
}
