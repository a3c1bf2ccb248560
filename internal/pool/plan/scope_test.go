package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/stored"
)

var _ = Describe("Managers with a scope", func() {
	blue, green := stored.Scope{WatchFilter: "blue"}, stored.Scope{WatchFilter: "green"}
	isTheirs := func(f *fixture, scope stored.Scope) bool {
		seen := f.Facts
		seen.Scope = scope
		return seen.IsOurs()
	}

	It("all look after a marked pool until one has taken it on, and that one until another has", func() {
		f := newFixture(false)
		Expect(isTheirs(f, blue) && isTheirs(f, green)).To(BeTrue())

		f.ippool().Labels, f.Scope = map[string]string{clusterv1.WatchLabel: "blue"}, blue
		Expect(isTheirs(f.settle(), green)).To(BeFalse())

		f.ippool().Labels[clusterv1.WatchLabel] = "green"
		Expect(isTheirs(f.settle(), blue)).To(BeTrue())
		f.Scope = green
		Expect(isTheirs(f.settle(), blue)).To(BeFalse())
	})

	It("do not fight over a pool that is in the scope of both", func() {
		f := newFixture(true)
		f.addNamespace("away")
		f.Scope = stored.Scope{Namespace: home}
		f.settle().Scope = stored.Scope{Namespace: "away"}
		Expect(Decide(f.Facts).Pool.IsEmpty()).To(BeTrue())
	})
})
