package plan

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
)

var _ = Describe("The wait for the provider", func() {
	It("drops block-move only a second after the pause was read back, with the ledger held in the same write", func() {
		f := newFixture(false).pauseForMove(true)
		f.step()
		Expect(f.condition(ippoolv1.PausedCondition)).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Reason", ippoolv1.PausingReason)))
		f.Now = f.Now.Add(time.Minute)
		p, _ := f.step()
		Expect(f.ippool().ObjectMeta).To(blockMove)
		Expect(f.ledger().Held).To(BeFalse())

		f.Now = f.Now.Add(p.After)
		f.step()
		Expect(p.After).To(Equal(move.ProviderLag))
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
		Expect(f.ledger().Held).To(BeTrue())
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
		f.step()
		f.step()
		f.Now = f.Now.Add(move.ProviderLag)
		f.step()
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
	})
})
