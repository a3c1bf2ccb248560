package plan

import (
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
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

var _ = Describe("A pool that was labelled at a scale-down", func() {
	var f *fixture
	label := func(at time.Time) {
		f.Pool.Labels[ippoolv1.ScaledDownLabel] = strconv.FormatInt(at.UnixMilli(), 10)
	}
	expectServing := func() {
		GinkgoHelper()
		Expect(stored.IsPaused(f.Pool)).To(BeFalse())
		Expect(f.Pool.Labels).NotTo(HaveKey(ippoolv1.ScaledDownLabel))
	}
	BeforeEach(func() {
		f = newFixture(false)
		f.Started = f.Now.Add(-time.Hour)
		label(f.Now)
	})

	It("is paused, and says why, until a later manager is reached by the API server", func() {
		f.step()
		f.step()
		Expect(f.condition(ippoolv1.PausedCondition)).To(And(HaveField("Status", metav1.ConditionTrue), HaveField("Reason", ippoolv1.ScaledDownReason)))

		f.Now = f.Now.Add(10 * time.Second)
		f.Started, f.GuardIsAway = f.Now, true
		Expect(f.settle().condition(ippoolv1.PausedCondition)).To(HaveField("Reason", ippoolv1.ScaledDownReason))
		Expect(f.Pool.Labels).To(HaveKey(ippoolv1.ScaledDownLabel))

		f.GuardIsAway = false
		f.step()
		expectServing()
	})

	It("is resumed after two minutes by a manager that goes on running", func() {
		p, _ := f.step()
		Expect(p.After).To(Equal(facts.ScaleDownPause))
		f.Now = f.Now.Add(p.After)
		f.step()
		expectServing()
	})

	It("is paused and resumed without an IPPool too, by a manager with any scope", func() {
		f.IPPools, f.Scope = nil, stored.Scope{Namespace: "other"}
		f.Pool.Labels, f.Pool.Annotations = map[string]string{}, nil
		Expect(f.IsOurs()).To(BeFalse())
		label(f.Now)
		Expect(f.IsOurs()).To(BeTrue())
		f.step()
		Expect(stored.IsPaused(f.Pool)).To(BeTrue())
		f.settle()
		expectServing()
	})

	It("stays paused for a move that has begun meanwhile", func() {
		f.step()
		Expect(f.pauseForMove(true).settle().condition(ippoolv1.PausedCondition)).To(HaveField("Reason", ippoolv1.MovingOutReason))
		Expect(f.Pool.Labels).NotTo(HaveKey(ippoolv1.ScaledDownLabel))
	})

	It("is not paused by a time that is far ahead", func() {
		label(f.Now.Add(time.Hour))
		f.step()
		expectServing()
	})
})
