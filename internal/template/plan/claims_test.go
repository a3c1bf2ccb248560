package plan

import (
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

func unserved() *fixture {
	f := newFixture("…/claims: api")
	pool := stamp.NewPool(inCluster, "home", "vips", stamp.Spec{"addresses": []any{"10.0.0.10-10.0.0.19"}, "prefix": int64(24)})
	pool.SetLabels(map[string]string{ippoolv1.PoolLabel: "wrapped"})
	f.Claims = []Claims{{Name: "api", Source: claims.Source{Pool: provider.Read(pool)}, Template: decode[claims.Template](
		`{metadata: {name: api}, spec: {variable: vip, poolRef: {apiGroup: ipam.cluster.x-k8s.io, kind: InClusterIPPool, name: vips}}}`)}}
	return f
}

func (f *fixture) bind() *fixture {
	f.Claims[0].Existing[0].IP = netip.MustParseAddr("10.0.0.10")
	return f
}

func TestAClusterIsHeldClaimedForFilledAndLinked(t *testing.T) {
	g, f := NewWithT(t), unserved()
	g.Expect(f.settle()).To(HaveExactElements("writing Cluster", "creating claim"))
	g.Expect(stored.IsHeld(f.Cluster)).To(BeTrue())
	g.Expect(f.reason()).To(Equal(ippoolv1.WaitingForAddressReason))

	g.Expect(f.bind().settle()).To(HaveExactElements("writing Cluster", "linking claim"))
	g.Expect(stored.IsPaused(f.Cluster)).To(BeFalse())
	g.Expect(f.Cluster.Spec.Topology.Variables).To(ConsistOf(HaveField("Value.Raw", MatchJSON(`"10.0.0.10"`))))
	g.Expect(f.reason()).To(Equal(ippoolv1.ReadyReason))

	f.Claims[0].Unusable = message.Problemf(ippoolv1.TemplateNotFoundReason, "It is gone.")
	g.Expect(f.reason()).To(Equal(ippoolv1.ReadyReason), "its addresses do not depend on the template")
}

func TestAHoldOutlastsASpareClaimAndAnotherPause(t *testing.T) {
	g, f := NewWithT(t), unserved()
	f.settle()
	f.bind().Cluster.Spec.Paused = new(true)
	g.Expect(f.settle()).To(BeEmpty())
	g.Expect(f.reason()).To(Equal(ippoolv1.PausedByClusterReason))

	f.Cluster.Spec.Paused, f.Cluster.Spec.Topology.Variables[0].Value.Raw = nil, []byte(`"10.9.9.9"`)
	g.Expect(f.reason()).To(Equal(ippoolv1.WaitingForAddressReason))
	g.Expect(f.step()).To(ConsistOf("deleting claim"))
	g.Expect(f.step()).To(ConsistOf("writing Cluster"))
}

func TestADeletedClusterIsUnpausedUnlessItIsBeingMoved(t *testing.T) {
	g, f := NewWithT(t), unserved()
	f.settle()
	f.Cluster.DeletionTimestamp, f.Cluster.Annotations[clusterctlv1.DeleteForMoveAnnotation] = new(metav1.Now()), ""
	g.Expect(f.settle()).To(BeEmpty())
	delete(f.Cluster.Annotations, clusterctlv1.DeleteForMoveAnnotation)
	g.Expect(f.settle()).To(ConsistOf("writing Cluster"))
	g.Expect(stored.IsPaused(f.Cluster)).To(BeFalse())
}

func TestAVIPInAnOutsideSystemsSubnetNeedsNoPin(t *testing.T) {
	g, f := NewWithT(t), unserved()
	f.Claims[0].Source.Pool = objects.PoolOf("InfobloxIPPool", "home", "vips", "", `{"subnets":[{"cidr":"10.0.0.0/24"}]}`)
	topology.ParsePath("vip").Set(f.Cluster, "10.0.0.7")
	fill.Hold(f.Cluster, nil, nil)
	g.Expect(f.settle()).To(ConsistOf("writing Cluster"))
	g.Expect(f.reason()).To(Equal(ippoolv1.ReadyReason))
}

func TestAClusterIsNotReadyWhileItIsBuiltWithAnotherAddressOrNone(t *testing.T) {
	g, f := NewWithT(t), unserved()
	f.Cluster.Spec.InfrastructureRef.Name = "built"
	f.settle()
	f.bind().settle()
	g.Expect(Decide(f.Facts).Condition()).To(HaveField("Message", ContainSubstring("set the variable vip to 10.0.0.10")))
	for value, reason := range map[string]string{"10.9.9.9": ippoolv1.AddressChangedReason, "10.0.0.10": ippoolv1.ReadyReason} {
		topology.ParsePath("vip").Set(f.Cluster, value)
		f.settle()
		g.Expect(f.reason()).To(Equal(reason))
	}
}

func TestARangeWhereOneIPBelongsIsRefused(t *testing.T) {
	g, f := NewWithT(t), unserved()
	topology.ParsePath("vip").Set(f.Cluster, "10.0.0.10-10.0.0.12")
	fill.Hold(f.Cluster, nil, nil)
	g.Expect(f.settle()).To(BeEmpty())
	g.Expect(f.reason()).To(Equal(ippoolv1.InvalidVariableReason))
}

func TestAClaimFromGitThatItsProviderSkipsIsExplained(t *testing.T) {
	f := unserved()
	f.settle()
	f.Claims[0].Existing[0].Spec.ClusterName = "prod"
	NewWithT(t).Expect(Decide(f.Facts).Condition()).To(HaveField("Message", ContainSubstring("again without spec.clusterName")))
}

func TestAClusterThatIsGivenItsClassesDefaultIsNotHeldAgain(t *testing.T) {
	g, f := NewWithT(t), unserved()
	f.Class.Spec.Variables[0].Schema.OpenAPIV3Schema.Default = &apiextensionsv1.JSON{Raw: []byte(`"10.0.0.10"`)}
	f.settle()
	g.Expect(f.bind().settle()).To(HaveExactElements("writing Cluster", "linking claim"))
}

func TestAnAppliedClusterIsDisownedUntilThatHasWorked(t *testing.T) {
	g, f := NewWithT(t), unserved()
	f.settle()
	f.bind().settle()
	disowns := func() bool {
		_, _ = observe.Trim(f.Cluster)
		return slices.ContainsFunc(Decide(f.Facts).Steps, func(s Step) bool {
			return slices.ContainsFunc(s.Writes, func(w Write) bool { return w.Verb == Disown })
		})
	}
	applied := metav1.ManagedFieldsEntry{Manager: "flux", Operation: metav1.ManagedFieldsOperationApply}
	ours := metav1.ManagedFieldsEntry{Manager: ippoolv1.FieldManager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{}}`)}

	f.Cluster.ManagedFields = []metav1.ManagedFieldsEntry{applied, ours}
	g.Expect(disowns()).To(BeTrue())
	for _, only := range []metav1.ManagedFieldsEntry{applied, ours} {
		f.Cluster.ManagedFields = []metav1.ManagedFieldsEntry{only}
		g.Expect(disowns()).To(BeFalse())
	}
}
