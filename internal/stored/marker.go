package stored

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

const markerVersion = 1

// Marker is the state of a move. It is an annotation on the concrete pool, because clusterctl deletes the IPPool
// in the middle of a move, and because the pause and the reason for it must change in one write.
type Marker struct {
	Version int `json:"version"`
	// Pool and UID identify the pool that the marker was written on. The fence leaves UID empty on create.
	Pool string    `json:"pool"`
	UID  types.UID `json:"uid,omitempty"`
	// Standby is true for a copy, and for a pool that moved away: only a complete arrival makes it allocate.
	Standby bool `json:"standby,omitempty"`
	// Holds has an entry for each namespace that is leaving, arriving or paused by its IPPool.
	Holds []Hold `json:"holds,omitempty"`
	// Left names the namespaces that moved away from a shared pool that went on allocating here.
	Left []string `json:"left,omitempty"`
	// Arrived identifies the ledger with which a cluster-scoped pool last took over from another.
	Arrived Handover `json:"arrived,omitzero"`
	// Granted is the range that the source gave up when the whole pool last arrived. Exempt names the operators' reservations
	// that stood for the source's share then.
	Granted Ranges   `json:"granted,omitzero"`
	Exempt  []string `json:"exempt,omitempty"`
	// Spare is a ledger's Gives, if the pool had a share of its own and has not taken the source's.
	Spare types.UID `json:"spare,omitempty"`
	// Resumed is when a pause last ended, in Unix milliseconds, for providers that must be told.
	Resumed int64 `json:"resumed,omitempty"`
	// Asleep is true while somebody else pauses the pool of such a provider.
	Asleep bool `json:"asleep,omitempty"`
	// Scope is that of the manager that has taken the pool on, if it has one.
	Scope Scope `json:"scope,omitzero"`

	unknown members
}

// Handover identifies a ledger by the pool that it was written on, and its time.
type Handover struct {
	From    types.UID `json:"from"`
	Written int64     `json:"written"`
}

// Hold is one namespace's reason to keep the pool paused.
type Hold struct {
	Namespace string `json:"namespace"`
	// IPPool is the IPPool whose ledger decides when the hold ends. It is empty if the namespace had none.
	IPPool types.UID `json:"ippool,omitempty"`
	// Origin is the IPPool on which that ledger was written, if it is a copy.
	Origin types.UID `json:"origin,omitempty"`
	// Others names the other namespaces that used the pool when the hold began. The target waits for
	// them and the source goes on only for them, so that the two sides never both allocate.
	Others []string `json:"others,omitempty"`
	// Seen is when the pause was first read back from the pool, in Unix milliseconds.
	Seen int64 `json:"seen,omitempty"`
	// SpecOnly is true while the IPPool's own pause is all that has been seen, and no sign of clusterctl.
	SpecOnly bool `json:"specOnly,omitempty"`
	// Blocked is what could not move when clusterctl listed the namespace. move/listing.go has the rules.
	Blocked string `json:"blocked,omitempty"`
	// Partial is true if allow-move let such a run go ahead, so that some addresses may not have been copied.
	Partial bool `json:"partial,omitempty"`
	// Overridden is true if the hold ends because an operator unpaused the concrete pool.
	Overridden bool `json:"overridden,omitempty"`
	// Grants is true if the hold ends with the arrival of the whole pool, so that Granted is to come off the manager's reservations.
	Grants bool `json:"grants,omitempty"`
	// Ending is true once it is decided that the hold is over, until its claims and ledger are back at rest.
	Ending bool `json:"ending,omitempty"`

	unknown members
}

// ReadMarker returns the marker of a pool, which is given as Kind.group/name. One that came from another pool of that
// name, or that cannot be read, is reported as a copy, and a standby marker takes its place.
func ReadMarker(pool string, obj metav1.Object) (Marker, Origin) {
	blank := Marker{Version: markerVersion, Pool: pool, UID: obj.GetUID()}
	value, ok := obj.GetAnnotations()[ippoolv1.MarkerAnnotation]
	if !ok {
		return blank, Unmarked
	}
	var m Marker
	origin := PoolOrigin(pool, obj, true)
	if err := json.Unmarshal([]byte(value), &m); err == nil && m.Version == markerVersion {
		origin = originOf(m.Pool == pool, m.UID == "" || m.UID == blank.UID)
	}
	if origin != Original {
		blank.Standby = origin == Copy
		return blank, origin
	}
	m.UID = blank.UID
	return m, origin
}

// StandbyMarker returns the marker of a copy.
func StandbyMarker(pool string, uid types.UID) Marker {
	return Marker{Version: markerVersion, Pool: pool, UID: uid, Standby: true}
}

// Encode returns the annotation's value.
func (m Marker) Encode() string {
	data, _ := json.Marshal(m) //nolint:errchkjson // What was read as JSON can be written as JSON.
	return string(data)
}

// HoldsPool reports whether a move keeps the pool paused.
func (m Marker) HoldsPool() bool {
	return m.Standby || slices.ContainsFunc(m.Holds, func(h Hold) bool { return !h.Ending })
}

// HasMoveState reports whether the marker must outlive the pool's IPPools.
func (m Marker) HasMoveState() bool {
	return m.Standby || len(m.Holds) > 0 || len(m.Left) > 0
}

// HasHistory reports whether the marker says how the pool came here, which an update must not drop either.
func (m Marker) HasHistory() bool {
	return m.Arrived != Handover{} || !m.Granted.IsZero() || m.Spare != ""
}

// HoldOf returns a namespace's hold, or nil.
func (m Marker) HoldOf(namespace string) *Hold {
	if i := slices.IndexFunc(m.Holds, func(h Hold) bool { return h.Namespace == namespace }); i >= 0 {
		return &m.Holds[i]
	}
	return nil
}

// These have the fields without the methods below.
type (
	plainMarker Marker
	plainHold   Hold
)

// MarshalJSON implements json.Marshaler.
func (m Marker) MarshalJSON() ([]byte, error) { return marshalWith(plainMarker(m), m.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (m *Marker) UnmarshalJSON(data []byte) error {
	return unmarshalKeeping(data, (*plainMarker)(m), &m.unknown)
}

// MarshalJSON implements json.Marshaler.
func (h Hold) MarshalJSON() ([]byte, error) { return marshalWith(plainHold(h), h.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (h *Hold) UnmarshalJSON(data []byte) error {
	return unmarshalKeeping(data, (*plainHold)(h), &h.unknown)
}
