package adopt

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

func sight(pool *provider.Pool, others ...metav1.Object) observe.Sighting {
	s := observe.Sighting{Concrete: pool, CRD: provider.Kind{GroupKind: pool.GroupKind}}
	s.Facts = facts.Facts{Ref: pool.Ref(), Pool: &facts.Pool{Allocatable: pool.Allocatable()}}
	s.Others = slices.Collect(objects.Inventory([]*provider.Pool{pool}, others...).For(pool).In(pool.Addresses))
	return s
}

func TestAnIPPoolGetsItsPoolsNameUnlessAnotherHasIt(t *testing.T) {
	free, clashing, wrapped := sight(objects.Pool("a", "free", "", "10.0.0.1")), sight(objects.Pool("a", "taken", "", "10.0.0.2")), sight(objects.Pool("a", "wrapped", "", "10.0.0.3"))
	wrapped.IPPools = []facts.IPPool{{IPPool: &ippoolv1.IPPool{ObjectMeta: objects.Meta("a", "taken")}}}
	pools := []observe.Sighting{free, clashing, wrapped}
	NewWithT(t).Expect(IPPools(&observe.Snapshot{Pools: pools}, pools, "a", true)).To(HaveExactElements(HaveField("Name", "free"), HaveField("Name", "taken-2")))
}

func TestEachIPThatIsInUseWithoutAClaimGetsOnePin(t *testing.T) {
	cluster := objects.Cluster("a", "prod", objects.IP(1))
	users := []metav1.Object{cluster, objects.Machine(cluster, "leader", objects.IP(1)), objects.Machine(cluster, "worker.example", objects.IP(2)), objects.Machine(cluster, "far", objects.IP(99))}
	pools := []observe.Sighting{sight(objects.Pool("a", "one", "", "10.0.0.1-10.0.0.9"), users...), sight(objects.Pool("a", "two", "", "10.0.0.1-10.0.0.9"), users...)}
	NewWithT(t).Expect(Pins(pools, "a")).To(HaveExactElements(
		HaveField("Claim.Annotations", HaveKeyWithValue(ippoolv1.AddressAnnotation, "10.0.0.1")), HaveField("Claim.Name", "worker-example-10-0-0-2")))
	NewWithT(t).Expect(Pins(pools, "b")).To(BeEmpty())
}
