package plan

import (
	"cmp"
	"fmt"
	"net/netip"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// This file is for providers whose choice of an IP the guard cannot replace.

// markRequest asks the provider for the IP that a claim is to have, and takes the request back once that is another.
func (s step) markRequest(e *objectmeta.Editor, ns *facts.Namespace, claim facts.Binding) {
	key, want := s.Kind.RequestAnnotation, cmp.Or(claim.Want.IP, s.detours[claim.Claim])
	requested, ours := claim.Annotations[ippoolv1.RequestedAnnotation]
	switch {
	case key == "", stored.IsDeleting(claim.Claim):
	case want.IsValid() && claim.Address == nil && s.Hold(ns) == nil && !stored.IsPaused(s.Pool):
		e.Annotations.Put(key, want.String())
		e.Annotations.Put(ippoolv1.RequestedAnnotation, want.String())
	case ours && requested != want.String():
		if e.Annotations.Remove(ippoolv1.RequestedAnnotation); claim.Annotations[key] == requested {
			e.Annotations.Remove(key)
		}
	}
}

// findDetours picks a free IP for each claim that its provider has failed. The provider would pick the same taken one again.
func findDetours(x *facts.Index) map[*facts.Claim]netip.Addr {
	if x.Pool == nil || x.Kind.RequestAnnotation == "" || len(x.PassedOver()) == 0 {
		return nil
	}
	pool, detours := x.OnNetwork(), map[*facts.Claim]netip.Addr{}
	give := func(claim facts.Binding, ip netip.Addr) {
		detours[claim.Claim], pool.Withheld = ip, pool.Withheld.Union(iprange.Single(ip))
	}
	var failed []facts.Binding
	for _, ns := range x.Namespaces {
		for _, claim := range ns.Claims {
			switch requested := claim.Annotations[ippoolv1.RequestedAnnotation]; {
			case !claim.IsPending(), !x.TakesAnyIP(claim), claim.Annotations[x.Kind.RequestAnnotation] != requested:
			case requested != "" && pool.NextFree(iprange.ParseAddress(requested)) == iprange.ParseAddress(requested):
				give(claim, iprange.ParseAddress(requested))
			case requested != "", claim.Failure != "":
				failed = append(failed, claim)
			}
		}
	}
	for _, claim := range failed {
		give(claim, pool.NextFree(netip.Addr{}))
	}
	return detours
}

// isPastRefusals reports whether the IPs that the guard has refused a claim no longer say why it waits.
func (s step) isPastRefusals(claim facts.Binding) bool {
	return stored.HasAnnotation(claim, ippoolv1.RefusedAnnotation) && !s.IsRefused(claim)
}

// leaks warns of those IPs, as their list is about to go.
func (s step) leaks(edits []ClaimEdit) (notices []move.Notice) {
	for _, c := range edits {
		if _, ends := c.Edit.Annotations[ippoolv1.RefusedAnnotation]; ends {
			notices = append(notices, move.Notice{
				Namespace: c.Claim.Namespace, Warning: true, Reason: ippoolv1.AddressRefusedReason,
				Message: fmt.Sprintf("The provider had offered claim %s %s in vain. If it has reserved one in its IPAM system that nothing uses, release that there",
					c.Claim.Name, message.List(stored.RefusedIPs(c.Claim).Strings())),
			})
		}
	}
	return notices
}
