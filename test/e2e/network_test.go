package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("Two pools on one network that have handed out the same IP", Label("production"), func() {
	DescribeTable("are reported until one claim is deleted and the ranges are apart", func(kind string, wrapped bool) {
		s, other := clusterSite(namespaced), emptySite(kind)
		other.createPool()
		other.patch(other.poolObject(), `{"metadata":{"labels":{%q:%q}}}`, ippoolv1.NetworkLabel, s.namespace)
		if wrapped {
			other.wrap()
		}
		s.expect(ippoolv1.OverlappingCondition, isTrue(ippoolv1.OverlappingReason, "10.0.0.10-10.0.0.99"))
		s.allocate("node", ownedByCluster)
		s.awaitMovable()
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(s.kubectl("check")).To(exitWith(0, "Overlapping (warning)"))

		other.allocate("twin")
		s.expect(ready, And(isFalse(ippoolv1.DuplicateAddressReason, "10.0.0.10", "claim node", "another pool"), HaveField("Message", Not(mention("twin", other.namespace)))))
		for _, s := range []site{s, other} {
			Expect(s.kubectl("check")).To(exitWith(3, ippoolv1.DuplicateAddressReason))
		}

		other.remove(other.claimObject("twin"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		other.awaitProvider()
		other.patch(other.poolObject(), `{"spec":{"addresses":["10.0.0.100-10.0.0.109"]}}`)
		s.expect(ippoolv1.OverlappingCondition, isFalse(ippoolv1.NotOverlappingReason))
	},
		Entry("if both are wrapped", namespaced, true),
		Entry("if one is not", namespaced, false),
		Entry("if one is of another provider", lazy, false),
	)

	It("raise the alert's metric although their ranges no longer overlap, until they are put on different networks", Serial, func() {
		s := wrappedSite(namespaced)
		other := s
		other.pool = ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: lazy, Name: "other"}
		other.createPool()
		other.allocate("twin")
		other.patch(other.poolObject(), `{"spec":{"addresses":["10.0.0.100"]}}`)
		s.allocate("node")
		s.expect(ready, isFalse(ippoolv1.DuplicateAddressReason, "claim twin on LazyIPPool other", ippoolv1.NetworkLabel))
		Eventually(s.series).Should(HaveKeyWithValue("ippool_duplicate_addresses pool", 1.0))

		other.patch(other.poolObject(), `{"metadata":{"labels":{%q:%q}}}`, ippoolv1.NetworkLabel, s.namespace+"-b")
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})
})
