// Package message helps to write the messages of conditions and events, and to read lists of names.
package message

import (
	"fmt"
	"strings"
	"unicode"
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

// Names reads a list as people write it. It splits at commas and white space, and drops capitals and repeats.
func Names(list string) []string {
	var names []string
	seen := map[string]bool{}
	for name := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	return names
}
