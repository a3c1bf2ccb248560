package plan

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

const markerVersion = 1

// marker is the state of a move. It is an annotation on the concrete pool, because clusterctl deletes the IPPool
// in the middle of a move, and because the pause and the reason for it must change in one write.
type marker struct {
	Version int `json:"version"`
	// Pool and UID identify the pool that the marker was written on. The fence leaves UID empty on create.
	Pool string    `json:"pool"`
	UID  types.UID `json:"uid,omitempty"`
	// Standby is true for a copy, and for a pool that moved away: only a complete arrival makes it allocate.
	Standby bool `json:"standby,omitempty"`
	// Holds has an entry for each namespace that is leaving, arriving or paused by its IPPool.
	Holds []hold `json:"holds,omitempty"`
	// Left names the namespaces that moved away from a shared pool that went on allocating here.
	Left []string `json:"left,omitempty"`
	// Arrived identifies the ledger with which a cluster-scoped pool last took over from another.
	Arrived arrival `json:"arrived,omitzero"`
	// Resumed is when a pause last ended, in Unix milliseconds, for providers that must be told.
	Resumed int64 `json:"resumed,omitempty"`
	// Asleep is true while somebody else pauses the pool of such a provider.
	Asleep bool `json:"asleep,omitempty"`
	// Scope is that of the manager that has taken the pool on, if it has one.
	Scope Scope `json:"scope,omitzero"`
}

type arrival struct {
	From    types.UID `json:"from"`
	Written int64     `json:"written"`
}

// hold is one namespace's reason to keep the pool paused.
type hold struct {
	Namespace string `json:"namespace"`
	// IPPool is the IPPool whose ledger decides when the hold ends. It is empty if the namespace had none.
	IPPool types.UID `json:"ippool,omitempty"`
	// Origin is the IPPool on which that ledger was written, if it is a copy.
	Origin types.UID `json:"origin,omitempty"`
	// Others names the other namespaces that used the pool when the hold began. The target waits for
	// them and the source goes on only for them, so that the two sides never both allocate.
	Others []string `json:"others,omitempty"`
	// Seen is when the pause was first read back from the pool, in Unix milliseconds, unless a Recall has that.
	Seen int64 `json:"seen,omitempty"`
	// SpecOnly is true while the IPPool's own pause is all that has been seen, and no sign of clusterctl.
	SpecOnly bool `json:"specOnly,omitempty"`
	// Blocked is what could not move when clusterctl listed the namespace. listing.go has the rules.
	Blocked string `json:"blocked,omitempty"`
	// Partial is true if allow-move let such a run go ahead, so that some addresses may not have been copied.
	Partial bool `json:"partial,omitempty"`
	// Overridden is true if the hold ends because an operator unpaused the concrete pool.
	Overridden bool `json:"overridden,omitempty"`
	// Ending is true once it is decided that the hold is over, until its claims and ledger are back at rest.
	Ending bool `json:"ending,omitempty"`
}

// readMarker returns the pool's marker. One that came from another pool of the same name, or that cannot be
// read, is replaced by a standby marker and reported as foreign. The marks on a renamed clone are ignored.
func readMarker(ref Ref, pool metav1.Object) (m marker, foreign bool) {
	blank := marker{Version: markerVersion, Pool: ref.String(), UID: pool.GetUID()}
	value, ok := pool.GetAnnotations()[ippoolv1.MarkerAnnotation]
	if !ok {
		return blank, false
	}
	err := json.Unmarshal([]byte(value), &m)
	readable := err == nil && m.Version == markerVersion
	switch {
	case readable && m.Pool != blank.Pool, !readable && !hasPoolLabel(ref, pool):
		return blank, false
	case !readable, m.UID != "" && m.UID != blank.UID:
		blank.Standby = true
		return blank, true
	}
	m.UID = blank.UID
	return m, false
}

func (m marker) encode() string {
	data, _ := json.Marshal(m) //nolint:errchkjson // Strings and numbers always marshal.
	return string(data)
}

// holding reports whether a move keeps the pool paused.
func (m marker) holding() bool {
	return m.Standby || slices.ContainsFunc(m.Holds, func(h hold) bool { return !h.Ending })
}

// remembers reports whether the marker has state that must outlive the pool's IPPools.
func (m marker) remembers() bool {
	return m.Standby || len(m.Holds) > 0 || len(m.Left) > 0
}

func (m marker) holdOf(namespace string) *hold {
	if i := slices.IndexFunc(m.Holds, func(h hold) bool { return h.Namespace == namespace }); i >= 0 {
		return &m.Holds[i]
	}
	return nil
}

func poolLabel(ref Ref) string {
	return stored.Token(ref.String())
}

func hasPoolLabel(ref Ref, pool metav1.Object) bool {
	return pool.GetLabels()[ippoolv1.PoolLabel] == poolLabel(ref)
}

func claimLabel(ref Ref, claim string) string {
	return stored.ClaimToken(ref.String(), claim)
}
