package e2e

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

func newReservation(network string, addresses ...string) *ippoolv1.IPReservation {
	return &ippoolv1.IPReservation{
		ObjectMeta: metav1.ObjectMeta{Name: network + "-" + rand.String(4), Labels: map[string]string{ippoolv1.NetworkLabel: network}},
		Spec:       ippoolv1.IPReservationSpec{Addresses: addresses},
	}
}

// reserve creates an operator's reservation, and waits until the manager has seen it.
func (s site) reserve(network string, addresses ...string) *ippoolv1.IPReservation {
	GinkgoHelper()
	r := newReservation(network, addresses...)
	// As the plugin's, it gets past admission, and so gets its annotation from the manager's cache.
	Expect(s.Create(ctx, r, client.FieldOwner(ippoolv1.PluginFieldManager))).To(Succeed())
	Eventually(stored(s, r)).Should(haveAnnotation(ippoolv1.CIDRsAnnotation))
	return r
}

// reservedOn returns a function for Eventually that reads what is reserved on a network.
func (s site) reservedOn(network string) func() (string, error) {
	return func() (string, error) {
		ips, err := s.reservedWith(ippoolv1.NetworkLabel, network)
		return ips.String(), err
	}
}

func (s site) reservedWith(label, value string) (ips iprange.Set, err error) {
	var list ippoolv1.IPReservationList
	err = s.List(ctx, &list, client.MatchingLabels{label: value})
	for _, r := range list.Items {
		ips = ips.Union(must(iprange.Parse(r.Spec.Addresses...)))
	}
	return ips, err
}

// reservations returns the IPs that are reserved because they have left with the site's namespace.
func (s site) reservations() (lab.Allocations, error) {
	ips, err := s.reservedWith(ippoolv1.MovedFromLabel, s.namespace)
	out := lab.Allocations{}
	for _, r := range ips {
		for ip := r.From(); r.Contains(ip); ip = ip.Next() {
			out[ip.String()] = ip.String()
		}
	}
	return out, err
}

var _ = Describe("An IPReservation", Label("guard"), func() {
	It("keeps its IPs from new claims and pins, and changes nothing for a live claim", mainJob, func() {
		s := wrappedSite(namespaced)
		Expect(s.allocate("live")).To(Equal("10.0.0.10"))
		s.awaitRecord("live")
		r := s.reserve(s.namespace, "10.0.0.10-10.0.0.19")
		s.expectFree(80)

		Expect(s.allocate("new")).To(Equal("10.0.0.20"))
		s.request("pinned", pinnedTo("10.0.0.15"))
		s.expect(ready, isTrue(ippoolv1.WaitingForPinReason, "is reserved by IPReservation "+r.Name))
		s.loseAddress("live")
		Eventually(s.allocations).Should(HaveKeyWithValue("live", "10.0.0.10"))
		Expect(s.kubectl("who", "10.0.0.12")).To(And(exitWith(0, "reserved by IPReservation "+r.Name), HaveField("Stdout", Not(mention("is free in pool "+namespaced+" "+s.pool.Name)))))
		Expect(s.shell("kubectl get cipr "+r.Name, "")).To(MatchRegexp(`NETWORK +REASON +ADDRESSES.*\n.*` + s.namespace + ` +\["10.0.0.10-10.0.0.19"\]`))

		Expect(s.kubectl("unreserve", "10.0.0.15", "--network", s.namespace, "--yes")).To(exitWith(0, "If Git has IPReservation "+r.Name))
		Expect(s.awaitIP("pinned")).To(Equal("10.0.0.15"))
		Expect(get(s, r).Spec.Addresses).To(Equal([]string{"10.0.0.10-10.0.0.14", "10.0.0.16-10.0.0.19"}))
	})

	It("stops a pool that it covers, until it is deleted", func() {
		s := wrappedSite(namespaced)
		r := s.reserve(s.namespace, "10.0.0.0/24")
		s.expect(ready, isFalse(ippoolv1.ReservedReason, r.Name, "10.0.0.10-10.0.0.99"))
		s.request("waits")
		Eventually(s.claimNotes).Should(ContainElement(mention("waits", r.Name)))
		Expect(s.addresses()).To(BeEmpty())
		s.remove(r)
		Expect(s.awaitIP("waits")).To(Equal("10.0.0.10"))
	})

	It("holds for a pool that nobody has wrapped, and for none on another network", func() {
		s, apart := emptySite(namespaced), emptySite(namespaced)
		s.reserve(s.namespace, "10.0.0.10")
		s.createPool()
		apart.createPool()
		Expect(s.allocate("node")).To(Equal("10.0.0.11"))
		Expect(apart.allocate("node")).To(Equal("10.0.0.10"))
		Expect(s.kubectl("check")).To(exitWith(3, "The target would hand those out"))
	})

	It("takes ordinary spellings, and refuses others by their field", func() {
		s := wrappedSite(namespaced)
		Expect(s.Create(ctx, newReservation(s.namespace, "10.0.0.1", "10.0.0.20-10.0.0.10"))).To(MatchError(mention("spec.addresses[1]", "swap the two ends")))
		Expect(s.Create(ctx, newReservation(s.namespace, " "))).To(MatchError(mention("spec.addresses", "at least one")))
		Expect(s.Create(ctx, newReservation(s.namespace, slices.Repeat([]string{"10.0.0.1"}, 10001)...))).To(MatchError(mention("spec.addresses", "may have 10000")))
		Expect(s.Create(ctx, newReservation(s.namespace, slices.Repeat([]string{"10.0.0.1"}, 1000000)...))).To(MatchError(mention("too large")))

		r := newReservation(s.namespace, " 10.0.0.10 – 10.0.0.11, ", "10.0.0.13/31", "FD00::A")
		Expect(s.Create(ctx, r)).To(Succeed())
		Expect(r.Annotations).To(HaveKeyWithValue(ippoolv1.CIDRsAnnotation, "10.0.0.10/31 10.0.0.12/31 fd00::a/128"))
		s.expectFree(86)
	})

	It("holds while no manager runs, for as many entries as it may have", Serial, func() {
		s, apart := wrappedSite(namespaced), emptySite(namespaced)
		apart.createPoolOf("10.250.0.10-10.250.0.99", 24)
		s.patch(s.poolObject(), `{"spec":{"addresses":["10.249.0.10-10.249.0.99"]}}`)
		entries := []string{"10.249.0.10-10.249.0.11"}
		for i := range ippoolv1.MaxReservationEntries - 1 {
			entries = append(entries, fmt.Sprintf("10.248.%d.%d", i/80, i%80*3))
		}
		r := s.reserve(s.namespace, entries...)
		DeferCleanup(s.Delete, ctx, r)
		Eventually(s.series).Should(HaveKeyWithValue("ippool_reservation_addresses "+r.Name+" ", 10001.0))
		restart := withoutManager(running.Source)

		s.request("waits")
		Expect(apart.allocate("served")).To(Equal("10.250.0.10"))
		s.awaitProvider()
		Consistently(s.addresses).Should(BeEmpty())

		restart()
		Expect(s.awaitIP("waits")).To(Equal("10.249.0.12"))
	})

	It("becomes an exclusion when the pool is released, so that deleting it frees nothing", Label("plugin"), func() {
		s := wrappedSite(namespaced)
		s.allocate("live")
		r := s.reserve(s.namespace, "10.0.0.0/27")
		s.awaitProvider()
		Expect(s.kubectl("release")).To(exitWith(0, "excludes 10.0.0.11-10.0.0.31", "cannot exclude 10.0.0.10"))
		s.remove(r)
		s.awaitProvider()
		Expect(s.allocate("new")).To(Equal("10.0.0.32"))
	})
})

