package stored

import (
	"encoding/json"
	"net/netip"
	"time"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// AdmittedLease is in the manager's namespace, and has the admitted annotation.
const AdmittedLease = "ippool-admitted"

// Admission is an address that the guard has let through, and that the API server may have yet to store.
type Admission struct {
	Network string     `json:"network,omitempty"`
	IP      netip.Addr `json:"ip"`
	// Bits is the length of the prefix that the IP stands for, or zero.
	Bits int `json:"bits,omitempty"`
	// Claim has the API version and the kind too.
	Claim corev1.ObjectReference `json:"claim"`
	At    time.Time              `json:"at"`
	// Lost is true if the address is being deleted instead, from under a claim whose record the caches may have yet to show.
	Lost bool `json:"lost,omitempty"`
}

// Takes reports whether the entry has any of a range on a network.
func (a Admission) Takes(network string, r netipx.IPRange) bool {
	return a.Network == network && iprange.Block(a.IP, a.Bits).Overlaps(r)
}

// AdmittedIn returns the list on the Lease. One that cannot be read counts as empty, since an entry matters only for seconds.
func AdmittedIn(lease metav1.Object) (all []Admission) {
	_ = json.Unmarshal([]byte(lease.GetAnnotations()[ippoolv1.AdmittedAnnotation]), &all)
	return all
}

// EncodeAdmitted returns the value of the annotation.
func EncodeAdmitted(all []Admission) string {
	data, _ := json.Marshal(all) //nolint:errchkjson // IPs and recent times always marshal.
	return string(data)
}

// IPToken returns the value of an IPAddress's ip label.
func IPToken(network string, ip netip.Addr) string {
	return Token(network + "/" + ip.String())
}
