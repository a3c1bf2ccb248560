package move

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var update = flag.Bool("update", false, "Write the phases and transitions into docs/architecture.md.")

// The order of the rows in the table of phases.
var allPhases = []Phase{Serving, Pausing, Blocked, Departing, Left, MovedAway, Standby, Arriving, Complete, Ending}

func diagram() string {
	const maxArrows = 4
	text := "```mermaid\nstateDiagram-v2\n"
	for _, t := range transitions {
		switch {
		case t.to == "":
		case len(t.from) > maxArrows:
			text += fmt.Sprintf("    note right of %s : From any of %v, if %s\n", t.to, t.from, t.reason)
		default:
			for _, from := range t.from {
				text += fmt.Sprintf("    %s --> %s: %s\n", from, t.to, t.reason)
			}
		}
	}
	return text + "```\n"
}

func tableOfPhases() string {
	text := "| Phase | The pool is paused | Copied claims stay paused | `block-move` is set | Why it is, or is not |\n|---|---|---|---|---|\n"
	for _, phase := range allPhases {
		m := marks[phase]
		text += fmt.Sprintf("| %s | %s | %s | %s | %s |\n", phase, m.Pause, m.Fence, m.BlockMove, m.Why)
	}
	return text
}

func TestTheDocsShowTheTables(t *testing.T) {
	const path = "../../../docs/architecture.md"
	g := NewWithT(t)
	data, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	page := string(data)
	for start, want := range map[string]string{"```mermaid\n": diagram(), "| Phase |": tableOfPhases()} {
		_, rest, found := strings.Cut(page, start)
		g.Expect(found).To(BeTrue(), start)
		block, _, _ := strings.Cut(rest, "\n\n")
		page = strings.Replace(page, start+block+"\n", want, 1)
	}
	if *update {
		g.Expect(os.WriteFile(path, []byte(page), 0o644)).To(Succeed())
		return
	}
	g.Expect(string(data)).To(Equal(page), "Run: go test ./internal/pool/move -update")
}

func TestEveryPhaseHasItsMarks(t *testing.T) {
	g := NewWithT(t)
	g.Expect(slices.Collect(maps.Keys(marks))).To(ConsistOf(allPhases))
	for _, row := range transitions {
		g.Expect(allPhases).To(And(ContainElements(row.from), ContainElement(cmp.Or(row.to, Serving))))
	}
}
