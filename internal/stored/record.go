package stored

import (
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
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

// IsFenced reports whether admission has paused the claim as a copy.
func IsFenced(claim metav1.Object) bool {
	return claim.GetAnnotations()[clusterv1.PausedAnnotation] == ippoolv1.ManagedValue
}

// Record returns the value of the record annotation for a claim that is bound to the IP.
func Record(pool, claim string, ip netip.Addr) string {
	return ip.String() + "," + ClaimToken(pool, claim)
}

// WantOf returns the IP in a claim's record, or else that in its pin. A claim that is being released wants none.
func WantOf(pool string, claim metav1.Object) Want {
	annotations := claim.GetAnnotations()
	if _, forMove := annotations[clusterctlv1.DeleteForMoveAnnotation]; claim.GetDeletionTimestamp() != nil && !forMove {
		return Want{}
	}
	if text, token, ok := strings.Cut(annotations[ippoolv1.RecordAnnotation], ","); ok && token == ClaimToken(pool, claim.GetName()) {
		if ip, err := netip.ParseAddr(text); err == nil {
			return Want{IP: ip, Recorded: true}
		}
	}
	if pin, ok := annotations[ippoolv1.AddressAnnotation]; ok {
		// Admission refuses a pin that cannot be read.
		ip, _ := iprange.ParseIP(pin)
		return Want{IP: ip}
	}
	return Want{}
}
