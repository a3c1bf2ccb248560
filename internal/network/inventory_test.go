package network_test

import (
	"fmt"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

func takenOn(inventory *network.Inventory, name string) string {
	return inventory.On(name).Taken(iprange.Everything).String()
}

func TestAClusterCountsOnItsNetworkOrOnAll(t *testing.T) {
	g := NewWithT(t)
	labelled, unlabelled := objects.Cluster("a", "labelled", objects.IP(1), "blue"), objects.Cluster("a", "unlabelled", objects.IP(3))
	inventory := objects.Inventory(nil, labelled, unlabelled, objects.Machine(labelled, "m", objects.IP(5)), objects.Machine(unlabelled, "n", objects.IP(7)))
	g.Expect(takenOn(inventory, "blue")).To(Equal("10.0.0.1, 10.0.0.3, 10.0.0.5, 10.0.0.7"))
	g.Expect(takenOn(inventory, "")).To(Equal("10.0.0.3, 10.0.0.7"))

	moved := labelled.DeepCopy()
	moved.Labels[ippoolv1.NetworkLabel] = "green"
	g.Expect(inventory.Change(labelled, moved).Contains(objects.IP(5))).To(BeTrue(), "its Machine's IP has changed networks too")
	g.Expect(takenOn(inventory, "blue")).To(Equal("10.0.0.3, 10.0.0.7"))
}

func TestAnIPThatTheClustersOwnClaimHasCountsOnlyOnThatPoolsNetwork(t *testing.T) {
	g := NewWithT(t)
	pool, cluster := objects.Pool("a", "pool", "blue", "10.0.0.1-10.0.0.9"), objects.Cluster("a", "prod", objects.IP(1))
	claim := objects.Claim(pool, "vip", stored.Want{})
	claim.Spec.ClusterName = cluster.Name
	address := objects.Address(claim, objects.IP(1))
	inventory := objects.Inventory([]*provider.Pool{pool}, cluster, claim, address)
	g.Expect(takenOn(inventory, "green")).To(BeEmpty())
	inventory.Change(address, nil)
	g.Expect(takenOn(inventory, "green")).To(Equal("10.0.0.1"))
}

func TestAVariableCountsOnlyIfATemplateFillsIt(t *testing.T) {
	g := NewWithT(t)
	cluster := objects.Cluster("a", "prod", netip.Addr{})
	cluster.Spec.Topology.Variables = []clusterv1.ClusterVariable{{Name: "network"}}
	cluster.Spec.Topology.Variables[0].Value.Raw = []byte(`{"vips":["10.0.0.1","10.0.0.2"],"dns":"10.0.0.9"}`)
	inventory := objects.Inventory(nil, cluster)
	g.Expect(takenOn(inventory, "")).To(BeEmpty())
	inventory.Change(nil, &ippoolv1.IPAddressClaimTemplate{ObjectMeta: objects.Meta("a", "api"), Spec: ippoolv1.IPAddressClaimTemplateSpec{Variable: "network.vips"}})
	g.Expect(takenOn(inventory, "")).To(Equal("10.0.0.1-10.0.0.2"))
}

func TestAPrefixTakesAllOfItsAddressesAndOneAddressTakesAPrefix(t *testing.T) {
	g := NewWithT(t)
	prefixes := objects.PoolOf("InClusterPrefixPool", "a", "prefixes", "", `{"prefixes":["fd00::/62"]}`)
	single := objects.Pool("a", "single", "", "fd00::10-fd00::20")
	inventory := objects.Inventory([]*provider.Pool{prefixes, single},
		objects.Address(objects.Claim(prefixes, "first", stored.Want{}), netip.MustParseAddr("fd00::")), objects.Cluster("a", "prod", netip.MustParseAddr("fd00:0:0:1::7")))
	g.Expect(inventory.For(single).Free()).To(BeEmpty())
	on := inventory.For(prefixes)
	g.Expect(on.NextFree(netip.Addr{}).String()).To(Equal("fd00:0:0:2::"))
	g.Expect(on.Count(on.Free())).To(BeEquivalentTo(2))
}

// After any changes the index has just what its objects have, and NextFree goes round the free IPs.
func TestTheIndexFollowsItsObjects(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, pool := NewWithT(t), objects.Pool("a", "pool", "", "10.0.0.1-10.0.0.8")
		inventory, ips := objects.Inventory([]*provider.Pool{pool}), rapid.Map(rapid.IntRange(1, 9), objects.IP)
		var slots [6]struct {
			obj metav1.Object
			ip  netip.Addr
		}
		for range rapid.IntRange(1, 20).Draw(t, "changes") {
			i, ip := rapid.IntRange(0, len(slots)-1).Draw(t, "slot"), ips.Draw(t, "ip")
			name := fmt.Sprint("object-", i)
			next := []metav1.Object{
				objects.Address(objects.Claim(pool, name, stored.Want{}), ip), objects.Claim(pool, name, stored.Want{IP: ip}), objects.Cluster("a", name, ip),
			}[i%3]
			if rapid.Bool().Draw(t, "deleted") {
				next, ip = nil, netip.Addr{}
			}
			g.Expect(iprange.Single(ip, slots[i].ip).Without(inventory.Change(slots[i].obj, next))).To(BeEmpty(), "a change went unreported")
			slots[i].obj, slots[i].ip = next, ip
		}
		free := pool.Allocatable()
		for _, slot := range slots {
			free = free.Without(iprange.Single(slot.ip))
		}
		on, start := inventory.For(pool), ips.Draw(t, "start")
		g.Expect(on.Free().String()).To(Equal(free.String()))
		want := start
		for want.Less(objects.IP(9)) && !free.Contains(want) {
			want = want.Next()
		}
		if want == objects.IP(9) {
			want = free[0].From()
		}
		g.Expect(on.NextFree(start)).To(Equal(want))
	})
}
