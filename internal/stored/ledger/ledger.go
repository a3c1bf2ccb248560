// Package ledger is the codec of the ledger annotation. docs/architecture.md describes the format.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Version is the newest format. Encode writes version 1 unless the ledger has Reserved, which a reader of that would overlook.
const Version = 2

const (
	// maxTextRanges is the size up to which a set is written for people to read.
	maxTextRanges = 128
	// maxPacked bounds the packed sets, so that in base64 they leave 32 KiB of the 256 KiB
	// that Kubernetes allows for an object's annotations.
	maxPacked = 168 << 10
	// maxReserved is the part of that which Reserved may take.
	maxReserved = 64 << 10
)

// Ledger says what a pool consisted of, as seen from one namespace.
type Ledger struct {
	// IPPool and IPPoolUID identify the IPPool that the ledger was written on.
	IPPool    string
	IPPoolUID types.UID
	// Pool and PoolUID identify the concrete pool.
	Pool    string
	PoolUID types.UID
	// Written orders the ledgers of one cluster-scoped pool.
	Written time.Time
	// Held is true from the moment that clusterctl is let through.
	Held bool
	// Standby is true if the pool was not the one that allocates. Such a ledger speaks for its namespace only.
	Standby bool
	// Clusters names some or all of the Clusters in the namespace.
	Clusters []string
	// Others has a token for some or all of the other namespaces that use the pool.
	Others []string
	// Own has the IPs of the namespace's claims, and Rest every other IP of the pool.
	Own, Rest Set
	// Reserved has the IPs of the pool that were reserved, or taken by something that does not move with the namespace.
	Reserved iprange.Set
	// Range has all that a cluster-scoped pool may hand out, reserved or not. A copy of one may have another spec.
	Range iprange.Set
	// Gives identifies the reservation with which a cluster-scoped pool gives up its share as its last namespace leaves.
	// Returns identifies such a reservation of the target, whose share has lain idle since.
	Gives, Returns types.UID
	// Restore is the name of the Velero restore that had created the IPPool. Accepted is true once an operator has resumed a restored one.
	Restore  string
	Accepted bool
}

// document is the format, less its last member, the checksum.
type document struct {
	Version   int         `json:"version"`
	IPPool    string      `json:"ippool"`
	IPPoolUID types.UID   `json:"ippoolUID"`
	Pool      string      `json:"pool"`
	PoolUID   types.UID   `json:"poolUID"`
	Written   int64       `json:"written"`
	Held      bool        `json:"held,omitempty"`
	Standby   bool        `json:"standby,omitempty"`
	Clusters  []string    `json:"clusters,omitempty"`
	Others    []string    `json:"others,omitempty"`
	Own       setDocument `json:"own,omitzero"`
	Rest      setDocument `json:"rest,omitzero"`
	Reserved  setDocument `json:"reserved,omitzero"`
	Range     setDocument `json:"range,omitzero"`
	Gives     types.UID   `json:"gives,omitempty"`
	Returns   types.UID   `json:"returns,omitempty"`
	Restore   string      `json:"restore,omitempty"`
	Accepted  bool        `json:"accepted,omitempty"`
}

