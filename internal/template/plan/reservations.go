package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Carving is what a template that carves has around it.
type Carving struct {
	Template *stamp.Template
	// Site is the token of this management cluster.
	Site string
	// Pools and Reservations are those on the template's network.
	Pools        []*provider.Pool
	Reservations stored.Reservations
}

// Bookkeeping is the writes that keep what a template may carve apart from what other management clusters have. They are made in this order.
type Bookkeeping struct {
	Reservations []stored.ReservationChange
	// Noted are the slices whose carved-by annotation is to get this management cluster's token.
	Noted []*provider.Pool
	// Ledger takes the place of the template's ledger and of its reserved annotation.
	Ledger stored.TemplateLedger
	// Frees is true if something is to be forgotten, which must be decided from the API server's pools.
	Frees bool
}

// KeepBooks turns what a template has brought or has been told into reservations, and lists what a copy of it may not carve.
func KeepBooks(c Carving) Bookkeeping {
	t, e := c.Template, c.Reservations.Edit()
	var all, stamped, carried, granted, tenants iprange.Set
	for _, pool := range c.Pools {
		if !pool.Addresses.Overlaps(t.From) && !pool.Addresses.Overlaps(t.ToReserve) {
			continue
		}
		if all = append(all, pool.Addresses...); stored.IsStamped(pool) {
			stamped = append(stamped, pool.Addresses...)
		}
		if c.isOwn(pool) && pool.GetNamespace() != t.Namespace {
			tenants = append(tenants, pool.Addresses...)
		}
		if stored.IsStamped(pool) || pool.Wrapped {
			carried = append(carried, pool.Addresses...)
		}
		if strings.Contains(pool.GetAnnotations()[ippoolv1.MarkerAnnotation], `"granted"`) {
			marker, _ := stored.ReadMarker(pool.Ref().String(), pool)
			granted = append(granted, marker.Granted.Set...)
		}
	}
	all, stamped, carried, granted = iprange.Of(all...), iprange.Of(stamped...), iprange.Of(carried...), iprange.Of(granted...)

	inheritance, known := stored.TemplateInheritance(stored.NameOf(t), t.Network()), c.Reservations.ByOperators().IPs()
	e.Add(inheritance, t.ToReserve.Without(stamped))
	if l := t.Ledger; t.HasArrived {
		inherited := l.Slices.Without(all)
		// If the source's share is reserved here, then what the source has reserved is the share of this management cluster.
		if theirs := t.From.Without(l.Reserved.Set).Without(l.Slices.Set).Without(all); len(theirs) == 0 || !known.Covers(theirs) {
			inherited = inherited.Union(l.Reserved.Without(stamped).Without(granted))
		}
		e.Add(inheritance, inherited.Without(known))
	}
	// A slice may have ended its own hold before the template had reserved it.
	e.TakeOff(stored.Reservations{inheritance}, stamped.Intersect(granted))
	c.contest(e, known)

	b := Bookkeeping{Reservations: e.Changes()}
	for _, pool := range c.Pools {
		if c.isOwn(pool) && !stored.IsPaused(pool) && !slices.Contains(stored.CarversOf(pool), c.Site) {
			b.Noted = append(b.Noted, pool)
		}
	}
	carvers := t.Ledger.Carvers
	if !slices.Contains(carvers, c.Site) {
		carvers = append(slices.Clone(carvers), c.Site)
	}
	reserved := c.Reservations.With(b.Reservations...).In(t.From).For("", ippoolv1.Moved, ippoolv1.Inherited, ippoolv1.InUse).IPs().Intersect(t.From).Without(stamped)
	b.Ledger = stored.NewTemplateLedger(t, carvers, carried.Intersect(t.From), reserved)
	if tenants = iprange.Of(tenants...); len(tenants) > 0 {
		b.Ledger.Stays.Set = tenants[:1]
	}
	b.Frees = t.HasArrived || len(t.ToReserve) > 0 || !b.Ledger.Slices.Covers(t.Ledger.Slices.Set)
	return b
}

func (c Carving) isOwn(pool *provider.Pool) bool {
	return stored.TemplateOf(pool) == types.NamespacedName{Namespace: c.Template.Namespace, Name: c.Template.Name}
}

