package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("The label of an aborted move", func() {
	label := func(f *fixture) string { return f.settle().ippool().Labels[ippoolv1.MoveAbortedLabel] }
	first := func() *fixture {
		f := newFixture(false)
		f.IPPools[0].First = true
		return f
	}

	It("comes back with block-move when the Cluster is unpaused by hand, and goes with it in the next move", func() {
		f := first().pauseForMove(true)
		Expect(label(f)).To(BeEmpty())

		f.pauseForMove(false).step()
		Expect(f.ippool().ObjectMeta).To(And(blockMove, HaveField("Labels", HaveKey(ippoolv1.MoveAbortedLabel))))
		Expect(f.Pool.ObjectMeta).To(bePaused)
		Expect(label(f)).To(Equal(ippoolv1.MoveAborted))

		f.pauseForMove(true).step()
		Expect(f.ippool().Labels).To(HaveKey(ippoolv1.MoveAbortedLabel))
		Expect(label(f)).To(BeEmpty())
	})

	It("is on the namespace's first IPPool alone", func() {
		Expect(label(newFixture(false).pauseForMove(true).settle().pauseForMove(false))).To(BeEmpty())
	})

	It("follows the IPPool's own pause only if the namespace has no Cluster", func() {
		for clusters, want := range []string{ippoolv1.MoveAborted, ""} {
			f := first()
			f.Clusters, f.ippool().Spec.Paused = f.Clusters[:clusters], new(true)
			f.settle().ippool().Spec.Paused = nil
			Expect(label(f)).To(Equal(want))
		}
	})

	It("stays as recover has set it for as long as that run's pause does", func() {
		f := newFixture(false).pauseForMove(true)
		f.ippool().Labels = map[string]string{ippoolv1.MoveAbortedLabel: ippoolv1.MoveAborting}
		Expect(label(f)).To(Equal(ippoolv1.MoveAborting))
		Expect(label(f.pauseForMove(false))).To(Equal(ippoolv1.MoveAborted))
	})
})
