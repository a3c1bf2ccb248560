package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("A move that is killed at a random write and ended by kubectl ippool recover", Label("soak"), func() {
	// A move of a busySite makes about this many writes.
	const writes = 70

	// Otherwise every run would report a hundred skipped specs.
	if !Label("soak").MatchesLabelFilter(GinkgoLabelFilter()) {
		return
	}
	for n := range 100 {
		It(fmt.Sprint("keeps every IP, ", n+1), func() {
			s, before := busySite(namespaced)
			random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), uint64(n)))
			left := random.IntN(writes)
			By(fmt.Sprint("killing clusterctl after ", left, " writes"))
			m := s.moving().eagerly()
			m.hooks = append(m.hooks, func(req lab.Request) bool {
				if req.Method == http.MethodGet {
					return true
				}
				// The last write unpauses the target, and is as late as a kill can be.
				last := req.Cluster == target && req.Is(http.MethodPatch, "clusters") && !s.has(s.clusterObject())
				left--
				return left >= 0 && !last
			})
			t := m.interrupt()

			if canAbort := s.recoverMove("--abort", "--dry-run").Code == 0; canAbort && random.IntN(2) == 0 {
				s.killedAfter(random.IntN(writes), "recover", "--abort")
				Expect(s.recoverMove("--abort", "--yes")).To(exitWith(0, "is on the source"))
				s, t = t, s
			} else {
				s.killedAfter(random.IntN(writes/2), "recover", "--finish")
				s.finishByRecover()
			}
			t.expectLive(before)
			s.expectEmpty()
		})
	}
})

// These move all that the source has, so they need a run of their own.
var _ = Describe("kubectl ippool move -A that is killed at a random write and run again", Label("soak", "retire"), Ordered, func() {
	// To retire a managementCluster takes about this many writes.
	const writes = 262

	if !Label("soak", "retire").MatchesLabelFilter(GinkgoLabelFilter()) {
		return
	}
	for n := range 50 {
		It(fmt.Sprint("keeps every IP, and leaves nothing paused, ", n+1), func() {
			m := fillManagementCluster()
			left := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), uint64(n))).IntN(writes)
			killed := must(lab.RunUntil(ctx, source, target, left, pluginPath(), "move", "-A", "--yes", "--clusterctl", tools.Clusterctl()))
			By(fmt.Sprintf("killed after %d writes: %t", left, killed))
			m.retire()
			m.expectRetired()
			// Each later run of clusterctl would copy it.
			Eventually(m.first.addresses).Should(BeEmpty())
			Eventually(m.second.addresses).Should(BeEmpty())
			m.first.discard(m.first.poolObject())
		})
	}
})
