// Package ledger is the codec of the ledger annotation. docs/architecture.md describes the format.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/types"
)

// Version is the format that Encode writes.
const Version = 1

const (
	// maxTextRanges is the size up to which a set is written for people to read.
	maxTextRanges = 128
	// maxPacked bounds the packed sets, so that in base64 they leave 32 KiB of the 256 KiB
	// that Kubernetes allows for an object's annotations.
	maxPacked = 168 << 10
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
	// Held is true from the start of a departure.
	Held bool
	// Clusters names some or all of the Clusters in the namespace.
	Clusters []string
	// Others has a token for some or all of the other namespaces that use the pool.
	Others []string
	// Own has the IPs of the namespace's claims, and Rest every other IP of the pool.
	Own, Rest Set
}

// document is format version 1. The checksum covers its encoding, so it must never change.
type document struct {
	Version   int         `json:"version"`
	IPPool    string      `json:"ippool"`
	IPPoolUID types.UID   `json:"ippoolUID"`
	Pool      string      `json:"pool"`
	PoolUID   types.UID   `json:"poolUID"`
	Written   int64       `json:"written"`
	Held      bool        `json:"held,omitempty"`
	Clusters  []string    `json:"clusters,omitempty"`
	Others    []string    `json:"others,omitempty"`
	Own       setDocument `json:"own,omitzero"`
	Rest      setDocument `json:"rest,omitzero"`
	Checksum  string      `json:"checksum"`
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
	own := encodeSet(l.Own, maxPacked)
	doc := document{
		Version: Version, IPPool: l.IPPool, IPPoolUID: l.IPPoolUID, Pool: l.Pool, PoolUID: l.PoolUID,
		Written: l.Written.UnixMilli(), Held: l.Held, Clusters: l.Clusters, Others: l.Others,
		Own: own, Rest: encodeSet(l.Rest, maxPacked-len(own.Packed)),
	}
	doc.Checksum = doc.checksum()
	return string(doc.marshal())
}

// Decode reads the annotation's value. Its errors complete the sentence "The ledger is unreadable: ...".
func Decode(value string) (Ledger, error) {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal([]byte(value), &header); err != nil {
		return Ledger{}, errors.New("it is cut short or is no ledger")
	}
	if header.Version > Version {
		return Ledger{}, fmt.Errorf("it has format version %d and this release reads up to %d, so upgrade the IPPool manager", header.Version, Version)
	}
	var doc document
	if err := json.Unmarshal([]byte(value), &doc); err != nil || doc.Version != Version || doc.Checksum != doc.checksum() {
		return Ledger{}, errors.New("it was edited and does not match its checksum")
	}
	own, err := doc.Own.decode()
	if err != nil {
		return Ledger{}, err
	}
	rest, err := doc.Rest.decode()
	if err != nil {
		return Ledger{}, err
	}
	return Ledger{
		IPPool: doc.IPPool, IPPoolUID: doc.IPPoolUID, Pool: doc.Pool, PoolUID: doc.PoolUID,
		Written: time.UnixMilli(doc.Written).UTC(), Held: doc.Held, Clusters: doc.Clusters, Others: doc.Others,
		Own: own, Rest: rest,
	}, nil
}

func (d document) marshal() []byte {
	data, _ := json.Marshal(d) //nolint:errchkjson // Strings and numbers always marshal.
	return data
}

// checksum catches accidents. It is no signature.
func (d document) checksum() string {
	d.Checksum = ""
	sum := sha256.Sum256(d.marshal())
	return hex.EncodeToString(sum[:6])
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
	var b netipx.IPSetBuilder
	for text := range strings.SplitSeq(d.Ranges, ",") {
		if ip, err := netip.ParseAddr(text); err == nil {
			b.Add(ip)
		} else if r, err := netipx.ParseIPRange(text); err == nil {
			b.AddRange(r)
		} else {
			return Set{}, fmt.Errorf("%.100q is neither an IP nor a range", text)
		}
	}
	return build(&b), nil
}
