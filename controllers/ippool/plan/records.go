package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// A bound claim remembers its IP in its record, and a new one may be pinned to an IP. The guard in admission gives such
// a claim that IP or none. This file writes the records, wakes the claims that the guard has refused, and explains them.

const (
	// firstWake is how long a provider has to serve a new pinned claim by itself.
	firstWake = 2 * time.Second
	// nextWake is the time between two wake-ups of a claim that could have its IP.
	nextWake = 10 * time.Second
)

func keyOf(claim *Claim) types.NamespacedName {
	return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
}

// holders returns who has, had or asks for each IP.
func (v *view) holders() *facts.Allocations {
	if v.allocations == nil {
		v.allocations = facts.NewAllocations(v.Pool.Allocatable)
		v.allocations.Preallocated, v.allocations.Withheld = v.Pool.Preallocated, facts.Withheld(v.Pool)
		for i := range v.Addresses {
			v.allocations.AddAddress(&v.Addresses[i], v.Addresses[i].Claim, v.Addresses[i].IP)
		}
		for _, s := range v.spaces {
			for name, want := range s.wants {
				v.allocations.AddClaim(types.NamespacedName{Namespace: s.name, Name: name}, want)
			}
		}
	}
	return v.allocations
}

// obstacle says why a claim cannot have the IP that it wants, or returns nothing.
func (v *view) obstacle(s *space, claim *Claim) string {
	want := s.wants[claim.Name]
	if !want.IsSet() {
		return ""
	}
	if obstacle := v.holders().Obstacle(keyOf(claim), want); obstacle != "" || v.Kind.AddressesAreTheRecord || v.Kind.RequestAnnotation != "" {
		return obstacle
	}
	return "only the provider can choose to hand out"
}

// markRecord gives a bound claim its record, and wakes one that waits for an IP which it can have.
func (d *decision) markRecord(e *editor, s *space, claim *Claim) {
	address, want := s.addressOf[claim.Name], s.wants[claim.Name]
	switch h := d.next.holdOf(s.name); {
	case isDeleting(claim):
		// clusterctl would copy it as a live claim, which must not wait for an IP that it has given up.
		if h != nil && address == nil && deletedForGood(claim) {
			e.annotations.remove(ippoolv1.RecordAnnotation)
		}
	case address != nil:
		// The address of a deleted claim of the same name may still be in the cache.
		ours := address.ClaimUID == "" || address.ClaimUID == claim.UID
		if ours && !want.Recorded && (!want.IsSet() || want.IP == address.IP) {
			e.annotations.put(ippoolv1.RecordAnnotation, stored.Record(d.Ref.String(), claim.Name, address.IP))
		}
	case want.Recorded && h != nil && h.Overridden && d.obstacle(s, claim) != "":
		if slices.ContainsFunc(d.reservations, func(a *Address) bool { return a.IP == want.IP && d.isTakenBack(a) }) {
			return
		}
		e.annotations.remove(ippoolv1.RecordAnnotation)
		d.commit(Notice{
			Namespace: s.name, Warning: true, Reason: ippoolv1.AddressChangedReason,
			Message: fmt.Sprintf("The hold was ended by hand, so claim %s gets whichever IP the provider picks. It had %s, which %s", claim.Name, want.IP, d.obstacle(s, claim)),
		})
	case d.Kind.RequestAnnotation != "":
		// A claim without an answer is woken once, since the provider does not see its pool's Cluster come.
		unanswered := !claim.Served && !annotated(claim, ippoolv1.WokenAnnotation)
		if (claim.Failure != "" || claim.Served && want.Recorded || unanswered) && d.explain(s, claim).mayBeServed() {
			d.wake(e, claim)
		}
	case !d.Kind.AddressesAreTheRecord, !d.Kind.WakesClaims:
	case !want.IsSet() && !annotated(claim, ippoolv1.WokenAnnotation):
		// The provider does not see a pool as full whose last IPs are kept for others, and so will not see it gain room.
		if ptr.Deref(d.Pool.Free, 0) > 0 && d.isFull() {
			e.annotations.put(ippoolv1.WokenAnnotation, "0")
		}
	case d.explain(s, claim).mayBeServed():
		// A provider backs off after a refusal, and does not see every address go.
		d.wake(e, claim)
	}
}

