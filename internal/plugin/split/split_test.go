package split

import (
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

var span = objects.IPs("10.0.0.1-10.0.0.40")

func draw(t *rapid.T, label string, from iprange.Set, most int) iprange.Set {
	return iprange.Single(rapid.SliceOfN(rapid.Map(rapid.IntRange(1, 40), objects.IP), 0, most).Draw(t, label)...).Intersect(from)
}

func (s *Side) write(changes []stored.ReservationChange) {
	s.Reservations = s.Reservations.With(changes...)
	s.Applying = s.Reservations
}

func (s *Side) reserve(reason ippoolv1.ReservationReason, ips iprange.Set) {
	e := s.Reservations.Edit()
	e.Add(stored.NewReservation(reason, "", "earlier", ""), ips)
	s.write(e.Changes())
}

func (s Side) handsOut() iprange.Set {
	return span.Without(s.Applying.IPs()).Without(s.Taken)
}

// The source has sent some IPs to the target and some to a third place. It is split several times, from either side.
func TestNoWriteLeavesAnIPToTwoPlaces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, r := NewWithT(t), Range{Span: span, Parts: []iprange.Set{span}, Source: sideOf("", "target"), Target: sideOf("", "source")}
		r.Source.Serves, r.Source.Claimed = true, draw(t, "source", span, 8).Union(objects.IPs("10.0.0.1"))
		r.Target.Claimed = draw(t, "target", span.Without(r.Source.Claimed), 8)
		third := draw(t, "third", span.Without(r.Source.Claimed).Without(r.Target.Claimed), 5)
		r.Source.Taken, r.Target.Taken = r.Source.Claimed, r.Target.Claimed
		r.Source.reserve(ippoolv1.Moved, r.Target.Claimed)
		r.Source.reserve(rapid.SampledFrom([]ippoolv1.ReservationReason{"", ippoolv1.Moved, ippoolv1.Inherited}).Draw(t, "reason"), third)
		free := r.Source.handsOut()
		check := func() {
			for _, s := range []Side{r.Source, r.Target} {
				if s.Serves {
					g.Expect(free.Covers(s.handsOut())).To(BeTrue(), "%s is in use", s.handsOut().Without(free))
				}
			}
			if r.Source.Serves && r.Target.Serves {
				g.Expect(r.Source.handsOut().Intersect(r.Target.handsOut())).To(BeEmpty())
			}
		}
		for range 3 {
			count := rapid.Int64Range(0, free.Count()).Draw(t, "count")
			for stage := 0; ; stage++ {
				plan, err := Decide(r, count)
				g.Expect(plan.Fewest, err).To(Equal(count))
				g.Expect(stage).To(BeNumerically("<=", 4))
				if plan.Next == nil {
					break
				}
				r.Source.write(plan.Next.Source)
				check()
				r.Target.write(plan.Next.Target)
				check()
			}
			r.Target.Serves = true
			check()
			g.Expect(r.Target.handsOut().Count()).To(Equal(count))
			g.Expect(r.Target.handsOut().Union(r.Source.handsOut())).To(Equal(iprange.Of(free...)))
			if rapid.Bool().Draw(t, "swap") {
				r.Source, r.Target = r.Target, r.Source
			}
		}
	})
}

func TestAPinOnTheTargetTakesNoIPFromAClaimOnTheSource(t *testing.T) {
	r := Range{Span: span, Parts: []iprange.Set{span}, Source: sideOf("", "target"), Target: sideOf("", "source")}
	r.Source.Serves, r.Source.Taken, r.Target.Taken = true, objects.IPs("10.0.0.2"), objects.IPs("10.0.0.2")
	plan, err := Decide(r, 1)
	NewWithT(t).Expect(plan.Next.Target[0].After.IPs.Contains(objects.IP(2)), err).To(BeTrue())
}

func TestAPoolOfPrefixesIsSplitInWholeOnes(t *testing.T) {
	all := objects.IPs("fd00::/60")
	r := Range{Span: all, Parts: []iprange.Set{all}, Bits: 64, Source: sideOf("", "target"), Target: sideOf("", "source")}
	r.Source.Serves, r.Source.Taken = true, objects.IPs("fd00:0:0:f::1")
	plan, err := Decide(r, 2)
	NewWithT(t).Expect(plan.Given.CIDRs(), err).To(ConsistOf("fd00:0:0:d::/64", "fd00:0:0:e::/64"))
}

func TestAnIPThatIsLiveOnBothSidesIsRefused(t *testing.T) {
	r := Range{Span: span, Source: Side{Serves: true, Claimed: objects.IPs("10.0.0.2")}, Target: Side{Claimed: objects.IPs("10.0.0.2")}}
	_, err := Decide(r, 0)
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("in use on both sides: 10.0.0.2")))
}

func TestTwoEmptyPoolsFreeNothingThatHasMovedToAThird(t *testing.T) {
	r := Range{Span: span, Parts: []iprange.Set{span}, Source: sideOf("", "target"), Target: sideOf("", "source")}
	r.Source.Serves, r.Target.Serves = true, true
	r.Source.reserve(ippoolv1.Moved, span)
	NewWithT(t).Expect(Decide(r, 5)).To(HaveField("Given", BeEmpty()))
	r.Target.Granted = span
	NewWithT(t).Expect(Decide(r, 5)).To(HaveField("Given", HaveLen(1)))
}
