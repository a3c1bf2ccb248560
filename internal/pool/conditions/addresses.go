package conditions

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// changedAddress reports the claims that got past the guard. Its commands are for the first of them.
func changedAddress(x *facts.Index, ns *facts.Namespace) *message.Problem {
	var first facts.Binding
	var changes []string
	for _, claim := range ns.Claims {
		address, want := claim.Address, claim.Want
		if address == nil || !want.IsSet() || want.IP == address.IP {
			continue
		}
		if first.Claim == nil {
			first = claim
		}
		verb := "is pinned to"
		if want.Recorded {
			verb = "had"
		}
		changes = append(changes, fmt.Sprintf("claim %s %s %s and has %s", claim.Name, verb, want.IP, address.IP))
	}
	if first.Claim == nil {
		return nil
	}
	if stored.IsPaused(x.Pool) {
		// A paused provider would not replace the address, and a ledger would miss it.
		return message.Problemf(ippoolv1.AddressChangedReason, "An IP has changed: %s. This condition says what to do once the pool is no longer paused.", message.List(changes))
	}
	address, want := first.Address, first.Want
	target := fmt.Sprintf("%s %s -n %s", resourceOf(address.Native, "ipaddresses"), address.Name, ns.Name)
	restore := fmt.Sprintf(`If nothing uses %s, go back to %s with: kubectl delete %s --wait=false && kubectl patch %[3]s --type merge -p '{"metadata":{"finalizers":null}}'`,
		address.IP, want.IP, target)
	if obstacle := x.Obstacle(first); obstacle != "" {
		restore = fmt.Sprintf("It cannot go back to %s, which %s.", want.IP, obstacle)
	}
	return message.Problemf(ippoolv1.AddressChangedReason, "An IP has changed: %s.\n%s\nIf nothing uses %s, accept %s with: %s",
		message.List(changes), restore, want.IP, address.IP, forgetCommand(first))
}

// resourceOf names a native kind for kubectl, or else one of Cluster API's resources.
func resourceOf(native schema.GroupVersionKind, resource string) string {
	if native.Empty() {
		return resource + ".ipam.cluster.x-k8s.io"
	}
	return strings.ToLower(native.GroupKind().String())
}

// forgetCommand lets a claim have any IP.
func forgetCommand(claim facts.Binding) string {
	command := fmt.Sprintf("kubectl annotate %s %s -n %s", resourceOf(claim.Native, "ipaddressclaims"), claim.Name, claim.Namespace)
	for _, key := range []string{ippoolv1.RecordAnnotation, ippoolv1.AddressAnnotation} {
		if stored.HasAnnotation(claim, key) {
			command += " " + key + "-"
		}
	}
	return command
}

// waitsForIP says which IP a claim waits for and what to do, or returns nothing if no IP is in its way.
func waitsForIP(x *facts.Index, claim facts.Binding) string {
	if !claim.IsPending() {
		return ""
	}
	switch want, obstacle := claim.Want, x.Obstacle(claim); {
	case obstacle == "":
		return ""
	case !want.IsSet():
		return fmt.Sprintf("The pool's spec gives claim %s the IP %s, which %s. Preallocate another IP. Until then the provider may serve no other claim.",
			claim.Name, x.PreallocatedTo(claim), obstacle)
	case want.Recorded:
		return fmt.Sprintf("Claim %s has lost its IPAddress and waits for %s, which %s. Free that IP or restore the IPAddress. "+
			"If nothing uses the IP, let the claim have another with: %s", claim.Name, want.IP, obstacle, forgetCommand(claim))
	default:
		return fmt.Sprintf("Claim %s is pinned to %s, which %s. It is served once that IP is free, or once its annotation %s asks for another.",
			claim.Name, want.IP, obstacle, ippoolv1.AddressAnnotation)
	}
}

// waitingForIPs reports the claims that wait for their recorded IP, or else those that wait for their pin.
func waitingForIPs(x *facts.Index, ns *facts.Namespace, recorded bool, reason string) *message.Problem {
	var first string
	names := ns.ClaimNames(func(c facts.Binding) bool {
		if c.Want.Recorded != recorded {
			return false
		}
		why := waitsForIP(x, c)
		first = cmp.Or(first, why)
		return why != ""
	})
	switch len(names) {
	case 0:
		return nil
	case 1:
		return message.Problemf(reason, "%s", first)
	default:
		return message.Problemf(reason, "These claims each wait for one IP: %s. %s", message.List(names), first)
	}
}

// exhaustedAdvice says how a full pool gets room.
func exhaustedAdvice(x *facts.Index, namespace string) string {
	advice := "Add addresses to it, or delete claims that are not in use."
	if template := x.Pool.Labels[ippoolv1.TemplateLabel]; template != "" {
		advice = "Raise the variable that IPPoolTemplate " + template + " names in spec.carve.addressCountVariable on the Cluster, or the template's addressCount or keepFree. Or delete claims that are not in use."
	} else if x.Pool.OnlyBoundaries {
		advice = "It has only network or broadcast addresses. To hand those out, set its spec.allocateReservedIPAddresses to true. Otherwise correct its spec.prefix."
	}
	advice += takenByOthers(x, namespace) + reservedSentence(x)
	if count := stored.ReleasedOf(x.Pool).IPs.Intersect(x.PassedOver()).Count(); count > 0 {
		return fmt.Sprintf("%s Or wait until %s, when the reuse grace period of %d released IPs is over.", advice, stored.ReleasedOf(x.Pool).Until.UTC().Format(time.RFC3339), count)
	}
	return advice
}
