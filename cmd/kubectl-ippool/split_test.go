package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestACountIsDecimal(t *testing.T) {
	g := NewWithT(t)
	g.Expect(parseCount(" 040 ")).To(BeEquivalentTo(40))
	g.Expect(parseCount("0x40")).Error().To(MatchError(ContainSubstring("whole number")))
}
