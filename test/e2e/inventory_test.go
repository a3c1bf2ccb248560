package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var _ = Describe("kubectl ippool who and addresses", Label("plugin"), func() {
	It("explain an IP that no claim can have, and a subnet", func() {
		f := bareFleet()
		f.createPoolOf("10.9.0.0/24", 24)
		f.launch("prod")
		r := f.reserve(f.namespace, "10.0.1.0/29")
		for ip, answer := range map[string]string{
			"10.9.0.0": "the network or broadcast address", "10.9.0.255": "the network or broadcast address", "10.0.0.1": "the gateway",
			"10.0.2.2": "in the range of IPPoolTemplate nodes", "10.0.1.3": "reserved by IPReservation " + r.Name, "10.0.0.2": "is free",
		} {
			Expect(f.kubectl("who", ip)).To(exitWith(0, answer), ip)
		}
		refusal := f.kubectl("who", "10.0.0.0/16")
		Expect(refusal).To(exitWith(2, "is a subnet"))
		Expect(f.shell(commandIn(refusal.Stderr, "List"), "")).To(MatchRegexp(`10.0.1.0-10.0.1.7 +moved away .*` + r.Name))
	})

	It("give one answer for an IP that only a pin or a record has", func() {
		s := clusterSite(namespaced)
		s.allocate("lost", withClusterName)
		s.awaitRecord("lost")
		s.setPaused(s.clusterObject(), true)
		s.awaitProvider()
		s.loseAddress("lost")
		s.request("pinned", withClusterName, pinnedTo("10.0.0.50"))
		for ip, row := range map[string]string{"10.0.0.10": "reserved .* lost", "10.0.0.50": "pinned .* pinned"} {
			Expect(s.kubectl("who", ip)).To(And(exitWith(0, "claim "+row[strings.LastIndex(row, " ")+1:]), HaveField("Stdout", Not(mention("free")))))
			Expect(s.kubectl("addresses", ip).Stdout).To(MatchRegexp(row))
		}
	})

	It("list each IP that is taken, in order and with users' text as text", func() {
		s := clusterSite(namespaced)
		s.patch(s.poolObject(), `{"spec":{"addresses":["10.0.0.9-10.0.0.99"]}}`)
		s.createOrphan("printer", "10.0.0.9")
		s.awaitProvider()
		s.allocate("007", pinnedTo("10.0.0.99"))
		s.allocate("node", ownedByCluster)
		s.allocate("leaving")
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.patch(s.claimObject("007"), `{"metadata":{"ownerReferences":[{"apiVersion":"example.com/v1","kind":"=1+1","name":"a,\"b","uid":"1"}]}}`)
		s.awaitProvider()
		Expect(s.Delete(ctx, s.claimObject("leaving"))).To(Succeed())

		out := s.kubectl("addresses", " 10.0.0.0/24,", "-o", "CSV")
		Expect(out.Stdout).To(Equal(strings.NewReplacer("NS", s.namespace, "PL", namespaced+","+s.pool.Name).Replace(`IP,STATE,NAMESPACE,CLAIM,OWNER,CLUSTER,KIND,POOL
10.0.0.9,reserved,NS,,,,PL
10.0.0.10,bound,NS,node,Cluster/prod,prod,PL
10.0.0.11,releasing,NS,leaving,,,PL
10.0.0.99,pinned,NS,'007,"'=1+1/a,""b",,PL
`)))
		Expect(out.Stderr).To(mention("Of the 256 addresses", "4 are taken", "87 are free"))
		Expect(s.kubectl("addresses", "10.0.0.10", "-o", "json").Stdout).To(MatchJSON(fmt.Sprintf(
			`{"items":[{"ip":"10.0.0.10","state":"bound","namespace":%q,"claim":"node","owner":"Cluster/prod","cluster":"prod","kind":%q,"pool":%q}]}`, s.namespace, namespaced, s.pool.Name)))
		Expect(s.kubectl("addresses", "10.0.0.0/33")).To(exitWith(2, "CIDR"))
	})
})
