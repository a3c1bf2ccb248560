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
	It("has the pool held and let through, until its time runs out", func() {
		f := newFixture(false)
		start := f.Now
		f.Clusters[0].PausingSince = start
		f.step()
		f.step()
		f.Now = start.Add(providerLag)
		f.step()
		Expect(f.Pool.ObjectMeta).To(bePaused)
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)

		f.settle()
		Expect(f.Now).To(Equal(start.Add(pausingLifetime)))
		Expect(f.Pool.ObjectMeta).NotTo(bePaused)
		Expect(f.ippool().ObjectMeta).To(blockMove)
	})

	It("keeps the hold if the pause is stored just as block-move is put back", func() {
		f := newFixture(false)
		f.Clusters[0].PausingSince = f.Now
		for _, wait := range []time.Duration{0, 0, providerLag, pausingLifetime} {
			f.Now = f.Now.Add(wait)
			f.step()
		}
		Expect(f.ippool().ObjectMeta).To(blockMove)

		f.pauseForMove(true).step()
		Expect(f.Pool.ObjectMeta).To(bePaused)
		Expect(f.ippool().ObjectMeta).NotTo(blockMove)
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
