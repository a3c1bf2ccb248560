package stored

import (
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Want is the one IP that a claim may be given. The zero value accepts any.
type Want struct {
	IP netip.Addr
	// Recorded is true if the claim has had the IP, and false if only its pin asks for it.
	Recorded bool
}

// IsSet reports whether the claim wants a certain IP.
func (w Want) IsSet() bool {
	return w.IP.IsValid()
}

// Record returns the value of the record annotation for a claim that is bound to the IP.
func Record(pool, claim string, ip netip.Addr) string {
	return ip.String() + "," + ClaimToken(pool, claim)
}

// RecordedIP returns the IP in a claim's record, or the invalid IP.
func RecordedIP(pool string, claim metav1.Object) (ip netip.Addr) {
	if text, token, ok := strings.Cut(claim.GetAnnotations()[ippoolv1.RecordAnnotation], ","); ok && token == ClaimToken(pool, claim.GetName()) {
		ip, _ = netip.ParseAddr(text)
	}
	return ip
}

// WantOf returns the IP in a claim's record, or else that in its pin. A claim that is being released wants none.
func WantOf(pool string, claim metav1.Object) Want {
	if DeletedForGood(claim) {
		return Want{}
	}
	if ip := RecordedIP(pool, claim); ip.IsValid() {
		return Want{IP: ip, Recorded: true}
	}
	if pin, ok := claim.GetAnnotations()[ippoolv1.AddressAnnotation]; ok {
		// Admission refuses a pin that cannot be read.
		ip, _ := iprange.ParseIP(pin)
		return Want{IP: ip}
	}
	return Want{}
}

// LacksRecord reports whether a claim is to get the record of the IP in its address. That address's owner, if it has one,
// may be a deleted claim of the same name. A claim that has missed its pin gets no record, so that the pin still counts.
func LacksRecord(pool string, claim metav1.Object, owner types.UID, ip netip.Addr) bool {
	want := WantOf(pool, claim)
	return !IsDeleting(claim) && (owner == "" || owner == claim.GetUID()) && !want.Recorded && (!want.IsSet() || want.IP == ip)
}

// MaxRefusals is how many IPs a provider may offer one claim in vain, since each may stay reserved in its outside system.
const MaxRefusals = 3

// RefusedIPs returns those that the guard has refused a claim.
func RefusedIPs(claim metav1.Object) iprange.Set {
	ips, _ := iprange.ParseList(claim.GetAnnotations()[ippoolv1.RefusedAnnotation])
	return ips
}
