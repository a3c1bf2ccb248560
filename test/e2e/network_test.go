package e2e

import (
	"fmt"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// sharingSite returns another namespace with a pool of the same range on the same network.
func (s site) sharingSite(kind string) site {
	GinkgoHelper()
	other := emptySite(kind)
	other.createPool()
	other.putOn(s.namespace, other.poolObject())
	s.expect(ippoolv1.OverlappingCondition, isTrue(ippoolv1.OverlappingReason, "10.0.0.10-10.0.0.99"))
	return other
}

// addLegacyMachine gives Cluster prod a Machine that has an IP from somewhere else.
func (s site) addLegacyMachine(name, ip string) {
	GinkgoHelper()
	machine := &clusterv1.Machine{ObjectMeta: s.named(name), Spec: clusterv1.MachineSpec{
		ClusterName: standin.ClusterName, Bootstrap: clusterv1.Bootstrap{DataSecretName: new("none")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "StandInMachine", Name: name},
	}}
	Expect(s.Create(ctx, machine)).To(Succeed())
	Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, `apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: StandInMachine
metadata: {name: %s}
spec: {providerID: "standin://%[1]s"}
status: {initialization: {provisioned: true}, addresses: [{type: Hostname, address: %[1]s}, {type: InternalIP, address: %q}]}`, name, ip))).To(Succeed())
	Eventually(stored(s, machine)).Should(HaveField("Status.Addresses", HaveLen(2)))
}

func (s site) expectFree(count int) {
	GinkgoHelper()
	Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(count))))
}