func (d *decision) wake(e *editor, claim *Claim) {
	due := claim.CreationTimestamp.Add(firstWake)
	if last, err := strconv.ParseInt(claim.Annotations[ippoolv1.WokenAnnotation], 10, 64); err == nil && last <= d.Now.UnixMilli() {
		due = time.UnixMilli(last).Add(nextWake)
	}
	if d.reached(due) {
		e.annotations.put(ippoolv1.WokenAnnotation, strconv.FormatInt(d.Now.UnixMilli(), 10))
	}
}

// markRequest asks the provider for the IP that a claim wants, and takes the request back once it wants another.
func (d *decision) markRequest(e *editor, s *space, claim *Claim) {
	key, want := d.Kind.RequestAnnotation, s.wants[claim.Name]
	requested, ours := claim.Annotations[ippoolv1.RequestedAnnotation]
	switch {
	case key == "", isDeleting(claim):
	case want.IsSet() && !s.hasAddress(claim) && d.next.holdOf(s.name) == nil && !isPaused(d.Pool):
		e.annotations.put(key, want.IP.String())
		e.annotations.put(ippoolv1.RequestedAnnotation, want.IP.String())
	case ours && requested != want.IP.String():
		if e.annotations.remove(ippoolv1.RequestedAnnotation); claim.Annotations[key] == requested {
			e.annotations.remove(key)
		}
	}
}

// lostAddresses returns the names of the claims that remember an IP and have no address.
func (s *space) lostAddresses() []string {
	return s.claimNames(func(c *Claim) bool { return s.wants[c.Name].Recorded && !s.hasAddress(c) && !isDeleting(c) })
}

// changedAddress reports the claims that got past the guard. Its commands are for the first of them.
func (v *view) changedAddress(s *space) *Problem {
	var first *Claim
	var changes []string
	for _, claim := range s.claims {
		address, want := s.addressOf[claim.Name], s.wants[claim.Name]
		if address == nil || !want.IsSet() || want.IP == address.IP {
			continue
		}
		if first == nil {
			first = claim
		}
		verb := "is pinned to"
		if want.Recorded {
			verb = "had"
		}
		changes = append(changes, fmt.Sprintf("claim %s %s %s and has %s", claim.Name, verb, want.IP, address.IP))
	}
	if first == nil {
		return nil
	}
	if isPaused(v.Pool) {
		// A paused provider would not replace the address, and a ledger would miss it.
		return problem(ippoolv1.AddressChangedReason, "An IP has changed: %s. This condition says what to do once the pool is no longer paused.", prose.List(changes))
	}
	address, want := s.addressOf[first.Name], s.wants[first.Name]
	target := fmt.Sprintf("%s %s -n %s", resourceOf(address.Native, "ipaddresses"), address.Name, s.name)
	restore := fmt.Sprintf(`If nothing uses %s, go back to %s with: kubectl delete %s --wait=false && kubectl patch %[3]s --type merge -p '{"metadata":{"finalizers":null}}'`,
		address.IP, want.IP, target)
	if obstacle := v.obstacle(s, first); obstacle != "" {
		restore = fmt.Sprintf("It cannot go back to %s, which %s.", want.IP, obstacle)
	}
	return problem(ippoolv1.AddressChangedReason, "An IP has changed: %s.\n%s\nIf nothing uses %s, accept %s with: %s",
		prose.List(changes), restore, want.IP, address.IP, forgetCommand(first))
}

