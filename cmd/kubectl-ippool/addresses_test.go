package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestACellThatASpreadsheetWouldConvertIsMarkedAsText(t *testing.T) {
	g := NewWithT(t)
	for _, cell := range []string{"=1+1", " @SUM(A1)", "+1", "-a", "\tb", "007", "1e5", "2024-01-02", "1.10", "true", "mar-1", "1-sep-2", "1-jan", "1march", "sept-2", "dec-1-24"} {
		g.Expect(asText(cell)).To(Equal("'" + cell))
	}
	for _, cell := range []string{"", "e", "prod", "3scale", "Machine/workers-0", "node-1", "mariadb-0", "marketing-1", "octavia1", "2-junipers", "may"} {
		g.Expect(asText(cell)).To(Equal(cell))
	}
}
