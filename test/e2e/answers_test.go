package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

var _ = Describe("The plugin and the conditions tell the truth", Label("plugin"), func() {
	It("about what a pool can hand out, by the provider's own count of random pools", func() {
		s, random := emptySite(namespaced), rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
		for i := range 24 {
			first, prefix := netip.MustParseAddr("10.0.0.0").AsSlice(), 28
			if i%2 == 0 {
				first, prefix = netip.MustParseAddr("fd00::").AsSlice(), 124
			}
			ip := func(host int) string {
				first[len(first)-1] = byte(host)
				ip, _ := netip.AddrFromSlice(first)
				return ip.String()
			}
			some := func() string {
				from := random.IntN(15)
				return []string{ip(from), ip(from) + "-" + ip(from+1+random.IntN(15-from)), fmt.Sprint(ip(from&8), "/", prefix+1)}[random.IntN(3)]
			}
			pool := s.beside(fmt.Sprint("p", i)).inClusterPool()
			pool.Labels = map[string]string{ippoolv1.NetworkLabel: s.namespace + pool.Name}
			pool.Spec.Addresses, pool.Spec.ExcludedAddresses = []string{some(), some()}, []string{some()}[:random.IntN(2)]
			pool.Spec.Prefix, pool.Spec.Gateway, pool.Spec.AllocateReservedIPAddresses = prefix, []string{"", ip(1 + random.IntN(14))}[random.IntN(2)], random.IntN(3) == 0
			Expect(s.Create(ctx, pool)).To(Succeed())
		}
		for i := range 24 {
			p := s.beside(fmt.Sprint("p", i))
			Eventually(stored(p, p.inClusterPool())).Should(HaveField("Status.Addresses", Not(BeNil())))
			pool := get(p, p.inClusterPool())
			Expect(provider.Read(get(p, p.poolObject())).Allocatable().Count()).To(BeEquivalentTo(pool.Status.Addresses.Total), "%+v", pool.Spec)
		}
	})

	It("about an IP that no claim can have, and about a subnet", func() {
		f := bareFleet()
		f.createPoolOf("10.9.0.0/24", 24)
		f.launch("prod")
		f.annotate(f.template("nodes"), ippoolv1.ReservedAnnotation, "10.0.1.0/29")
		for ip, answer := range map[string]string{
			"10.9.0.0": "the network or broadcast address", "10.9.0.255": "the network or broadcast address", "10.0.0.1": "the gateway",
			"10.0.2.2": "in the range of IPPoolTemplate nodes", "10.0.1.3": "a slice that is in another management cluster", "10.0.0.2": "is free",
		} {
			Expect(f.kubectl("who", ip)).To(exitWith(0, answer), ip)
		}
		refusal := f.kubectl("who", "10.0.0.0/16")
		Expect(refusal).To(exitWith(2, "is a subnet"))
		Expect(f.shell(commandIn(refusal.Stderr, "List"), "")).To(MatchRegexp(`10.0.1.0-10.0.1.7 +moved away +` + f.namespace))
	})

	It("about each IP that is taken, in order and with users' text as text", func() {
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

	It("about a cluster-scoped pool that the namespace does not use", Serial, func() {
		s := unwrappedSite(global)
		DeferCleanup(func() { s.remove(s.poolObject()) })
		var advice string
		for line := range strings.Lines(s.kubectl("check").Stdout) {
			if strings.Contains(line, "adopt "+s.pool.Name) {
				advice = commandIn(line, "Wrap the pool")
			}
		}
		s.shell(advice, "")
		s.ippool = s.pool.Name
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(s.kubectl("check").Stdout).NotTo(mention("adopt " + s.pool.Name))
		Expect(emptySite(namespaced).kubectl("status").Stdout).To(MatchRegexp(s.pool.Name + ` .* NotUsedHere\n`))
		Expect(s.kubectl("release", s.pool.Name)).To(exitWith(0))
	})

	It("about an IPPool whose pool is gone, and releases and adopts by name", func() {
		s := clusterSite(namespaced)
		other := s.wrapBeside("other", "10.1.0.10", 24)
		Expect(s.kubectl("release", "other", "typo")).To(exitWith(1, `no IPPool or pool "typo"`))
		Expect(s.kubectl("release", "Other,")).To(exitWith(0, "other deleted"))
		Expect(marksOn(get(other, other.poolObject()))).To(BeEmpty())
		Expect(marksOn(get(s, s.poolObject()))).NotTo(BeEmpty())
		Expect(s.kubectl("adopt", s.pool.Name)).To(HaveField("Stdout", BeEmpty()))
		Expect(s.kubectl("adopt", "other").Stdout).To(mention("name: other"))

		s.remove(s.poolObject())
		s.expect(ready, isFalse(ippoolv1.PoolNotFoundReason))
		out := s.kubectl("check")
		Expect(out).To(exitWith(0, "The pool is gone"))
		s.shell(commandIn(out.Stdout, "delete its IPPool"), "")
		s.expectGone(s.ippoolObject())
	})

	DescribeTable("about a claim whose poolRef.apiGroup", func(group string) {
		s := clusterSite(namespaced)
		claim := s.claimManifest("v1beta1")
		claim.Object["spec"] = map[string]any{"poolRef": map[string]any{"apiGroup": group, "kind": namespaced, "name": s.pool.Name}}
		Expect(s.Create(ctx, claim)).To(Succeed())
		advice := []string{"spec.poolRef.apiGroup", "with apiGroup: " + ipamGroup}
		Eventually(s.claimNotes).Should(ConsistOf(mention(advice...)))
		Expect(s.kubectl("status", s.pool.Name)).To(And(exitWith(0, advice...), HaveField("Stdout", Not(mention("providerRef")))))
		Expect(s.kubectl("check")).To(exitWith(3, advice...))
	},
		Entry("has a version", ipamGroup+"/v1alpha2"),
		Entry("is missing", ""),
	)

	It("about a full pool that more addresses would not help, and one that is stamped", func() {
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.AddressCount = 1 })
		f.createPoolOf("10.9.0.7", 32)
		f.wrap()
		f.request("single")
		f.expect(ready, isFalse(ippoolv1.ExhaustedReason, "spec.allocateReservedIPAddresses to true"))
		f.patch(f.poolObject(), `{"spec":{"allocateReservedIPAddresses":true}}`)
		Expect(f.awaitIP("single")).To(Equal("10.9.0.7"))

		s := f.launch("prod")
		s.allocate("first")
		s.request("second")
		s.expect(ready, isFalse(ippoolv1.ExhaustedReason, "IPPoolTemplate nodes", "addressCountVariable"))
		f.setVariables("prod", `[{"name":"size","value":2}]`)
		s.awaitIP("second")
	})

	It("about a Cluster that does not exist, a misspelt annotation, and a namespace", func() {
		f := emptyFleet()
		f.createPool()
		ippool := f.ippoolObject()
		ippool.Spec.ClusterName = "nosuch"
		Expect(f.createWithWarnings(ippool)).To(ConsistOf(mention("spec.clusterName", "no Cluster nosuch")))

		f.createClass("")
		f.patch(f.classObject(), `{"metadata":{"annotations":{%q:null,"ippool.cluster.x-k8s.io/template":"nodes"}}}`, ippoolv1.TemplatesAnnotation)
		f.add("prod")
		f.expectCluster("prod", isFalse(ippoolv1.InvalidTemplatesReason, "Rename it to "+ippoolv1.TemplatesAnnotation))
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
		f.expectCluster("prod", isFalse(ippoolv1.TemplateNotFoundReason))
		Expect(f.kubectl("status")).To(exitWith(0, "Cluster prod is waiting: IPPoolTemplate nodes"))
		Expect(f.kubectl("status", "-n", "misspelt")).To(exitWith(1, `namespace "misspelt" does not exist`))
	})

	It("in the metrics, while a status cannot be written", Serial, func() {
		s := wrappedSite(namespaced)
		s.enforcePolicy(`{apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [ippools/status]}`,
			`{expression: "false"}`)
		Eventually(func() error { return s.Status().Update(ctx, get(s, s.ippoolObject()), client.DryRunAll) }).Should(MatchError(mention("ValidatingAdmissionPolicy")))

		s.allocate("node")
		s.setPaused(s.ippoolObject(), true)
		Eventually(stored(s, s.poolObject())).Should(bePaused())
		Eventually(s.series).Should(HaveKeyWithValue("ippool_claims pool bound", 1.0))
		Consistently(s.series).Should(HaveKey("ippool_condition pool NotPaused False Paused"))
		s.liftPolicy()
		Eventually(s.series).Should(HaveKey("ippool_condition pool PausedBySpec True Paused"))
	})

	It("in the log of who had which IP, through a restart and a move", Serial, func() {
		s := clusterSite(namespaced)
		history := func(side string) func() []string {
			return func() []string {
				log := string(must(os.ReadFile(filepath.Join(running.Dir, side, "ippool.log"))))
				_, query, _ := strings.Cut(documented("operations.md", "sh", "IP (bound|released)"), "|\n")
				return strings.FieldsFunc(s.shell("grep -F "+s.namespace+" | "+strings.ReplaceAll(query, "10.20.0.11", "10.0.0.10")+"true", log), func(r rune) bool { return r == '\n' })
			}
		}
		s.allocate("first", ownedByCluster)
		s.awaitRecord("first")
		s.remove(s.claimObject("first"))
		s.awaitProvider()
		Eventually(history("source")).Should(HaveLen(2))
		restart := withoutManager(running.Source)
		Expect(s.allocate("second", ownedByCluster)).To(Equal("10.0.0.10"))
		restart()
		s.awaitRecord("second")
		Eventually(history("source")).Should(HaveLen(3))
		Expect(running.Source.KillManager()).To(Succeed())
		restart()

		t := s.moving().eagerly().complete()
		t.expect(ready, isTrue(ippoolv1.ReadyReason))
		t.remove(t.claimObject("second"))
		Eventually(history("target")).Should(HaveExactElements(mention("IP released", `claim="second"`)))
		Expect(history("source")()).To(HaveExactElements(
			mention("IP bound", `claim="first" owner="Cluster/prod" cluster="prod"`), mention("IP released", `claim="first"`), mention("IP bound", `claim="second"`)))
	})
})
