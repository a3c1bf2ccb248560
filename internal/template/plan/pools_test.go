package plan

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

func (f *fixture) withTemplate(poolSpec, carve string) *fixture {
	t, errs := stamp.Parse(decode[ippoolv1.IPPoolTemplate](`{metadata: {name: nodes}, spec: {carve: {from: [10.0.0.0/24], ` + carve + `},
provider: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool, spec: {prefix: 24, ` + poolSpec + `}}}}`))
	utilruntime.Must(errs.ToAggregate())
	f.Pools[0].Template = t
	return f
}

func unstamped() *fixture {
	f := newFixture("…/templates: nodes")
	f.Pools = []Pool{{Name: "nodes", Kind: inCluster}}
	return f.withTemplate("", "addressCount: 4")
}

func stamped() *fixture {
	f := unstamped()
	f.settle()
	return f
}

func (f *fixture) upToDate() metav1.Condition {
	return Decide(f.Facts).Steps[0].UpToDate
}

func TestAClusterGetsItsPoolAndThenItsIPPool(t *testing.T) {
	g, f := NewWithT(t), unstamped()
	g.Expect(f.reason()).To(Equal(ippoolv1.IPPoolNotReadyReason))
	g.Expect(f.settle()).To(HaveExactElements("creating InClusterIPPool", "creating IPPool"))
	g.Expect(stored.SliceOf(f.Pools[0].IPPool).String()).To(Equal("10.0.0.1-10.0.0.4"))
	g.Expect(f.Cluster.Annotations).To(HaveKeyWithValue(ippoolv1.StampedAnnotation, "prod-nodes"))
	g.Expect(f.reason()).To(Equal(ippoolv1.ReadyReason))
}

func TestNothingIsStampedThatCouldBeInTheWay(t *testing.T) {
	pause := func(obj metav1.Object) { obj.SetAnnotations(map[string]string{clusterv1.PausedAnnotation: ""}) }
	for rule, c := range map[string]struct {
		change func(*fixture, *Pool)
		reason string
	}{
		"a pool that was stamped may be in a move": {func(_ *fixture, p *Pool) { p.Concrete, p.IPPool = nil, nil }, ippoolv1.PoolMissingReason},
		"so may the IPPool of a paused pool":       {func(_ *fixture, p *Pool) { p.IPPool = nil; pause(p.Concrete) }, ippoolv1.PoolMissingReason},
		"a paused Cluster gets nothing":            {func(f *fixture, p *Pool) { p.Concrete, p.IPPool = nil, nil; pause(f.Cluster) }, ippoolv1.PausedByClusterReason},
		"the name may be another Cluster's":        {func(_ *fixture, p *Pool) { p.IPPool.Labels[clusterv1.ClusterNameLabel] = "other" }, ippoolv1.NameConflictReason},
		"or that of a deleted namesake":            {func(f *fixture, p *Pool) { p.IPPool, f.Cluster.UID = nil, "new" }, ippoolv1.NameConflictReason},
	} {
		g, f := NewWithT(t), stamped()
		c.change(f, &f.Pools[0])
		g.Expect(f.settle()).To(BeEmpty(), rule)
		g.Expect(f.reason()).To(Equal(c.reason), rule)
	}
}

func TestANamesakesPoolIsTakenOverOnlyAsTheNewClusterAsksForIt(t *testing.T) {
	for poolSpec, want := range map[string][]string{"": {"taking over InClusterIPPool", "creating IPPool"}, "gateway: 10.0.0.254": nil} {
		f := stamped().withTemplate(poolSpec, "addressCount: 4")
		f.Cluster.UID, f.Cluster.Annotations, f.Pools[0].IPPool = "new", nil, nil
		f.Pools[0].Claims = []ipamv1.IPAddressClaim{{Spec: ipamv1.IPAddressClaimSpec{ClusterName: "prod"}}}
		NewWithT(t).Expect(f.settle()).To(Equal(want), poolSpec)
	}
}

func TestALivePoolServesWhateverBecomesOfItsTemplate(t *testing.T) {
	g, f := NewWithT(t), stamped().withTemplate("gateway: 10.0.0.254", "addressCount: 4")
	g.Expect(f.settle()).To(BeEmpty())
	g.Expect(f.upToDate().Reason).To(Equal(ippoolv1.UpdatePendingReason))

	p := Decide(f.Facts)
	p.Steps[0].Fail(errors.New("refused"))
	g.Expect(p.Steps[0].UpToDate.Reason).To(Equal(ippoolv1.RequestFailedReason))
	g.Expect(p.Condition().Reason).To(Equal(ippoolv1.ReadyReason))

	f.Pools[0].Unusable = message.Problemf(ippoolv1.TemplateNotFoundReason, "It is gone.")
	g.Expect(f.upToDate().Status).To(Equal(metav1.ConditionUnknown))
	g.Expect(f.reason()).To(Equal(ippoolv1.ReadyReason))
}

func TestASliceGrowsAheadOfItsClaimsUpToItsMaximum(t *testing.T) {
	g, f := NewWithT(t), stamped().withTemplate("", "addressCount: 4, keepFree: 4, maxAddressCount: 5")
	f.Pools[0].Claims = []ipamv1.IPAddressClaim{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	f.Pools[0].IPPool.Spec.Paused = new(true)
	g.Expect(f.settle()).To(BeEmpty())
	f.Pools[0].IPPool.Spec.Paused = nil
	f.settle()
	g.Expect(f.Pools[0].Concrete.Addresses.Count()).To(BeEquivalentTo(5))
	g.Expect(f.upToDate().Reason).To(Equal(ippoolv1.MaxAddressCountReachedReason))
}
