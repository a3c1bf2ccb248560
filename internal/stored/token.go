// Package stored reads and writes what the manager keeps on objects. docs/architecture.md describes the formats.
package stored

import (
	"crypto/sha256"
	"encoding/hex"
)

// Token shortens an identity so that it fits in a label value, and so that a mark names no other namespace.
func Token(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(sum[:8])
}

// ClaimToken identifies a claim on a pool, which is given as Kind.group/name. A move keeps it, and a renamed clone has another.
func ClaimToken(pool, claim string) string {
	return Token(pool + "/" + claim)
}
