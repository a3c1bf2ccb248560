package main

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestProgressIsWrittenOverOnATerminalAndInLinesElsewhere(t *testing.T) {
	for isTerminal, want := range map[bool]string{
		false: "a: copying\nb: copying\na: moved\n",
		true:  "a: copying...\n" + "\x1b[1A\x1b[Ja: copying...\nb: copying...\n" + "\x1b[2A\x1b[Ja: moved\nb: copying...\n",
	} {
		var out strings.Builder
		b := newBoard(&out)
		b.isTerminal = isTerminal
		b.set("a", "copying")
		b.set("a", "copying")
		b.set("b", "copying")
		b.finish("a", "moved")
		NewWithT(t).Expect(out.String()).To(Equal(want))
	}
}
