package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
)

var _ = Describe("In a namespace with many Clusters", func() {
	cluster := func(n int) facts.Cluster { return facts.Cluster{Namespace: home, Name: fmt.Sprint("c", n)} }

	It("a pool at rest heeds only the paused ones and those in its ledger", func() {
		f := newFixture(false)
		for n := range 2 * MaxClusters {
			f.Clusters = append(f.Clusters, cluster(n))
		}
		attention := Decide(f.settle().Facts).Attention
		Expect(attention.Heeds(f.Clusters[0])).To(BeTrue())
		Expect(attention.Heeds(facts.Cluster{Namespace: home, Name: "new", Paused: true})).To(BeTrue())
		Expect(attention.Heeds(facts.Cluster{Namespace: home, Name: "new"})).To(BeFalse())
	})

	It("no Cluster that goes unheeded changes a plan or the reason for a wait", func() {
		unheeded := 0
		for seed := range uint64(600) {
			r, f := rand.New(rand.NewPCG(seed, 0)), newFixture(false)
			for _, n := range r.Perm(50)[:MaxClusters-3+r.IntN(8)] {
				f.Clusters = append(f.Clusters, cluster(n))
			}
			other := cluster(r.IntN(50))
			other.Paused, other.Deleting = r.IntN(8) == 0, r.IntN(4) == 0
			other.PausedByClusterctl = other.Paused
			mishaps := []func(){
				func() { claim := f.request(home); claim.Cluster, claim.NamesCluster = other.Name, true },
				func() { f.pauseForMove(r.IntN(2) == 0) },
				func() { f.arrive().Clusters = f.Clusters[:1] },
				func() { f.Clusters = f.Clusters[:max(len(f.Clusters)-1, 1)] },
				func() { f.step() },
				func() { f.settle() },
			}
			f.settle()
			for range r.IntN(4) {
				mishaps[r.IntN(len(mishaps))]()
			}

			before, waits := Decide(f.Facts), conditions.Waits(facts.NewIndex(f.Facts))
			if i := slices.IndexFunc(f.Clusters, func(c facts.Cluster) bool { return c.Name == other.Name }); i >= 0 {
				other, f.Clusters = f.Clusters[i], slices.Delete(slices.Clone(f.Clusters), i, i+1)
			} else {
				f.Clusters = append(f.Clusters, other)
			}
			if !before.Attention.Heeds(other) {
				unheeded++
				Expect(Decide(f.Facts)).To(Equal(before), "seed %d", seed)
				Expect(conditions.Waits(facts.NewIndex(f.Facts))).To(Equal(waits), "seed %d", seed)
			}
		}
		Expect(unheeded).To(BeNumerically(">", 30))
	})
})
