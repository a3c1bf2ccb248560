package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

func pinnedTo(ip string) claimOption {
	return func(_ site, claim *ipamv1.IPAddressClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, ippoolv1.AddressAnnotation, ip)
	}
}

var _ = Describe("A pinned claim", Label("guard"), func() {
	It("gets its IP, or waits for it and is told who has it", mainJob, func() {
		s := wrappedSite(namespaced)
		Expect(s.allocate("first", pinnedTo(" 10.0.0.50 "), viaIPPool)).To(Equal("10.0.0.50"))

		s.request("second", pinnedTo("10.0.0.50"))
		Eventually(s.claimNotes).Should(ContainElement(mention("second WaitingForAddress", "10.0.0.50", "claim first")))
		s.expect(ready, isTrue(ippoolv1.WaitingForPinReason, "second", "claim first"))
		Expect(s.allocate("plain")).To(Equal("10.0.0.10"))

		s.remove(s.claimObject("first"))
		Expect(s.awaitIP("second")).To(Equal("10.0.0.50"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("may ask for another IP while it waits, and is never renumbered once it is bound", func() {
		s := wrappedSite(namespaced)
		s.allocate("plain")
		s.request("node", pinnedTo("10.0.0.10"))
		s.expect(ready, isTrue(ippoolv1.WaitingForPinReason, "asks for another"))
		s.annotate(s.claimObject("node"), ippoolv1.AddressAnnotation, "10.0.0.60")
		Expect(s.awaitIP("node")).To(Equal("10.0.0.60"))

		Expect(s.warningsOf(func(s site) { s.annotate(s.claimObject("node"), ippoolv1.AddressAnnotation, "10.0.0.70") })).To(ConsistOf(mention("keeps 10.0.0.60")))
		s.loseAddress("node")
		Eventually(s.allocations).Should(HaveKeyWithValue("node", Not(BeEmpty())))
		s.expectLive(lab.Allocations{"plain": "10.0.0.10", "node": "10.0.0.60"})
	})

	It("is served, or kept waiting, without a list of the namespace's addresses", Serial, func() {
		s := wrappedSite(namespaced)
		s.allocateMany("node", 5)
		before := listedAddresses()
		s.request("waiting", pinnedTo("10.0.0.10"))
		for i := range 5 {
			s.allocate(fmt.Sprint("pinned-", i), pinnedTo(fmt.Sprint("10.0.0.", 50+i)))
		}
		Expect(listedAddresses() - before).To(BeZero())
	})

	It("may spell an IPv6 address in any way", func() {
		s := emptySite(namespaced)
		s.createPoolOf("fd00::10-fd00::ff", 64)
		s.wrap()
		for i, spelling := range []string{"FD00::A0", "fd00:0:0:0:0:0:0:a1", "fd00:0000::00a2\n", "[fd00::a3]", "fd00::0.0.0.164", "fd00::a5/64,"} {
			Expect(s.allocate(fmt.Sprint("node-", i), pinnedTo(spelling))).To(Equal(fmt.Sprint("fd00::a", i)), spelling)
		}
	})

	It("is refused on apply if the pin cannot be honoured", func() {
		s := emptySite(namespaced)
		s.createPoolOf("10.0.0.0/24", 24)
		s.patch(s.poolObject(), `{"spec":{"gateway":"10.0.0.1","excludedAddresses":["10.0.0.7"]}}`)
		beRefused := func(mentions ...string) OmegaMatcher {
			return MatchError(mention(append(mentions, "metadata.annotations["+ippoolv1.AddressAnnotation+"]")...))
		}
		Expect(s.Create(ctx, s.newClaim("node", pinnedTo("10.0.0.50")))).To(beRefused("create the IPPool first"))
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		for _, text := range []string{"", "10.0.0", "10.0.0.050", "10.0.0.5-10.0.0.9", "gateway"} {
			Expect(s.Create(ctx, s.newClaim("node", pinnedTo(text)))).To(beRefused("is no IP address", "such as"), text)
		}
		for _, ip := range []string{"10.0.0.0", "10.0.0.1", "10.0.0.7", "10.0.0.255", "10.0.1.5", "fd00::5"} {
			Expect(s.Create(ctx, s.newClaim("node", pinnedTo(ip), viaIPPool))).To(beRefused("does not hand out "+ip, "10.0.0.2-10.0.0.6"), ip)
		}
		other := wrappedSite(lazy)
		Expect(other.Create(ctx, other.newClaim("node", pinnedTo("10.0.0.50"), viaIPPool))).To(beRefused("InClusterIPPool", lazy))
	})

	It("moves with its pin, which stays when the IPPool is released", Label("move"), func() {
		s := clusterSite(namespaced)
		s.allocate("vip", pinnedTo("10.0.0.50"))
		t := s.moving().eagerly().complete()
		t.expectLive(lab.Allocations{"vip": "10.0.0.50"})
		Expect(t.kubectl("release")).To(exitWith(0))
		Expect(marksOn(get(t, t.claimObject("vip")))).To(ConsistOf(ippoolv1.AddressAnnotation))
	})

	It("gets its IP in a burst of 120 claims, of which half are pinned, and no IP is given twice", Serial, func() {
		s := emptySite(namespaced)
		s.createPoolOf("10.0.0.1-10.0.0.120", 24)
		s.wrap()
		By("queueing them all, with pins on the IPs that the provider would pick for the others")
		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.awaitProvider()
		pin := func(i int) string { return fmt.Sprint("10.0.0.", 60-i) }
		for i := range 60 {
			s.request(fmt.Sprint("plain-", i))
			s.request(fmt.Sprint("pinned-", i), pinnedTo(pin(i)), viaIPPool)
		}
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims.Pending", HaveValue(BeEquivalentTo(120))))
		s.setPaused(s.ippoolObject(), false)

		// The provider serves one claim at a time, so the usual deadline is too short for 120 on a slow machine.
		Eventually(s.allocations).WithTimeout(4 * time.Minute).WithPolling(time.Second).Should(HaveEach(Not(BeEmpty())))
		all := must(s.allocations())
		for i := range 60 {
			Expect(all).To(HaveKeyWithValue(fmt.Sprint("pinned-", i), pin(i)))
		}
		Expect(slices.Compact(slices.Sorted(maps.Values(all)))).To(HaveLen(120))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})
})

// listedAddresses returns how often the source's API server has been asked for all IPAddresses of a namespace.
func listedAddresses() (count float64) {
	GinkgoHelper()
	metrics := must(must(kubernetes.NewForConfig(source.Config)).RESTClient().Get().AbsPath("/metrics").DoRaw(ctx))
	for _, line := range regexp.MustCompile(`apiserver_request_total\{.*resource="ipaddresses",scope="namespace".*verb="LIST".* (\d+)`).FindAllSubmatch(metrics, -1) {
		count += must(strconv.ParseFloat(string(line[1]), 64))
	}
	return count
}
