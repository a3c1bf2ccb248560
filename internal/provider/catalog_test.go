package provider

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
)

func TestGroupsAreReadAsPeopleTypeThem(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ParseGroups([]string{" IPAM.Example.com", "", "b.example.com  ipam.example.com", " "})).To(Equal([]string{"ipam.example.com", "b.example.com"}))

	for typed, complaint := range map[string]string{
		"ipam.example.com/v1": "without a version",
		"apps":                "is no API group",
		"cluster.x-k8s.io":    "Cluster API's own group",
	} {
		_, err := ParseGroups([]string{typed})
		g.Expect(err).To(MatchError(ContainSubstring(complaint)), typed)
	}
}

func TestOnlyPoolsAreAcceptedInAGroupOfMachines(t *testing.T) {
	g := NewWithT(t)
	const infrastructure = ".infrastructure.cluster.x-k8s.io"
	groups, err := ParseGroups([]string{infrastructure[1:], " Subnet.Example.com ", "Block" + infrastructure, "IPPool.cluster.x-k8s.io"})
	g.Expect(err).NotTo(HaveOccurred())
	for kind, want := range map[string]bool{
		"OpenStackFloatingIPPool" + infrastructure: true, "Block" + infrastructure: true, "Subnet.example.com": true,
		"OpenStackMachine" + infrastructure: false, "AWSMachinePool" + infrastructure: false, "VSphereMachineTemplate" + infrastructure: false,
		"Router.example.com": false, "IPPool.cluster.x-k8s.io": false, "IPClaim.ipam.metal3.io": false,
		"NetBoxNetwork." + ipamGroup: false, "UnifiInstance." + ipamGroup: false,
	} {
		g.Expect(FixedCatalog(nil, groups).Accepts(schema.ParseGroupKind(kind))).To(Equal(want), kind)
	}
}

func TestMetal3sIPPoolIsNotOurs(t *testing.T) {
	g := NewWithT(t)
	g.Expect(NamesIPPool(ipamv1.IPPoolReference{APIGroup: "cluster.x-k8s.io", Kind: "IPPool"})).To(BeTrue())
	g.Expect(NamesIPPool(ipamv1.IPPoolReference{APIGroup: metal3Group, Kind: "IPPool"})).To(BeFalse())
	g.Expect(NamesIPPool(ipamv1.IPPoolReference{Kind: "IPPool"})).To(BeFalse())
}
