package plan

import (
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("A Cluster that is pausing", func() {
	// letThrough returns a pool whose block-move has gone for a pause that is not stored.
	letThrough := func() *fixture {
		f := newFixture(false)
		f.Clusters[0].PausingSince = f.Now
		f.step()
		f.step()
		f.Now = f.Now.Add(providerLag)
		f.step()
		Expect(f.Pool.ObjectMeta).To(bePaused)
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
		return f
	}

	It("gets block-move back first, and the pool serves only when a run that missed it has had its time", func() {
		f := letThrough()
		start := f.Clusters[0].PausingSince
		p, _ := f.step()
		Expect(f.Now.Add(p.After)).To(Equal(start.Add(pausingLifetime)))

		f.Now = start.Add(pausingLifetime)
		for range 4 {
			f.step()
		}
		Expect(f.ippool().ObjectMeta).To(blockMove)
		Expect(f.Pool.ObjectMeta).To(bePaused)
		Expect(f.condition(ippoolv1.PausedCondition)).To(because(ippoolv1.MovingOutReason, "no longer than 30s"))
		Expect(HeldByMove(f.Facts)).To(BeTrue())

		f.settle()
		Expect(f.Now).To(Equal(start.Add(pausingHold)))
		Expect(f.Pool.ObjectMeta).NotTo(bePaused)
	})

	It("lets a late pause through at once", func() {
		f := letThrough()
		f.Now = f.Now.Add(pausingLifetime)
		f.step()
		Expect(f.ippool().ObjectMeta).To(blockMove)

		f.pauseForMove(true).step()
		Expect(f.Pool.ObjectMeta).To(bePaused)
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
	})

	It("may be deleted, since it is not paused, and leaves no hold", func() {
		f := letThrough()
		f.Clusters[0].Deleting = true
		f.step()
		f.Clusters = nil
		Expect(f.settle().Pool.ObjectMeta).NotTo(bePaused)
	})

	DescribeTable("leaves no hold if the IPPool is deleted meanwhile", func(after time.Duration) {
		f := letThrough()
		f.Now = f.Now.Add(after)
		f.step()
		f.delete(f.ippool()).settle()
		Expect(f.IPPools).To(BeEmpty())
		Expect(f.Pool.Annotations).To(BeEmpty())
	}, Entry("while block-move is gone", time.Duration(0)), Entry("once it is back", pausingLifetime))

	It("is named as what would undo the way out, also in a namespace without an IPPool", func() {
		f := newFixture(true)
		f.allocate("guest", "10.0.0.3")
		f.Clusters = append(f.Clusters, Cluster{Namespace: "guest", Name: "visitor", PausingSince: f.Now})
		Expect(StillAsked(f.Facts)).To(ContainSubstring("namespace guest"))
	})

	DescribeTable("counts only near the time in its annotation", func(value string, holds bool) {
		f := newFixture(false)
		f.Now = time.Date(2030, 1, 2, 3, 4, 30, 0, time.UTC)
		f.Clusters[0].PausingSince = PausingSince(&metav1.ObjectMeta{Annotations: map[string]string{ippoolv1.PausingAnnotation: value}})
		f.step()
		Expect(isPaused(f.Pool)).To(Equal(holds))
	},
		Entry(nil, "2030-01-02T03:04:29.123456789Z", true),
		Entry(nil, "2030-01-02T04:04:35+01:00", true),
		Entry(nil, "2030-01-02T03:04:20Z", false),
		Entry(nil, "2030-01-02T03:04:40Z", false),
		Entry(nil, "9999-01-01T00:00:00Z", false),
		Entry(nil, "true", false),
		Entry(nil, "", false),
	)

	It("reads back the time that it was marked with", func() {
		r, cluster := rand.New(rand.NewPCG(1, 1)), &metav1.ObjectMeta{}
		for range 100 {
			since := time.Unix(0, r.Int64()).In(time.FixedZone("", 1800*r.IntN(24)))
			MarkPausing(cluster, since).ApplyTo(cluster)
			Expect(PausingSince(cluster)).To(BeIdenticalTo(since.UTC()))
		}
		MarkPausing(cluster, time.Time{}).ApplyTo(cluster)
		Expect(cluster.Annotations).To(BeEmpty())
	})
})
