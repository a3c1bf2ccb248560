package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

const (
	// SlicesConfigMap is in the manager's namespace.
	SlicesConfigMap = "ippool-slices"
	// SlicesKey is the key under which it has Slices.
	SlicesKey = "slices"

	slicesVersion = 1
)

// Slices is what carving must know besides the pools and the templates.
type Slices struct {
	// Carved has the slices that have been promised to a pool, until their template's ledger has them.
	Carved []Carved `json:"carved,omitempty"`
	// Backups has the lists that earlier releases kept for templates, until the manager has turned them into IPReservations.
	Backups []Backup `json:"backups,omitempty"`
}

// Carved is one slice for one Cluster.
type Carved struct {
	Template   Name      `json:"template"`
	Cluster    Name      `json:"cluster"`
	ClusterUID types.UID `json:"clusterUID"`
	Network    string    `json:"network,omitempty"`
	Ranges     Ranges    `json:"ranges"`
}

// Backup is the reservations of one template.
type Backup struct {
	Template Name      `json:"template"`
	UID      types.UID `json:"uid"`
	// Shared is true if the template allowed other namespaces.
	Shared  bool   `json:"shared,omitempty"`
	Network string `json:"network,omitempty"`
	Ranges  Ranges `json:"ranges"`
}

// Name is a types.NamespacedName with keys in lower case.
type Name struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Ranges is a set of IPs that is stored as a list with commas.
type Ranges struct{ iprange.Set }

// MarshalText implements encoding.TextMarshaler.
func (r Ranges) MarshalText() ([]byte, error) {
	return []byte(r.String()), nil
}

// IsZero reports whether the set is empty.
func (r Ranges) IsZero() bool {
	return len(r.Set) == 0
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Ranges) UnmarshalText(text []byte) (err error) {
	r.Set, err = iprange.ParseList(string(text))
	return err
}

type slicesDocument struct {
	Version int `json:"version"`
	Slices
}

// Encode returns the ConfigMap's value. It leaves out the backups that are empty.
func (s Slices) Encode() (string, error) {
	s.Backups = slices.DeleteFunc(slices.Clone(s.Backups), func(b Backup) bool { return len(b.Ranges.Set) == 0 })
	data, err := json.Marshal(slicesDocument{Version: slicesVersion, Slices: s})
	return string(data), err
}

// DecodeSlices reads the ConfigMap's value, which may be empty.
func DecodeSlices(value string) (Slices, error) {
	if value == "" {
		return Slices{}, nil
	}
	var doc slicesDocument
	switch err := json.Unmarshal([]byte(value), &doc); {
	case doc.Version > slicesVersion:
		return Slices{}, fmt.Errorf("it has format version %d and this release reads up to %d, so upgrade the IPPool manager", doc.Version, slicesVersion)
	case err != nil || doc.Version != slicesVersion:
		return Slices{}, errors.New("it is damaged: restore it from a backup, or delete it while no Cluster is being created")
	}
	return doc.Slices, nil
}

// NameOf returns an object's name in its stored form.
func NameOf(obj metav1.Object) Name {
	return Name{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