var _ = Describe("Two pools with one range on one network", Label("guard"), func() {
	DescribeTable("serve side by side", func(wrapped bool) {
		s := clusterSite(namespaced)
		other := s.sharingSite(namespaced)
		if wrapped {
			other.wrap()
		}
		Expect([]string{s.allocate("first"), other.allocate("second"), s.allocate("third")}).To(HaveExactElements("10.0.0.10", "10.0.0.11", "10.0.0.12"))
		s.expectFree(87)
		s.awaitMovable()
		Expect(s.kubectl("check")).To(exitWith(0, "Overlapping (warning)"))

		By("keeping a pin waiting for as long as the other pool has its IP")
		s.request("pinned", pinnedTo("10.0.0.11"))
		s.expect(ready, And(isTrue(ippoolv1.WaitingForPinReason, "another pool"), HaveField("Message", Not(mention("second", other.namespace)))))
		other.remove(other.claimObject("second"))
		Expect(s.awaitIP("pinned")).To(Equal("10.0.0.11"))

		By("letting each have the whole range once they are on different networks")
		other.putOn("another-"+s.namespace, other.poolObject())
		s.expect(ippoolv1.OverlappingCondition, isFalse(ippoolv1.NotOverlappingReason))
		Expect(other.allocate("fourth")).To(Equal("10.0.0.10"))
	}, Entry("if both are wrapped", mainJob, true), Entry("if one is not", false))

	It("give no IP twice in a burst, with two providers and two replicas of the manager", Serial, func() {
		withReplicas(running.Source)
		s := wrappedSite(namespaced)
		sites := []site{s, s.sharingSite(namespaced), s.sharingSite(lazy)}
		sites[1].wrap()
		sites[2].wrap()
		var burst sync.WaitGroup
		for _, s := range sites {
			burst.Go(func() {
				defer GinkgoRecover()
				for i := range 20 {
					s.request(fmt.Sprint("node-", i))
				}
			})
		}
		burst.Wait()

		var all []string
		for _, s := range sites[:2] {
			Eventually(s.allocations).WithTimeout(3 * time.Minute).Should(HaveEach(Not(BeEmpty())))
		}
		// The stand-in cannot be given another IP, so its claims wait once its choice is taken.
		for _, s := range sites {
			for _, address := range must(s.addresses()) {
				all = append(all, address.Spec.Address)
			}
		}
		Expect(slices.Compact(slices.Sorted(slices.Values(all)))).To(HaveLen(len(all)))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("are reported if one that cannot be guarded hands out an IP of the other, until that claim is deleted", func() {
		s := clusterSite(namespaced)
		other := s.sharingSite(lazy)
		s.allocate("node", ownedByCluster)
		other.allocate("twin")
		s.expect(ready, And(isFalse(ippoolv1.DuplicateAddressReason, "10.0.0.10", "claim node", "another pool"), HaveField("Message", Not(mention("twin", other.namespace)))))
		for _, s := range []site{s, other} {
			Expect(s.kubectl("check")).To(exitWith(3, ippoolv1.DuplicateAddressReason))
		}
		other.remove(other.claimObject("twin"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("raise the alert's metric although their ranges no longer overlap, until they are put on different networks", Serial, func() {
		s := wrappedSite(namespaced)
		s.allocate("node")
		other := s
		other.pool = ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: lazy, Name: "other"}
		other.createPool()
		other.allocate("twin")
		other.patch(other.poolObject(), `{"spec":{"addresses":["10.0.0.100"]}}`)
		s.expect(ready, isFalse(ippoolv1.DuplicateAddressReason, "claim twin on LazyIPPool other", ippoolv1.NetworkLabel))
		Eventually(s.series).Should(HaveKeyWithValue("ippool_duplicate_addresses pool", 1.0))

		other.putOn(s.namespace+"-b", other.poolObject())
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})
})

var _ = Describe("An IP that is in use without a claim", Label("guard"), func() {
	It("goes to no new claim, is named by who, and is imported by the pins that adopt prints", func() {
		s := emptySite(namespaced)
		s.createCluster()
		s.patch(s.clusterObject(), `{"spec":{"controlPlaneEndpoint":{"host":"127.1.0.10","port":6443}}}`)
		s.addLegacyMachine("legacy", "127.1.0.11")
		s.createPoolOf(vipRange, 16)
		s.ippool = s.pool.Name
		Expect(s.kubectl("adopt", "--apply")).To(exitWith(0, "These claims would import"))
		s.expectFree(88)

		Expect(s.allocate("node")).To(Equal("127.1.0.12"))
		Expect(s.kubectl("who", "127.1.0.10")).To(exitWith(0, "the endpoint of Cluster prod"))
		Expect(s.kubectl("who", "127.1.0.11")).To(exitWith(0, "Machine legacy"))
		Expect(s.kubectl("addresses").Stdout).To(MatchRegexp(`127.1.0.11 +in use .*Machine/legacy`))
		Expect(s.kubectl("check").Stdout).To(mention("UnclaimedAddress", "127.1.0.10"))

		s.shell("kubectl apply -f -", s.kubectl("adopt").Stdout)
		Eventually(s.allocations).Should(Equal(lab.Allocations{"node": "127.1.0.12", "prod-127-1-0-10": "127.1.0.10", "legacy-127-1-0-11": "127.1.0.11"}))
		s.expectFree(87)
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(s.kubectl("adopt").Stdout).To(BeEmpty())
	})

	It("keeps a claim waiting on a full pool, which says by what, until the Cluster is put on another network", func() {
		// Without its label the Cluster counts on every network, so no other spec has this IP.
		const ip = "127.67.0.1"
		s, stranger := emptySite(namespaced), emptySite(namespaced)
		Expect(stranger.ApplyYAML(ctx, stranger.namespace, standin.Cluster)).To(Succeed())
		stranger.patch(stranger.clusterObject(), `{"spec":{"controlPlaneEndpoint":{"host":%q,"port":6443}}}`, ip)
		s.createPoolOf(ip, 16)
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.expectFree(0)

		s.request("node")
		Eventually(s.claimNotes).Should(ContainElement(And(mention(ip+" is the endpoint of a Cluster in another namespace", ippoolv1.NetworkLabel), Not(mention(stranger.namespace)))))
		stranger.putOn(stranger.namespace, stranger.clusterObject())
		Expect(s.awaitIP("node")).To(Equal(ip))
	})

	It("is in no new slice", Label("class"), func() {
		f := bareFleet(withRanges("127.2.0.2-127.2.0.99"), withSpec(`{"prefix":16}`))
		f.createCluster()
		f.addLegacyMachine("legacy", "127.2.0.4")
		Eventually(stored(f.site, f.template("nodes"))).Should(HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(97))))
		Expect(f.launch("new").slice()).To(ConsistOf("127.2.0.5-127.2.0.12"))
	})

	It("stays its Cluster's when the claim of a VIP is deleted, and gets a claim again", Label("vip"), func() {
		f := vipFleet(vipRange)
		f.add("prod")
		f.awaitAddresses("prod")
		f.awaitBuilt("prod")
		f.setPaused(f.cluster("prod"), true)
		f.patch(f.claimObject("prod-api"), `{"metadata":{"labels":{%q:null}}}`, clusterv1.ClusterNameLabel)
		f.remove(f.claimObject("prod-api"))

		f.add("next")
		Expect(f.awaitAddresses("next")).To(haveVIP("127.1.0.11"))
		f.setPaused(f.cluster("prod"), false)
		Eventually(f.allocations).Should(Equal(lab.Allocations{"prod-api": "127.1.0.10", "next-api": "127.1.0.11"}))
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.10"))
	})

	It("stays its Cluster's when the template's IPPool is redirected to a pool that has it", Label("vip"), func() {
		f := vipFleet(vipRange)
		Expect(f.Create(ctx, f.clusterWith("own", `[{"name":"vip","value":"127.2.0.10"}]`))).To(Succeed())
		f.awaitAddresses("own")
		next := f.wrapBeside("next", "127.2.0.10-127.2.0.99", 16)
		Expect(f.redirectTo(next.ippool)).To(Succeed())
		f.expect(ippoolv1.DrainedCondition, isTrue(ippoolv1.DrainedReason))

		Expect(f.allocate("node", viaIPPool)).To(Equal("127.2.0.11"))
		f.add("new")
		Expect(f.awaitAddresses("new")).To(haveVIP("127.2.0.12"))
		Eventually(f.allocations).Should(HaveKeyWithValue("own-api", "127.2.0.10"))
	})
})

var _ = Describe("With a stand-in provider that reserves an IP before each attempt", Label("guard"), func() {
	It("a claim that is refused costs a few IPs, which the condition names, and its advice works", func() {
		s := emptySite(standin.LeakyPool)
		s.createPool()
		s.wrap()
		reserved := func() (string, error) {
			pool, err := stored(s, s.poolObject())()
			ips, _, _ := unstructured.NestedString(pool.Object, "status", "reserved")
			return ips, err
		}
		Expect(s.allocate("node")).To(Equal("10.0.0.10"))
		s.awaitRecord("node")
		s.loseAddress("node")
		s.annotate(s.claimObject("node"), "example.com/touch", "1")

		s.expect(paused, isTrue(ippoolv1.AddressRefusedReason, "claim node 10.0.0.11-10.0.0.13", "may only have 10.0.0.10"))
		Consistently(reserved).Should(Equal("10.0.0.10-10.0.0.13"))

		s.follow(paused, "let the claim have another")
		Eventually(s.allocations).Should(HaveKeyWithValue("node", "10.0.0.14"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Eventually(s.events).Should(ContainElement(ippoolv1.AddressRefusedReason))
	})
})
