package stamp

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func TestTheAppliedAnnotationOfVersion1Opens(t *testing.T) {
	const golden = `{"version":1,"spec":{"gateway":"10.0.0.1","prefix":16},"count":8,"labels":{"empty":""}}`
	want := Desired{Spec: Spec{"gateway": "10.0.0.1", "prefix": int64(16)}, Count: 8, Labels: map[string]string{"empty": ""}}
	g := NewWithT(t)
	g.Expect(DecodeApplied(golden)).To(Equal(want))
	g.Expect(want.Encode()).To(Equal(golden))
	g.Expect(DecodeApplied(golden[:30])).To(BeZero())
}

func TestNoEditTakesFromALivePoolUnlessItIsAllowed(t *testing.T) {
	template, _ := parse("{}", "")
	desired := rapid.Custom(func(t *rapid.T) Desired {
		d := Desired{
			Spec:   Spec(rapid.MapOf(rapid.SampledFrom([]string{"gateway", "site"}), rapid.SampledFrom([]any{"", "a", "b"})).Draw(t, "spec")),
			Labels: rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]string{"", "x"})).Draw(t, "labels"),
		}
		d.Spec = d.Spec.WithAddresses(set(rapid.SampledFrom([]string{"10.0.0.1", "10.0.0.1-10.0.0.4", "10.0.0.3-10.0.0.9"}).Draw(t, "addresses")))
		return d
	})
	rapid.Check(t, func(t *rapid.T) {
		g, was, want := NewWithT(t), desired.Draw(t, "was"), desired.Draw(t, "want")
		policy := rapid.SampledFrom([]Policy{AddOnly, AnyEdit, NoEdit}).Draw(t, "policy")
		live := Live{Spec: was.Spec.clone(), Labels: was.Labels, Applied: was}
		live.Spec["byHand"] = true

		u := template.Compare(live, want, policy)

		g.Expect(u.Spec).To(HaveKey("byHand"))
		g.Expect(template.Compare(u.Live, want, policy)).To(Equal(u), "a second look changes nothing")
		for key := range want.Labels {
			g.Expect(u.Labels).To(HaveKey(key))
		}
		if len(u.Pending) == 0 {
			g.Expect(u.Labels).To(Equal(cloneLabels(want.Labels)))
			g.Expect(template.Layout(u.Spec).Addresses).To(Equal(template.Layout(want.Spec).Addresses))
			g.Expect(same(u.Spec["site"], want.Spec["site"])).To(BeTrue())
		}
		switch policy {
		case AnyEdit:
			g.Expect(u.Pending).To(BeEmpty())
		case NoEdit:
			g.Expect(u.Spec).To(Equal(live.Spec))
		default:
			g.Expect(template.Layout(live.Spec).Addresses.Without(template.Layout(u.Spec).Addresses)).To(BeEmpty())
			g.Expect(same(u.Spec["site"], live.Spec["site"])).To(BeTrue())
			for key, value := range live.Labels {
				g.Expect(u.Labels).To(HaveKeyWithValue(key, value))
			}
		}
	})
}

func TestAnExclusionReachesALivePoolUnlessItsIPIsInUse(t *testing.T) {
	template, _ := parse("{}", "")
	ips := rapid.Custom(func(t *rapid.T) iprange.Set {
		return set(strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"10.0.0.1", "10.0.0.2", "10.0.0.2-10.0.0.4", "10.0.0.6"})).Draw(t, "ips"), ","))
	})
	rapid.Check(t, func(t *rapid.T) {
		g, was, byHand, want := NewWithT(t), ips.Draw(t, "was"), ips.Draw(t, "byHand"), ips.Draw(t, "want")
		policy, before := rapid.SampledFrom([]Policy{AddOnly, AnyEdit}).Draw(t, "policy"), was.Union(byHand)
		spec := func(excluded iprange.Set) Spec { return Spec{}.withRanges(excludedField, excluded) }
		live := Live{Spec: spec(before), Applied: Desired{Spec: spec(was)}, InUse: ips.Draw(t, "inUse").Without(before)}

		u := template.Compare(live, Desired{Spec: spec(want)}, policy)

		expected := before.Union(want.Without(live.InUse))
		if policy == AnyEdit {
			expected = expected.Without(was.Without(want))
		}
		g.Expect(template.Layout(u.Spec).Excluded.String()).To(Equal(expected.String()))
		g.Expect(u.StillInUse.String()).To(Equal(want.Intersect(live.InUse).String()))

		reverted := template.Compare(u.Live, Desired{Spec: spec(was)}, AnyEdit)
		g.Expect(template.Layout(reverted.Spec).Excluded.Without(before)).To(BeEmpty(), "an edit that is taken back leaves nothing")

		u.InUse = nil
		released := template.Compare(u.Live, Desired{Spec: spec(want)}, policy)
		g.Expect(want.Without(template.Layout(released.Spec).Excluded)).To(BeEmpty())
	})
}
