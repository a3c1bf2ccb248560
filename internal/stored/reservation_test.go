package stored

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func ips(t rapid.TB, list string) iprange.Set {
	set, err := iprange.ParseList(list)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return set
}

var scattered = rapid.Custom(func(t *rapid.T) iprange.Set {
	r, all := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), []netip.Addr{}
	for range rapid.SampledFrom([]int{1, 5, 700}).Draw(t, "count") {
		all = append(all, netip.AddrFrom4([4]byte{10, 0, byte(r.IntN(16)), byte(r.IntN(256))}), netip.AddrFrom16([16]byte{0: 0xfd, 3: byte(r.IntN(3)), 15: byte(r.IntN(256))}))
	}
	return iprange.Single(all...)
})

func TestThePolicysCIDRsCoverEveryReservedIP(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, set := NewWithT(t), scattered.Draw(t, "ips")
		cidrs := strings.Fields(CIDRsOf(set))
		cover := ips(t, strings.Join(cidrs, ","))
		g.Expect(len(cidrs)).To(BeNumerically("<=", maxCIDRs))
		g.Expect(cover.Covers(set)).To(BeTrue())
		if len(set.CIDRs()) <= maxCIDRs {
			g.Expect(cover).To(Equal(set))
		}
	})
}

func TestEditsToAReservationMakeOneWrite(t *testing.T) {
	g, r := NewWithT(t), NewReservation(ippoolv1.Moved, "dc1", "pool", "")
	e := Reservations{}.Edit()
	e.Add(r, ips(t, "10.0.0.1-10.0.0.5"))
	e.Add(r, ips(t, "10.0.0.6"))
	g.Expect(e.Changes()).To(ConsistOf(And(HaveField("Before", BeNil()), HaveField("After.Spec.Addresses", ConsistOf("10.0.0.1-10.0.0.6")))))

	all := Reservations{}.With(e.Changes()...)
	e = all.Edit()
	e.Add(r, ips(t, "10.0.0.2"))
	g.Expect(e.Changes()).To(BeEmpty())
	e.TakeOff(all, ips(t, "10.0.0.1-10.0.0.3"))
	g.Expect(e.Changes()).To(ConsistOf(HaveField("After.Annotations", HaveKeyWithValue(ippoolv1.CIDRsAnnotation, "10.0.0.4/31 10.0.0.6/32"))))
	e.TakeOff(all, ips(t, "10.0.0.0/24"))
	g.Expect(all.With(e.Changes()...)).To(BeEmpty())
}

func TestATemplatesLedgerOfVersion1(t *testing.T) {
	const golden = `{"version":1,"template":"nodes","uid":"a","carvers":["west"],"slices":"10.0.0.2-10.0.0.9","reserved":"10.0.2.0-10.0.3.255"}`
	g, template := NewWithT(t), &metav1.ObjectMeta{Name: "nodes", UID: "a", Annotations: map[string]string{ippoolv1.LedgerAnnotation: golden}}
	want := NewTemplateLedger(template, []string{"west"}, ips(t, "10.0.0.2-10.0.0.9"), ips(t, "10.0.2.0/23"))
	g.Expect(want.Encode()).To(Equal(golden))
	for uid, wantOrigin := range map[types.UID]Origin{"a": Original, "b": Copy} {
		template.UID = uid
		got, origin, err := ReadTemplateLedger(template)
		g.Expect(got, err).To(Equal(want))
		g.Expect(origin).To(Equal(wantOrigin))
	}
	template.Annotations[ippoolv1.LedgerAnnotation] = `{"version":2}`
	_, _, err := ReadTemplateLedger(template)
	g.Expect(err).To(MatchError(ContainSubstring("upgrade")))
}

func TestACopiedLedgerIsRestoredUnlessItWasFrozenForTheMoveThatBroughtIt(t *testing.T) {
	g := NewWithT(t)
	read := func(held bool, own ledger.Set, writer string) Ledger {
		return ReadLedger("pool", &metav1.ObjectMeta{
			Name: "ippool", UID: "copy", Annotations: map[string]string{ippoolv1.LedgerAnnotation: ledger.Ledger{IPPool: "ippool", Pool: "pool", Held: held, Own: own}.Encode()},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: writer, FieldsV1: metav1.NewFieldsV1(`{"f:` + ippoolv1.LedgerAnnotation + `":{}}`)}},
		})
	}
	own := ledger.SetOf(netip.MustParseAddr("10.0.0.1"))
	g.Expect(read(true, own, ippoolv1.FieldManager).Restored).To(BeFalse())
	g.Expect(read(false, ledger.Set{}, ippoolv1.FieldManager).Restored).To(BeFalse(), "an empty pool moves without a hold")
	g.Expect(read(false, own, ippoolv1.FieldManager).Restored).To(BeTrue())
	g.Expect(read(true, own, "clusterctl").Restored).To(BeTrue())
	frozen := read(true, own, "clusterctl")
	frozen.Accepted = true
	g.Expect(frozen.Accept(&metav1.ObjectMeta{})).NotTo(Equal(frozen.Encode()), "or the annotation would keep its owner")

	byVelero := &metav1.ObjectMeta{Name: "ippool", UID: "copy", Labels: map[string]string{"velero.io/restore-name": "monday"}}
	byVelero.Annotations = map[string]string{ippoolv1.LedgerAnnotation: frozen.Encode()}
	g.Expect(ReadLedger("pool", byVelero).Restored).To(BeTrue())
	byVelero.Annotations[ippoolv1.LedgerAnnotation] = frozen.Accept(byVelero)
	g.Expect(ReadLedger("pool", byVelero).Restored).To(BeFalse())
}
