// Package guard decides which IP a new IPAddress may have. It has no client and no clock.
package guard

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Request is a provider's attempt to give a claim an IP.
type Request struct {
	network.Claim
	// Reference identifies the claim in the list of admitted addresses.
	Reference corev1.ObjectReference
	// Fenced is true for a copy of a claim, which waits for the copy of its address. Providers overlook its pause.
	Fenced bool
	// Choice is the IP that the provider has picked.
	Choice netip.Addr
	// Replaceable is true if the provider knows its allocations from IPAddresses alone, and so accepts another IP.
	Replaceable bool
	// Unwrapped is true if nobody has asked for the pool to be guarded. Its claims are kept only from the IPs of wrapped pools.
	Unwrapped bool
}

// Refusal says why a claim must wait.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Decide returns the IP that the address is to have, or a Refusal. The pool's view may be out of date, and only
// suggests where to look. What counts is what confirm returns, which is asked about one IP at a time.
//
// A provider would pick the same IP again after a refusal. So where it has picked one that is taken,
// the next free one is put in, and one waiting claim delays no other.
func Decide(r Request, pool network.Pool, confirm func(netip.Addr) ([]network.Holder, error)) (netip.Addr, error) {
	refuse := func(format string, args ...any) (netip.Addr, error) {
		return netip.Addr{}, Refusal(fmt.Sprintf(format, args...))
	}
	switch {
	case r.Fenced && !r.Want.Recorded:
		return refuse("claim %s is a copy, and is paused until its own address is here", r.Name)
	case r.Want.IsSet() && r.Choice != r.Want.IP && !r.Replaceable:
		return refuse("claim %s may only have %s, and not %s", r.Name, r.Want.IP, r.Choice)
	}
	first := cmp.Or(r.Want.IP, r.Choice)
	holders, err := confirm(first)
	if r.Unwrapped {
		holders = slices.DeleteFunc(holders, func(h network.Holder) bool { return !h.Wrapped })
	}
	obstacle := pool.Obstacle(r.Claim, first, holders)
	switch {
	case err != nil, obstacle == "":
		return first, err
	case r.Want.IsSet():
		return refuse("claim %s may only have %s, which %s", r.Name, first, obstacle)
	}
	for ip := first; r.Replaceable; {
		pool.Withheld = pool.Withheld.Union(iprange.Of(iprange.Block(ip, pool.Bits)))
		if ip = pool.NextFree(ip); !ip.IsValid() {
			break
		}
		if holders, err := confirm(ip); err != nil || pool.Obstacle(r.Claim, ip, holders) == "" {
			return ip, err
		}
	}
	return refuse("%s %s", first, obstacle)
}
