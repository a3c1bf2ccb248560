// Package guard decides which IP a new IPAddress may have. It has no client: the webhook reads the facts.
package guard

import (
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Request is a provider's attempt to give a claim an IP.
type Request struct {
	Claim types.NamespacedName
	Want  stored.Want
	// Fenced is true for a copy of a claim, which waits for the copy of its address. Providers overlook its pause.
	Fenced bool
	// Choice is the IP that the provider has picked.
	Choice netip.Addr
	// Replaceable is true if the provider knows its allocations from IPAddresses alone, and so accepts another IP.
	Replaceable bool
}

// Decide returns the IP that the address is to have, or why the claim must wait.
//
// A provider would pick the same IP again after a refusal. So where it has picked one that is kept for another claim,
// the next free one is put in, and one waiting claim delays no other.
func Decide(r Request, pool *facts.Allocations) (netip.Addr, error) {
	if r.Fenced && !r.Want.Recorded {
		return netip.Addr{}, fmt.Errorf("claim %s is a copy, and is paused until its own address is here", r.Claim.Name)
	}
	if !r.Want.IsSet() {
		if pool.IsFree(r.Choice) {
			return r.Choice, nil
		}
		if next := pool.LowestFree(); r.Replaceable && next.IsValid() {
			return next, nil
		}
		return netip.Addr{}, fmt.Errorf("%s is kept for another claim", r.Choice)
	}
	if obstacle := pool.Obstacle(r.Claim, r.Want); obstacle != "" {
		return netip.Addr{}, fmt.Errorf("claim %s may only have %s, which %s", r.Claim.Name, r.Want.IP, obstacle)
	}
	if r.Choice != r.Want.IP && !r.Replaceable {
		return netip.Addr{}, fmt.Errorf("claim %s may only have %s, and not %s", r.Claim.Name, r.Want.IP, r.Choice)
	}
	return r.Want.IP, nil
}
