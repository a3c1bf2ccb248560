package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-api-ippool/ippool/internal/preflight"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

var _ = Describe("Releasing a pool by hand", func() {
	It("is safe while it is merely paused, and not while it arrives, even ahead of its pool", func() {
		f := newFixture(false)
		f.ippool().Spec.Paused = new(true)
		Expect(preflight.HeldByMove(f.settle().Facts)).To(BeFalse())

		f.arrive().Pool = nil
		Expect(preflight.HeldByMove(f.Facts)).To(BeTrue())
		Expect(stored.IsArriving(f.ippool().IPPool)).To(BeTrue())
	})

	It("would be undone by another namespace's pause, or by a move", func() {
		f := newFixture(true)
		f.addNamespace("away")
		Expect(preflight.StillAsked(f.settle().Facts)).To(BeEmpty())
		f.IPPools[1].Spec.Paused = new(true)
		Expect(preflight.StillAsked(f.Facts)).To(ContainSubstring("IPPool away/ippool-away"))
		f.IPPools[1].Spec.Paused = nil
		Expect(preflight.StillAsked(f.pauseForMove(true).Facts)).To(ContainSubstring("Cluster home/cluster-home"))
	})
})