// setDocument has one of three forms: Ranges, Packed, or Count and Digest.
type setDocument struct {
	Ranges string `json:"ranges,omitempty"`
	Packed []byte `json:"packed,omitempty"`
	Count  int64  `json:"count,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// Encode returns the annotation's value.
func (l Ledger) Encode() string {
	reserved, span := encodeSet(Set{ranges: Fit(l.Reserved)}, maxReserved), encodeSet(Set{ranges: l.Range}, maxReserved)
	room := maxPacked - len(reserved.Packed) - len(span.Packed)
	own := encodeSet(l.Own, room)
	doc := document{
		Version: 1, IPPool: l.IPPool, IPPoolUID: l.IPPoolUID, Pool: l.Pool, PoolUID: l.PoolUID,
		Written: l.Written.UnixMilli(), Held: l.Held, Standby: l.Standby, Clusters: l.Clusters, Others: l.Others,
		Own: own, Rest: encodeSet(l.Rest, room-len(own.Packed)), Reserved: reserved, Range: span, Gives: l.Gives, Returns: l.Returns,
		Restore: l.Restore, Accepted: l.Accepted,
	}
	if len(l.Reserved) > 0 {
		doc.Version = Version
	}
	data, _ := json.Marshal(doc) //nolint:errchkjson // Strings and numbers always marshal.
	return seal(string(data[:len(data)-1]))
}

// Fit returns a set with enough of its gaps filled to be stored as Reserved. A summary of that could keep no IP taken.
func Fit(set iprange.Set) iprange.Set {
	for len(set) > maxTextRanges && len(pack(set)) > maxReserved {
		set = set.Coarsen(len(set) * 3 / 4)
	}
	return set
}

const checksumKey = `,"checksum":"`

// seal closes a JSON object with a checksum of the text so far. That catches accidents; it is no signature.
func seal(open string) string {
	sum := sha256.Sum256([]byte(open))
	return open + checksumKey + hex.EncodeToString(sum[:6]) + `"}`
}

// Decode reads the annotation's value. Its errors complete the sentence "The ledger is unreadable: ...".
func Decode(value string) (Ledger, error) {
	value = strings.TrimSpace(value)
	var doc document
	// A newer format may give a field another type, and the version is read all the same.
	err := json.Unmarshal([]byte(value), &doc)
	open, _, _ := strings.Cut(value, checksumKey)
	switch {
	case doc.Version > Version:
		return Ledger{}, fmt.Errorf("it has format version %d and this release reads up to %d, so upgrade the IPPool manager", doc.Version, Version)
	case err != nil || doc.Version < 1:
		return Ledger{}, errors.New("it is cut short or is no ledger")
	case seal(open) != value:
		return Ledger{}, errors.New("it was edited and does not match its checksum")
	}
	var sets [4]Set
	for i, set := range []setDocument{doc.Own, doc.Rest, doc.Reserved, doc.Range} {
		if sets[i], err = set.decode(); err != nil {
			return Ledger{}, err
		}
	}
	return Ledger{
		IPPool: doc.IPPool, IPPoolUID: doc.IPPoolUID, Pool: doc.Pool, PoolUID: doc.PoolUID,
		Written: time.UnixMilli(doc.Written).UTC(), Held: doc.Held, Standby: doc.Standby, Clusters: doc.Clusters, Others: doc.Others,
		Own: sets[0], Rest: sets[1], Reserved: sets[2].ranges, Range: sets[3].ranges, Gives: doc.Gives, Returns: doc.Returns,
		Restore: doc.Restore, Accepted: doc.Accepted,
	}, nil
}

// SameAs reports whether two ledgers differ in nothing but the time of writing.
func (l Ledger) SameAs(other Ledger) bool {
	return l.IPPool == other.IPPool && l.IPPoolUID == other.IPPoolUID && l.Pool == other.Pool && l.PoolUID == other.PoolUID &&
		l.Held == other.Held && l.Standby == other.Standby &&
		slices.Equal(l.Clusters, other.Clusters) && slices.Equal(l.Others, other.Others) &&
		l.Own.Equal(other.Own) && l.Rest.Equal(other.Rest) &&
		slices.Equal(l.Reserved, other.Reserved) && slices.Equal(l.Range, other.Range) && l.Gives == other.Gives && l.Returns == other.Returns &&
		l.Restore == other.Restore && l.Accepted == other.Accepted
}

func encodeSet(s Set, budget int) setDocument {
	if !s.IsSummary() {
		if len(s.ranges) <= maxTextRanges {
			return setDocument{Ranges: strings.Join(s.Ranges(), ",")}
		}
		if packed := pack(s.ranges); len(packed) <= budget {
			return setDocument{Packed: packed}
		}
	}
	sum := s.summarise()
	return setDocument{Count: sum.count, Digest: sum.digest}
}

func (d setDocument) decode() (Set, error) {
	switch {
	case d.Digest != "":
		if d.Count <= 0 {
			return Set{}, errors.New("it has a digest without a count")
		}
		return Set{summary: summary{count: d.Count, digest: d.Digest}}, nil
	case d.Ranges == "":
		return unpack(d.Packed)
	}
	ranges, err := iprange.ParseList(d.Ranges)
	return Set{ranges: ranges}, err
}
