package plan

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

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

var _ = Describe("A claim that clusterctl had annotated before it was killed", func() {
	rolledBack := func(deletedAfter time.Duration) *fixture {
		f := newFixture(true).pauseForMove(true).settle()
		claim := &f.Claims[0]
		claim.Annotations[clusterctlv1.DeleteForMoveAnnotation] = ""
		claim.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(f.Now)), FieldsV1: metav1.NewFieldsV1(`{"f:` + clusterctlv1.DeleteForMoveAnnotation + `":{}}`)}}
		f.Now = f.Now.Add(deletedAfter)
		return f.delete(claim)
	}

	It("is released if it is deleted long afterwards, although the manager has not run in between", func() {
		f := rolledBack(time.Hour)
		Expect(f.settle().ledger().Own.Ranges()).To(ConsistOf("10.0.0.1-10.0.0.2"), "a clusterctl that was suspended may go on")
		Expect(f.pauseForMove(false).settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.NotPausedReason))
	})

	It("keeps the pool held if it was deleted at once, since its IP is then on the target", func() {
		Expect(rolledBack(time.Second).pauseForMove(false).settle().condition(ippoolv1.PausedCondition)).To(because(ippoolv1.MoveInterruptedReason, "missing: 10.0.0.1"))
	})
})
