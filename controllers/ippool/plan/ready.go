package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
)

// ready returns the Ready condition: the first problem found, the gravest first.
func (d *decision) ready(ippool *IPPool, s *space, paused metav1.Condition) metav1.Condition {
	if p := d.notWrapped(ippool, s); p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if p := cmp.Or(
		d.duplicates(s),
		d.held(ippool, s, paused),
		d.invalidClusterName(ippool),
		d.poolNotReady(),
		d.strandedClaims(ippool),
		d.fencedClaims(s),
		d.exhausted(s),
	); p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if len(s.orphans) > 0 {
		var names []string
		for _, address := range s.orphans {
			names = append(names, fmt.Sprintf("%s (%s)", address.Name, address.IP))
		}
		return isTrue(ippoolv1.OrphanedAddressesReason, "These IPAddresses have no claim and stay reserved: "+prose.List(names)+".",
			"Unless they are in use in another management cluster, delete them and remove their finalizers.")
	}
	return isTrue(ippoolv1.ReadyReason, d.reservations()...)
}

// reservations warns that the addresses of namespaces that left are all that keeps their IPs from being handed out.
func (v *view) reservations() []string {
	reserved := 0
	for _, s := range v.spaces {
		if slices.Contains(v.marker.Left, s.name) {
			reserved += len(s.orphans)
		}
	}
	if reserved == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d IPAddresses reserve IPs that have moved to another management cluster. "+
		"Exclude those IPs from %s before you delete them or their namespace.", reserved, v.poolName())}
}

func problem(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (v *view) notWrapped(ippool *IPPool, s *space) *Problem {
	switch {
	case v.Kind.Problem != nil:
		return v.Kind.Problem
	case v.Pool == nil && v.Ref.Namespace == "":
		return problem(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist. Create it.", v.poolName())
	case v.Pool == nil:
		return problem(ippoolv1.PoolNotFoundReason, "%s, named in spec.providerRef, does not exist. Create it in namespace %s.", v.poolName(), v.Ref.Namespace)
	case s.ippool != ippool:
		return problem(ippoolv1.AlreadyWrappedReason,
			"IPPool %s already wraps %s, so this one pauses and protects nothing. Delete one of the two.", s.ippool.Name, v.poolName())
	}
	return nil
}

func (v *view) duplicates(s *space) *Problem {
	if ips := v.duplicated(s); len(ips) > 0 {
		return problem(ippoolv1.DuplicateAddressReason, "Allocated more than once: %s. Delete the claim that is not in use.", prose.List(ips))
	}
	return nil
}

// duplicated describes the IPs that an address in the namespace shares with another address.
func (v *view) duplicated(s *space) []string {
	if v.present.Count() == int64(len(v.Addresses)) {
		return nil
	}
	holders := map[netip.Addr][]string{}
	local := map[netip.Addr]bool{}
	for _, address := range v.Addresses {
		holder := "a claim in another namespace"
		if address.Namespace == s.name {
			holder, local[address.IP] = "claim "+address.Claim, true
		}
		holders[address.IP] = append(holders[address.IP], holder)
	}
	var duplicates []string
	for ip := range local {
		if len(holders[ip]) > 1 {
			slices.Sort(holders[ip])
			duplicates = append(duplicates, fmt.Sprintf("%s (%s)", ip, prose.List(holders[ip])))
		}
	}
	slices.Sort(duplicates)
	return duplicates
}

func (d *decision) held(ippool *IPPool, s *space, paused metav1.Condition) *Problem {
	if IsHold(paused.Reason) {
		return &Problem{Reason: ippoolv1.HeldReason, Message: paused.Message}
	}
	// Between two of those reasons, and while the hold ends, Ready must not flicker.
	was := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition)
	wasHeld := was != nil && was.Reason == ippoolv1.HeldReason
	if !s.pausedBySpec() && (d.next.Standby || s.record.state == copied || wasHeld && d.next.holdOf(s.name) != nil) {
		return problem(ippoolv1.HeldReason, "A move holds %s. The Paused condition says what it waits for.", d.poolName())
	}
	return nil
}

func (v *view) invalidClusterName(ippool *IPPool) *Problem {
	if v.Kind.ClusterScoped && ippool.Spec.ClusterName != "" {
		return problem(ippoolv1.InvalidClusterNameReason,
			"spec.clusterName is ignored, because %s is cluster-scoped. Create the IPPool again without it.", v.poolName())
	}
	return nil
}

func (v *view) poolNotReady() *Problem {
	switch {
	case isDeleting(v.Pool):
		return problem(ippoolv1.PoolNotReadyReason, "%s is being deleted. Create it again once it is gone, or delete this IPPool.", v.poolName())
	case v.Pool.NotReady != "":
		return problem(ippoolv1.PoolNotReadyReason, "%s is not ready: %.1000s", v.poolName(), v.Pool.NotReady)
	}
	return nil
}

func (v *view) strandedClaims(ippool *IPPool) *Problem {
	var names []string
	for _, claim := range v.Stranded {
		if claim.Namespace == ippool.Namespace && claim.IPPool == ippool.Name {
			names = append(names, claim.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return problem(ippoolv1.StrandedClaimsReason,
		"These claims were created while the IPPool webhook was not installed, and no provider will serve them: %s. Delete them and create them again.", prose.List(names))
}

func (d *decision) fencedClaims(s *space) *Problem {
	names := s.claimNames(func(c *Claim) bool { return pausedByUs(c) && !s.hasAddress(c) })
	if len(names) == 0 || d.next.holdOf(s.name) != nil {
		return nil
	}
	return problem(ippoolv1.FencedClaimsReason,
		"These claims are copies and are paused until their addresses arrive, but no move is under way: %s. "+
			"Restore their IPAddresses, or remove the cluster.x-k8s.io/paused annotation from them to give them new IPs.", prose.List(names))
}

func (v *view) exhausted(s *space) *Problem {
	if v.Pool.Free == nil || *v.Pool.Free > 0 {
		return nil
	}
	if pending := s.pending(); len(pending) > 0 {
		return problem(ippoolv1.ExhaustedReason,
			"%s has no free address, and these claims wait: %s. Add addresses to it, or delete claims that are not in use.", v.poolName(), prose.List(pending))
	}
	return nil
}
