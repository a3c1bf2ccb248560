package stored

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Reservation is an IPReservation with its addresses read. It may be shared, and so must not be modified.
type Reservation struct {
	*ippoolv1.IPReservation
	IPs iprange.Set
}

// ReadReservation leaves out the entries that cannot be read, which admission refuses.
func ReadReservation(obj *ippoolv1.IPReservation) *Reservation {
	ips, _ := iprange.ParseList(strings.Join(obj.Spec.Addresses, ","))
	return &Reservation{IPReservation: obj, IPs: ips}
}

// Network returns the value of the network label.
func (r *Reservation) Network() string {
	return r.Labels[ippoolv1.NetworkLabel]
}

// Reason is empty for an operator's reservation.
func (r *Reservation) Reason() ippoolv1.ReservationReason {
	return ippoolv1.ReservationReason(r.Labels[ippoolv1.ReasonLabel])
}

// maxCIDRs keeps the admission policy far below the API server's limit of cost, past which it would refuse nothing.
const maxCIDRs = 512

// CoverOf returns the addresses that the admission policy refuses for a reservation: its own, and if they are scattered some between them.
func CoverOf(ips iprange.Set) iprange.Set {
	for limit := maxCIDRs; ; limit /= 2 {
		if cover := ips.Coarsen(limit); limit == 1 || len(cover.CIDRs()) <= maxCIDRs {
			return cover
		}
	}
}

// CIDRsOf returns the value of the cidrs annotation.
func CIDRsOf(ips iprange.Set) string {
	return strings.Join(CoverOf(ips).CIDRs(), " ")
}

// NewReservation returns one without addresses, whose name follows from its reason, its network and what it is for.
func NewReservation(reason ippoolv1.ReservationReason, network, identity, description string) *Reservation {
	prefix, obj := sharePrefix, &ippoolv1.IPReservation{Spec: ippoolv1.IPReservationSpec{Description: description}}
	if reason != "" {
		prefix = strings.ToLower(string(reason))
		metav1.SetMetaDataLabel(&obj.ObjectMeta, ippoolv1.ReasonLabel, string(reason))
	}
	if network != "" {
		metav1.SetMetaDataLabel(&obj.ObjectMeta, ippoolv1.NetworkLabel, network)
	}
	obj.Name = prefix + "-" + Token(network+"/"+identity)
	return &Reservation{IPReservation: obj}
}

const sharePrefix = "share"

// Share returns the reservation that kubectl ippool split writes for the share of another management cluster.
func Share(network string, other types.UID) *Reservation {
	return NewReservation("", network, string(other), "The share of another management cluster.")
}

// IsShare reports whether it is one of those.
func (r *Reservation) IsShare() bool {
	return r.Reason() == "" && strings.HasPrefix(r.Name, sharePrefix+"-")
}

// PoolDeparture returns the reservation for the range of a pool that leaves.
func PoolDeparture(pool metav1.Object) *Reservation {
	r := NewReservation(ippoolv1.Moved, pool.GetLabels()[ippoolv1.NetworkLabel], string(pool.GetUID()), "Pool "+pool.GetName()+" has moved to another management cluster, or is moving.")
	if pool.GetNamespace() != "" {
		r.Labels[ippoolv1.MovedFromLabel] = pool.GetNamespace()
	}
	return r
}

// NamespaceDeparture returns the reservation for the IPs that a namespace takes along from a cluster-scoped pool.
func NamespaceDeparture(pool metav1.Object, namespace string) *Reservation {
	r := NewReservation(ippoolv1.Moved, pool.GetLabels()[ippoolv1.NetworkLabel], string(pool.GetUID())+"/"+namespace,
		"Namespace "+namespace+" has taken these IPs of pool "+pool.GetName()+" to another management cluster, or is taking them.")
	r.Labels[ippoolv1.MovedFromLabel] = namespace
	return r
}

// PoolInheritance returns the reservation for what the pool with the source's UID could not hand out, and so its copy may not.
func PoolInheritance(pool metav1.Object, source types.UID) *Reservation {
	return NewReservation(ippoolv1.Inherited, pool.GetLabels()[ippoolv1.NetworkLabel], string(pool.GetUID())+"/"+string(source),
		"These IPs of pool "+pool.GetName()+" were taken or reserved in the management cluster that it came from.")
}

// TemplateInheritance does the same for a template.
func TemplateInheritance(template Name, network string) *Reservation {
	name := template.Namespace + "/" + template.Name
	return NewReservation(ippoolv1.Inherited, network, name, "IPPoolTemplate "+name+" has listed these addresses as taken or reserved, and no pool here had them.")
}

// Reservations are in order of name.
type Reservations []*Reservation

// Find returns where a name is, or would be.
func (all Reservations) Find(name string) (int, bool) {
	return slices.BinarySearchFunc(all, name, func(r *Reservation, name string) int { return cmp.Compare(r.Name, name) })
}

// Like returns the one that has the name of another, or nil.
func (all Reservations) Like(other *Reservation) *Reservation {
	if i, found := all.Find(other.Name); found {
		return all[i]
	}
	return nil
}

// Where returns those that match.
func (all Reservations) Where(match func(*Reservation) bool) (some Reservations) {
	for _, r := range all {
		if match(r) {
			some = append(some, r)
		}
	}
	return some
}

// For returns those with one of the reasons.
func (all Reservations) For(reasons ...ippoolv1.ReservationReason) Reservations {
	return all.Where(func(r *Reservation) bool { return slices.Contains(reasons, r.Reason()) })
}

// ByOperators returns those that have no reason.
func (all Reservations) ByOperators() Reservations {
	return all.For("")
}

// Besides leaves out the one that has the name of another.
func (all Reservations) Besides(other *Reservation) Reservations {
	return all.Where(func(r *Reservation) bool { return r.Name != other.Name })
}

// In returns those that have one of some IPs.
func (all Reservations) In(ips iprange.Set) Reservations {
	return all.Where(func(r *Reservation) bool { return r.IPs.Overlaps(ips) })
}

// IPs returns the addresses of them all.
func (all Reservations) IPs() (ips iprange.Set) {
	for _, r := range all {
		ips = append(ips, r.IPs...)
	}
	return iprange.Of(ips...)
}

// Names returns their names.
func (all Reservations) Names() (names []string) {
	for _, r := range all {
		names = append(names, r.Name)
	}
	return names
}