// contested returns the reservation that stops carving. proof is a slice that the carvers have, if any is known.
func (c Carving) contested(proof iprange.Set, carvers ...string) *stored.Reservation {
	name := c.Template.Namespace + "/" + c.Template.Name
	r := stored.NewReservation(ippoolv1.Contested, c.Template.Network(), name, "Another management cluster carves from IPPoolTemplate "+name+".")
	r.Annotations = map[string]string{ippoolv1.SliceAnnotation: proof.String(), ippoolv1.CarvedByAnnotation: strings.Join(carvers, ", ")}
	return r
}

// carvable returns the template's range, but for the pools that nobody has carved.
func (c Carving) carvable() iprange.Set {
	var others iprange.Set
	for _, pool := range c.Pools {
		if !stored.IsStamped(pool) {
			others = append(others, pool.Addresses...)
		}
	}
	return c.Template.From.Without(iprange.Of(others...))
}

// contest reserves the template's range once a slice proves that another management cluster carves it too, or the source's template has stayed.
// That ends when the other's template has left it for here, or when an operator's reservation says that the slice is in the other's share.
func (c Carving) contest(e *stored.ReservationEditor, known iprange.Set) {
	t := c.Template
	stays := t.HasArrived && !t.Ledger.Stays.IsZero()
	if earlier := c.Reservations.Like(c.contested(nil)); earlier != nil {
		handedOver := t.HasArrived && !stays && slices.ContainsFunc(stored.CarversOf(earlier), func(carver string) bool { return slices.Contains(t.Ledger.Carvers, carver) })
		if proof := stored.SliceOf(earlier); handedOver || len(proof) > 0 && known.Covers(proof) {
			e.Set(earlier, nil)
		}
	}
	if stays && !known.Covers(t.Ledger.Stays.Set) && !c.hasShares() {
		e.Add(c.contested(t.Ledger.Stays.Set, t.Ledger.Carvers...), c.carvable())
	}
	for _, pool := range t.Contesting(slices.Values(c.Pools), c.Site, c.Reservations) {
		e.Add(c.contested(pool.Addresses.Intersect(t.From), stored.CarversOf(pool)...), c.carvable())
	}
}

func (c Carving) hasShares() bool {
	return slices.ContainsFunc(c.Reservations.In(c.Template.From), (*stored.Reservation).IsShare)
}

// Departure returns the write that keeps any template from carving the range of one that moves away, until that comes back.
// A range that has been split is left to its shares.
func Departure(c Carving) []stored.ReservationChange {
	e := c.Reservations.Edit()
	if !c.hasShares() {
		e.Add(c.contested(nil, c.Site), c.carvable())
	}
	return e.Changes()
}

// ConvertBackups returns the reservations for the lists that earlier releases kept of templates that are gone.
// A template that exists has its list in its reserved annotation.
func ConvertBackups(backups []stored.Backup, templates []ippoolv1.IPPoolTemplate, pools []*provider.Pool, reservations stored.Reservations) []stored.ReservationChange {
	e := reservations.Edit()
	for _, backup := range backups {
		ips := backup.Ranges.Set
		for _, pool := range pools {
			if stored.IsStamped(pool) && pool.Network == backup.Network {
				ips = ips.Without(pool.Addresses)
			}
		}
		if !slices.ContainsFunc(templates, func(t ippoolv1.IPPoolTemplate) bool { return t.UID == backup.UID }) {
			e.Add(stored.TemplateInheritance(backup.Template, backup.Network), ips)
		}
	}
	return e.Changes()
}

// ExplainReservations says what reservations keep from a template and what to do, or returns nothing.
func ExplainReservations(t *stamp.Template, all stored.Reservations) string {
	var some stored.Reservations
	for _, r := range all.In(t.From) {
		some = append(some, &stored.Reservation{IPReservation: r.IPReservation, IPs: r.IPs.Intersect(t.From)})
	}
	split := "kubectl ippool split cippt/" + t.Name + " -n " + t.Namespace + " --count N --kubeconfig THERE --to-kubeconfig HERE"
	switch contested := some.For(ippoolv1.Contested); {
	case len(contested) > 0:
		return "Another management cluster carves the same range, so nothing is carved here. Move the template's namespace here after its tenants, or share the range with: " + split +
			"\nOnly if the other carves no more, and all of its slices are here or reserved, go on with: kubectl delete ipreservations.cluster.x-k8s.io " + strings.Join(contested.Names(), " ")
	case len(some) > 0:
		return network.DescribeReservations(some) + " To get a share from the management cluster that has them, run: " + split +
			"\nOnly once nothing uses a range there, or can be given it, free it with: kubectl ippool unreserve " + t.Name + " RANGE -n " + t.Namespace
	}
	return ""
}
