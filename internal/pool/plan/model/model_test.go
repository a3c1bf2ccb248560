// Package model tests the move protocol with no API server. The real plan and fence run against small models of
// clusterctl, the provider and an operator, in schedules that kill clusterctl and crash the manager at any step.
package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A schedule has this many choices. Shrinking cuts it short as well as blanking choices.
const minLength, maxLength = 30, 200

func TestThePromisesHoldInEverySchedule(t *testing.T) {
	// The live heap is tiny, so by default the collector would run all the time.
	debug.SetGCPercent(2000)
	counts := &tally{excused: map[limit]int{}}
	t.Cleanup(func() { counts.print(t) })
	// Each half runs -rapid.checks schedules. Both get the same draws, and so need a difference of their own.
	for half := range uint64(2) {
		t.Run(fmt.Sprint("half ", half+1), func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) {
				clusterScoped := rapid.Bool().Draw(t, "clusterScoped")
				length := rapid.IntRange(minLength, maxLength).Draw(t, "length")
				s := schedule{
					ClusterScoped: clusterScoped,
					Shared:        clusterScoped && rapid.Bool().Draw(t, "shared"),
					NoCluster:     rapid.IntRange(0, 3).Draw(t, "noCluster") == 3,
					GitOps:        rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "gitOps"),
					Remakes:       rapid.Bool().Draw(t, "remakes"),
					Splits:        rapid.Bool().Draw(t, "splits"),
					Claims:        rapid.IntRange(0, 3).Draw(t, "claims"),
					Seed:          rapid.Uint64().Draw(t, "seed") + half<<32,
					Choices:       rapid.SliceOfN(rapid.Uint64(), length, length).Draw(t, "choices"),
				}
				if _, broken := play(s, "", false); counts.count(broken) != nil {
					trace, _ := play(s, "", true)
					t.Fatalf("%v\n%s", broken, trace)
				}
			})
		})
	}
}

func TestAPromiseBreaksWithoutAnyOneGuard(t *testing.T) {
	for _, without := range []safeguard{poolFence, claimFence, blockMove, ledgerCheck, addressGuard, listingRule, sourcePolicy, targetPolicy, reservations, reservationPolicy, restoreHold} {
		t.Run(string(without), func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 1))
			for n := range 10000 {
				s := schedule{ClusterScoped: r.IntN(2) == 0, Shared: r.IntN(2) == 0, GitOps: r.IntN(3), Remakes: true, Splits: r.IntN(2) == 0, Claims: 2, Seed: r.Uint64()}
				for range maxLength {
					s.Choices = append(s.Choices, r.Uint64())
				}
				if _, broken := play(s, without, false); broken != nil && strings.HasPrefix(broken.Error(), "promise") {
					if _, still := play(s, "", false); still != nil && !errors.As(still, new(excused)) {
						t.Fatalf("schedule %d breaks with the guard as well: %v", n+1, still)
					}
					t.Logf("schedule %d: %v", n+1, broken)
					return
				}
			}
			t.Error("no schedule broke a promise, so the model does not exercise this guard")
		})
	}
}
