package report

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

// Whatever has the IPs of two overlapping pools, the guard gives a new claim an IP just if who calls it free and addresses does not list it.
func TestTheGuardWhoAndAddressesAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, networks, ips := NewWithT(t), rapid.SampledFrom([]string{"blue", "blue", "green"}), rapid.Map(rapid.IntRange(1, 10), objects.IP)
		pools := []*provider.Pool{objects.Pool("a", "pool", "blue", "10.0.0.1-10.0.0.8"), objects.Pool("b", "pool", networks.Draw(t, "network"), "10.0.0.5-10.0.0.10")}
		var all []metav1.Object
		for i := range rapid.IntRange(0, 8).Draw(t, "holders") {
			name, pool, ip := fmt.Sprint("holder-", i), rapid.SampledFrom(pools).Draw(t, "pool"), ips.Draw(t, "ip")
			plain, cluster := objects.Claim(pool, name, stored.Want{}), objects.Cluster(pool.GetNamespace(), name, netip.Addr{}, rapid.SliceOfN(networks, 0, 1).Draw(t, "label")...)
			all = append(all, rapid.SampledFrom([][]metav1.Object{
				{plain, objects.Address(plain, ip)}, {objects.Address(plain, ip)},
				{objects.Claim(pool, name, stored.Want{IP: ip})}, {objects.Claim(pool, name, stored.Want{IP: ip, Recorded: true})},
				{cluster, objects.Machine(cluster, name, ip)}, {objects.Cluster(pool.GetNamespace(), name, ip)},
				{objects.Reservation(name, "blue", ip.String()+"/31")},
			}).Draw(t, "holder")...)
		}
		pool := pools[0]
		source := Source{Namespace: "a", Snapshot: &observe.Snapshot{
			Inventory: objects.Inventory(pools, all...), AllPools: pools, Pools: []observe.Sighting{{Facts: facts.Facts{Ref: pool.Ref()}, Concrete: pool}},
		}}

		on := source.Inventory.For(pool)
		for ip := objects.IP(1); pool.Allocatable().Contains(ip); ip = ip.Next() {
			_, err := guard.Decide(guard.Request{Claim: network.Claim{Pool: pool.Ref(), Namespace: "a", Name: "new"}, Choice: ip}, on,
				func(ip netip.Addr) ([]network.Holder, error) { return on.At(ip), nil })
			given, who := err == nil, source.Who(ip, func(metav1.Object) string { return "" })
			g.Expect(who).NotTo(BeEmpty())
			g.Expect(slices.ContainsFunc(who, func(h Holder) bool { return h.State == Free })).To(Equal(given), "who %s: %v", ip, who)
			listed := slices.ContainsFunc(source.Addresses(nil), func(row TakenIP) bool {
				return row.Range.Contains(ip) && (row.holder.IsOn(pool.Network) || row.Kind == ippoolv1.IPReservationKind)
			})
			g.Expect(listed).To(Equal(!given), "addresses, for %s", ip)
			g.Expect(source.Free().Contains(ip)).To(Equal(given))
		}
	})
}

func TestWhoNamesTheReservationOfAClusterScopedPoolInANamespaceThatDoesNotUseIt(t *testing.T) {
	pools := []*provider.Pool{objects.PoolOf("GlobalInClusterIPPool", "", "shared", "blue", `{"addresses": ["10.0.0.1-10.0.0.8"], "prefix": 24}`)}
	source := Source{Namespace: "a", Snapshot: &observe.Snapshot{
		Inventory: objects.Inventory(pools, objects.Reservation("east", "blue", "10.0.0.5")),
		AllPools:  pools, Pools: []observe.Sighting{{Facts: facts.Facts{Ref: pools[0].Ref()}, Concrete: pools[0]}},
	}}
	NewWithT(t).Expect(source.Who(objects.IP(5), nil)).To(ConsistOf(And(HaveField("Kind", ippoolv1.IPReservationKind), HaveField("Pool", "east"))))
}
