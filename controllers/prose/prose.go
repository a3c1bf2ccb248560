// Package prose helps to write the messages of conditions and events.
package prose

import (
	"fmt"
	"strings"
)

const (
	// maxListed bounds the names in one sentence.
	maxListed = 8
	// maxNote is the API server's limit on an event's text, in bytes.
	maxNote = 1024
)

// List joins names with commas. It counts those past the first few.
func List(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

// Note returns text, cut to fit in an event.
func Note(text string) string {
	return Clip(text, maxNote)
}

// Clip returns text, cut to at most limit bytes.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-3], "") + "..."
}
