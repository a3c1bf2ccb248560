package plan

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("The wait for the provider", func() {
	DescribeTable("drops block-move only a second after the pause was read back, with the ledger held in the same write", func(recall *Recall) {
		f := newFixture(false).pauseForMove(true)
		f.Recall = recall
		f.step()
		Expect(f.condition(ippoolv1.PausedCondition)).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Reason", ippoolv1.PausingReason)))
		f.Now = f.Now.Add(time.Minute)
		p, _ := f.step()
		Expect(f.ippool().ObjectMeta).To(blockMove)
		Expect(f.ledger().Held).To(BeFalse())

		f.Now = f.Now.Add(p.After)
		f.step()
		Expect(p.After).To(Equal(providerLag))
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
		Expect(f.ledger().Held).To(BeTrue())
	}, Entry("by a manager's recall", &Recall{}), Entry("by the marker", nil))

	It("costs a manager no second write to the pool, and starts again after its crash", func() {
		f := newFixture(false).pauseForMove(true)
		f.step()
		p, _ := f.step()
		Expect(p.Pool.IsEmpty()).To(BeTrue())

		f.Now, f.Recall = f.Now.Add(time.Minute), &Recall{}
		p, _ = f.step()
		Expect(f.ippool().ObjectMeta).To(blockMove)
		Expect(p.After).To(Equal(providerLag))
	})

	It("starts with the hold, however long somebody else has paused the pool", func() {
		f := newFixture(false)
		f.Pool.Annotations[clusterv1.PausedAnnotation] = ""
		f.settle().pauseForMove(true).Now = f.Now.Add(time.Minute)
		for range 3 {
			f.step()
			Expect(f.ippool().ObjectMeta).To(blockMove)
		}
		Expect(f.settle().ippool().ObjectMeta).NotTo(blockMove)
	})

	It("goes by a marker that has the time", func() {
		f := newFixture(false).pauseForMove(true)
		f.Recall = nil
		f.step()
		f.step()
		f.Now, f.Recall = f.Now.Add(providerLag), &Recall{}
		f.step()
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
	})
})