var _ = Describe("A pool that moves", Label("move"), func() {
	It("hands out no more on the target than it did on the source", func() {
		s, before := busySite(namespaced)
		s.reserve(s.namespace, "10.0.0.10", "10.0.0.16-10.0.0.19")
		stays := s.sharingSite(namespaced)
		stays.wrap()
		Expect(stays.allocate("stays")).To(Equal("10.0.0.20"))

		t := s.moving().eagerly().complete()

		t.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(t.allocations()).To(Equal(before))
		Expect(t.allocate("new")).To(Equal("10.0.0.21"))
		stays.expectFree(0)
	})

	It("goes on serving where its range is the source's share, but not from what is reserved later", func() {
		s, before := busySite(namespaced)
		s.on(target).reserve(s.namespace, "10.0.0.0/24")
		t := s.moving().eagerly().complete()
		t.expectLive(before)
		t.reserve(s.namespace, "10.0.0.10-10.0.0.49")
		Expect(t.allocate("new")).To(Equal("10.0.0.50"))

		By("releasing it twice")
		t.awaitProvider()
		for range 2 {
			Expect(t.kubectl("release")).To(exitWith(0))
		}
		Expect(t.allocate("unwrapped")).To(Equal("10.0.0.51"))
	})

	It("takes an overlapping pool in its namespace along without losing the overlap", func() {
		s, before := busySite(namespaced)
		twin := s
		twin.ippool, twin.pool.Name = "twin", "twin"
		twin.createPool()
		twin.wrap()
		t := s.moving().complete()
		t.expectLive(before)
		twin.on(target).expect(ready, isTrue(ippoolv1.ReadyReason))
		Eventually(t.reservedOn(s.namespace)).Should(BeEmpty())
	})

	It("is reserved as soon as clusterctl turns to its IPPool, if it is empty", func() {
		s := wrappedSite(namespaced)
		annotate := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":{%q:""}}]`, clusterctlv1.DeleteForMoveAnnotation))
		Expect(s.Patch(ctx, s.ippoolObject(), annotate, client.FieldOwner("clusterctl"))).To(Succeed())
		Expect(s.reservedOn(s.namespace)()).To(Equal("10.0.0.10-10.0.0.99"))
	})

	It("is reserved although it was empty and needed no hold", func() {
		s := wrappedSite(namespaced)
		Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		m := s.moving()
		m.bothMayServe = true
		t := m.complete()
		Expect(s.reservedOn(s.namespace)()).To(Equal("10.0.0.10-10.0.0.99"))
		Expect(t.allocate("new")).To(Equal("10.0.0.10"))
	})
})
