package stored

import (
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

const (
	templateLedgerVersion = 1
	// These bound the ranges of the two lists, so that they fit in the annotations even for IPv6.
	maxSliceRanges, maxReservedRanges = 2000, 500
)

// TemplateLedger is the ledger annotation of an IPPoolTemplate: what a copy of it may not carve.
type TemplateLedger struct {
	Version int `json:"version"`
	// Template and UID identify the template that it was written on.
	Template string    `json:"template"`
	UID      types.UID `json:"uid"`
	// Carvers has a token for this management cluster, and for each from which the template has come.
	Carvers []string `json:"carvers,omitempty"`
	// Slices has the stamped and the wrapped pools in the template's ranges, and Reserved the reservations there.
	Slices   Ranges `json:"slices,omitzero"`
	Reserved Ranges `json:"reserved,omitzero"`
	// Stays has one of its slices in another namespace. clusterctl copies such a template, and leaves the original to go on carving.
	Stays Ranges `json:"stays,omitzero"`
}

// ReadTemplateLedger returns the zero ledger if a template has none, or one for another name.
func ReadTemplateLedger(template metav1.Object) (l TemplateLedger, origin Origin, err error) {
	value, ok := template.GetAnnotations()[ippoolv1.LedgerAnnotation]
	if !ok {
		return l, Unmarked, nil
	}
	if err := json.Unmarshal([]byte(value), &l); err != nil || l.Version != templateLedgerVersion {
		return TemplateLedger{}, Unmarked, errors.New("it is damaged or from a newer release: upgrade the IPPool manager, or remove it once IPReservations have every slice that is in another management cluster")
	}
	if origin = originOf(l.Template == template.GetName(), l.UID == template.GetUID()); origin == Unmarked {
		l = TemplateLedger{}
	}
	return l, origin, nil
}

// NewTemplateLedger returns a template's own ledger. Lists that are too long get the addresses between some of their ranges too.
func NewTemplateLedger(template metav1.Object, carvers []string, taken, reserved iprange.Set) TemplateLedger {
	return TemplateLedger{
		Version: templateLedgerVersion, Template: template.GetName(), UID: template.GetUID(), Carvers: carvers,
		Slices: Ranges{taken.Coarsen(maxSliceRanges)}, Reserved: Ranges{reserved.Coarsen(maxReservedRanges)},
	}
}

// Encode returns the annotation's value.
func (l TemplateLedger) Encode() string {
	data, _ := json.Marshal(l) //nolint:errchkjson // Ranges always marshal.
	return string(data)
}

// CarversOf returns the tokens in a stamped pool's carved-by annotation.
func CarversOf(pool metav1.Object) []string {
	return message.Names(pool.GetAnnotations()[ippoolv1.CarvedByAnnotation])
}