// resourceOf names a native kind for kubectl, or else one of Cluster API's resources.
func resourceOf(native schema.GroupVersionKind, resource string) string {
	if native.Empty() {
		return resource + ".ipam.cluster.x-k8s.io"
	}
	return strings.ToLower(native.GroupKind().String())
}

// forgetCommand lets a claim have any IP.
func forgetCommand(claim *Claim) string {
	command := fmt.Sprintf("kubectl annotate %s %s -n %s", resourceOf(claim.Native, "ipaddressclaims"), claim.Name, claim.Namespace)
	for _, key := range []string{ippoolv1.RecordAnnotation, ippoolv1.AddressAnnotation} {
		if annotated(claim, key) {
			command += " " + key + "-"
		}
	}
	return command
}

// waitsForIP says which IP a claim waits for and what to do, or returns nothing if no IP is in its way.
func (v *view) waitsForIP(s *space, claim *Claim) string {
	if s.hasAddress(claim) || isDeleting(claim) {
		return ""
	}
	if ip := v.preallocatedTo(claim); ip.IsValid() && !s.wants[claim.Name].IsSet() {
		if obstacle := v.holders().Obstacle(keyOf(claim), stored.Want{IP: ip}); obstacle != "" {
			return fmt.Sprintf("The pool's spec gives claim %s the IP %s, which %s. Preallocate another IP. Until then the provider may serve no other claim.", claim.Name, ip, obstacle)
		}
	}
	switch want, obstacle := s.wants[claim.Name], v.obstacle(s, claim); {
	case obstacle == "":
		return ""
	case want.Recorded:
		return fmt.Sprintf("Claim %s has lost its IPAddress and waits for %s, which %s. Free that IP or restore the IPAddress. "+
			"If nothing uses the IP, let the claim have another with: %s", claim.Name, want.IP, obstacle, forgetCommand(claim))
	default:
		return fmt.Sprintf("Claim %s is pinned to %s, which %s. It is served once that IP is free, or once its annotation %s asks for another.",
			claim.Name, want.IP, obstacle, ippoolv1.AddressAnnotation)
	}
}

// waitingForIPs reports the claims that wait for their recorded IP, or else those that wait for their pin.
func (v *view) waitingForIPs(s *space, recorded bool, reason string) *Problem {
	var first string
	names := s.claimNames(func(c *Claim) bool {
		if s.wants[c.Name].Recorded != recorded {
			return false
		}
		why := v.waitsForIP(s, c)
		first = cmp.Or(first, why)
		return why != ""
	})
	switch len(names) {
	case 0:
		return nil
	case 1:
		return problem(reason, "%s", first)
	default:
		return problem(reason, "These claims each wait for one IP: %s. %s", prose.List(names), first)
	}
}

// takesAnyIP reports whether the claim is served from the pool's free IPs, and not with one that is kept for it.
func (v *view) takesAnyIP(s *space, claim *Claim) bool {
	return !s.wants[claim.Name].IsSet() && !v.preallocatedTo(claim).IsValid()
}

// preallocatedTo returns the IP that the pool's spec keeps for the claim, or the invalid IP.
func (v *view) preallocatedTo(claim *Claim) netip.Addr {
	for ip, name := range v.Pool.Preallocated {
		if name == claim.Name {
			return ip
		}
	}
	return netip.Addr{}
}

// isFull reports whether the pool has no IP for a claim that wants no particular one.
func (v *view) isFull() bool {
	if v.full == nil {
		kept := map[netip.Addr]bool{}
		for _, s := range v.spaces {
			for _, claim := range s.claims {
				address, want := s.addressOf[claim.Name], s.wants[claim.Name]
				if want.IsSet() && (address == nil || address.IP != want.IP) && v.obstacle(s, claim) == "" && v.Pool.Preallocated[want.IP] == "" {
					kept[want.IP] = true
				}
			}
		}
		v.full = new(v.Pool.Free != nil && *v.Pool.Free <= int64(len(kept))+v.inGracePeriod())
	}
	return *v.full
}
