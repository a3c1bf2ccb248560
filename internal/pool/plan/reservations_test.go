package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

// withRange returns a pool at rest that hands out 10.0.0.1-10.0.0.20.
func withRange(clusterScoped bool) *fixture {
	f := newFixture(clusterScoped)
	f.Pool.Allocatable = objects.IPs("10.0.0.1-10.0.0.20")
	return f.settle()
}

func (f *fixture) reserve(name, addresses string) *fixture {
	f.Reservations = f.Reservations.With(stored.ReservationChange{After: stored.ReadReservation(objects.Reservation(name, "", addresses))})
	return f
}

func (f *fixture) share() string {
	return facts.NewIndex(f.Facts).OnNetwork().Share().String()
}

var _ = Describe("Reservations", func() {
	It("have a pool's range before clusterctl is let through, and go when the move is called off", func() {
		f := withRange(false).pauseForMove(true).settle()
		Expect(f.Reservations.IPs().String()).To(Equal("10.0.0.1-10.0.0.20"))
		Expect(f.pauseForMove(false).settle().Reservations).To(BeEmpty())
	})

	It("are not written for a mere pause, or for a pool that an outside system serves", func() {
		f := withRange(false)
		f.ippool().Spec.Paused = new(true)
		Expect(f.settle().Reservations).To(BeEmpty())
		f.Kind.External = true
		Expect(f.pauseForMove(true).settle().Reservations).To(BeEmpty())
	})

	It("go along with a pool, for the IP of a live claim too, and for what another namespace has", func() {
		f := withRange(false).reserve("printers", "10.0.0.2-10.0.0.5")
		f.Others = []network.Holder{{Use: network.Endpoint, IP: objects.IP(9), Namespace: "stays"}, {Use: network.Endpoint, IP: objects.IP(10), Namespace: home}}
		f.pauseForMove(true).settle().Others = nil
		Expect(f.arrive().pauseForMove(false).settle().share()).To(Equal("10.0.0.1, 10.0.0.6-10.0.0.8, 10.0.0.10-10.0.0.20"))
		Expect(f.Pool.ObjectMeta).NotTo(bePaused)
	})

	It("of the source's share do not stop a pool that arrives, even once it is unwrapped, and others do", func() {
		f := withRange(false).pauseForMove(true).settle().arrive().reserve("west", "10.0.0.0/24").reserve("printer", "10.0.0.20")
		Expect(f.pauseForMove(false).settle().share()).To(Equal("10.0.0.1-10.0.0.19"))
		Expect(f.delete(f.ippool()).settle().share()).To(Equal("10.0.0.1-10.0.0.19"))
		Expect(f.Pool.Labels).To(BeEmpty())
	})

	It("that an operator writes for a restore hold once it is resumed", func() {
		f := withRange(false).arrive().reserve("in-use", "10.0.0.3-10.0.0.20").settle()
		Expect(f.condition(ippoolv1.PausedCondition).Reason).To(Equal(ippoolv1.RestoredReason))
		f.ippool().Annotations[ippoolv1.LedgerAnnotation] = stored.ReadLedger(f.Ref.String(), f.ippool()).Accept(f.ippool())
		Expect(f.settle().share()).To(Equal("10.0.0.1-10.0.0.2"))
		Expect(f.Pool.ObjectMeta).NotTo(bePaused)
	})

	It("for a copy that may be removed again leave this side its share", func() {
		f := withRange(false).reserve("east", "10.0.0.11-10.0.0.20").pauseForMove(true).settle().arrive().settle()
		Expect(f.Reservations.For(ippoolv1.Moved).IPs().String()).To(Equal("10.0.0.1-10.0.0.10"))
	})

	It("are made of an earlier release's addresses only once its backup's ledger has had them", func() {
		f := withRange(true)
		old := f.ledger()
		old.Rest, old.Range, old.Held = ledger.SetOf(objects.IP(7)), nil, true
		f.ippool().Annotations[ippoolv1.LedgerAnnotation] = old.Encode()
		f.Addresses = append(f.Addresses, facts.Address{
			ObjectMeta: metav1.ObjectMeta{Namespace: "manager", Name: "moved-x", Labels: map[string]string{ippoolv1.MovedFromLabel: "left"}}, IP: objects.IP(7),
		})
		Expect(f.arrive().pauseForMove(true).settle().pauseForMove(false).settle().share()).To(Equal("10.0.0.1-10.0.0.6, 10.0.0.8-10.0.0.20"))
		Expect(f.Pool.ObjectMeta).NotTo(bePaused)
	})

	It("of a later departure are not undone by the arrival before it", func() {
		f := withRange(true).pauseForMove(true).settle().arrive().pauseForMove(false).settle()
		e := f.Reservations.Edit()
		e.Add(stored.NamespaceDeparture(f.Pool, "left"), objects.IPs("10.0.0.7"))
		f.Reservations = f.Reservations.With(e.Changes()...)
		Expect(f.pauseForMove(true).settle().pauseForMove(false).settle().Reservations.IPs().String()).To(Equal("10.0.0.7"))
	})

	DescribeTable("decide whether the target of a shared pool waits for the other namespaces", func(onTarget, reason string) {
		f := withRange(true).reserve("east", "10.0.0.11-10.0.0.20")
		f.addNamespace("stays")
		f.settle().pauseForMove(true).settle().arrive()
		f.IPPools, f.Clusters = f.IPPools[:1], f.Clusters[:1]
		Expect(f.reserve("west", onTarget).pauseForMove(false).settle().condition(ippoolv1.PausedCondition).Reason).To(Equal(reason))
		if reason == ippoolv1.NotPausedReason {
			Expect(f.share()).To(Equal("10.0.0.11-10.0.0.20"))
		}
	},
		Entry("with the source's share reserved", "10.0.0.1-10.0.0.10", ippoolv1.NotPausedReason),
		Entry("with one IP left to both", "10.0.0.1-10.0.0.9", ippoolv1.ArrivingReason),
	)

	It("make a copy wait whose record has an IP that the source has not given up", func() {
		f := withRange(true).reserve("east", "10.0.0.11-10.0.0.20").pauseForMove(true).settle()
		stale := f.request(home)
		stale.Annotations = map[string]string{ippoolv1.RecordAnnotation: stored.Record(f.Ref.String(), stale.Name, objects.IP(5))}
		f.arrive().reserve("west", "10.0.0.1-10.0.0.10").pauseForMove(false).settle()
		Expect(f.condition(ippoolv1.ReadyCondition)).To(because(ippoolv1.WaitingForPinReason, "10.0.0.5, which is reserved by IPReservation west"))
	})

	It("take the place of the addresses with which an earlier release reserved IPs, before those go", func() {
		f := withRange(true)
		f.Addresses = append(f.Addresses, facts.Address{
			ObjectMeta: metav1.ObjectMeta{Namespace: "manager", Name: "moved-x", Labels: map[string]string{ippoolv1.MovedFromLabel: "left"}}, IP: objects.IP(7),
		})
		Expect(InOrder(f.Facts, Decide(f.Facts))[:2]).To(HaveExactElements(HaveField("Verb", WriteReservation), HaveField("Verb", DeleteAddress)))
		Expect(f.settle().Addresses).To(HaveLen(2))
		Expect(f.Reservations).To(ConsistOf(And(HaveField("Spec.Addresses", ConsistOf("10.0.0.7")), HaveField("Labels", HaveKeyWithValue(ippoolv1.MovedFromLabel, "left")))))
	})
})
