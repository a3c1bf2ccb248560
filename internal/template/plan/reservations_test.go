package plan

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

// carving returns a template on 10.0.0.0/24 in the management cluster "here", with the ledger of a source if one is given.
func carving(t *testing.T, source *stored.TemplateLedger, annotations map[string]string) Carving {
	template := &ippoolv1.IPPoolTemplate{ObjectMeta: objects.Meta("fleet", "nodes")}
	template.Spec.Carve, template.Annotations = &ippoolv1.Carve{From: []string{"10.0.0.0/24"}, AddressCount: 8}, annotations
	if source != nil {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, ippoolv1.LedgerAnnotation, source.Encode())
	}
	parsed, errs := stamp.Parse(template)
	NewWithT(t).Expect(errs).To(BeEmpty())
	return Carving{Template: parsed, Site: "here"}
}

func ledgerFrom(site, taken, reserved string) *stored.TemplateLedger {
	return new(stored.NewTemplateLedger(&metav1.ObjectMeta{Name: "nodes", UID: "original"}, []string{site}, objects.IPs(taken), objects.IPs(reserved)))
}

func sliceCarvedBy(site, addresses string) *provider.Pool {
	pool := objects.Pool("tenant", "prod-nodes", "", addresses)
	pool.SetLabels(map[string]string{ippoolv1.TemplateLabel: "nodes", ippoolv1.TemplateNamespaceLabel: "fleet"})
	pool.SetAnnotations(map[string]string{ippoolv1.CarvedByAnnotation: site})
	return pool
}

func (c Carving) withShare(addresses string) Carving {
	c.Reservations = c.Reservations.With(stored.ReservationChange{After: stored.ReadReservation(objects.Reservation("theirs", "", addresses))})
	return c
}

// byManager returns what the manager has reserved after the bookkeeping.
func (c Carving) byManager() string {
	return c.Reservations.With(KeepBooks(c).Reservations...).For(ippoolv1.Inherited, ippoolv1.Contested).IPs().String()
}

func TestAListOnATemplateIsReservedButForTheSlicesThatAreHere(t *testing.T) {
	g, c := NewWithT(t), carving(t, nil, map[string]string{ippoolv1.ReservedAnnotation: "10.0.0.0-10.0.0.15"})
	c.Pools = []*provider.Pool{sliceCarvedBy("", "10.0.0.8-10.0.0.15"), objects.Pool("tenant", "made-again", "", "10.0.0.0-10.0.0.7")}
	g.Expect(c.byManager()).To(Equal("10.0.0.0-10.0.0.7"))
	g.Expect(KeepBooks(c)).To(And(HaveField("Frees", true), HaveField("Noted", ConsistOf(c.Pools[0]))))
}

func TestACopyInheritsWhatItsSourceCouldNotCarve(t *testing.T) {
	g, c := NewWithT(t), carving(t, ledgerFrom("there", "10.0.0.8-10.0.0.15", "10.0.0.0-10.0.0.7, 10.0.0.128/25"), nil)
	c.Pools = []*provider.Pool{sliceCarvedBy("there", "10.0.0.0-10.0.0.7")}
	g.Expect(c.byManager()).To(Equal("10.0.0.8-10.0.0.15, 10.0.0.128-10.0.0.255"))
	g.Expect(c.withShare("10.0.0.0/25").byManager()).To(BeEmpty(), "what the source has reserved is this side's share")
	g.Expect(c.withShare("10.0.0.100").byManager()).To(HaveSuffix("10.0.0.128-10.0.0.255"))
	g.Expect(KeepBooks(c).Ledger.Carvers).To(Equal([]string{"there", "here"}))
}

func TestAStrangersSliceContestsTheRangeUntilItIsExplained(t *testing.T) {
	g, c := NewWithT(t), carving(t, nil, nil)
	for _, carvers := range []string{"here", "there, here", ""} {
		c.Pools = []*provider.Pool{sliceCarvedBy(carvers, "10.0.0.0-10.0.0.7")}
		g.Expect(c.byManager()).To(BeEmpty(), carvers)
	}
	c.Pools = []*provider.Pool{sliceCarvedBy("there", "10.0.0.0-10.0.0.7"), objects.Pool("tenant", "vips", "", "10.0.0.250-10.0.0.255")}
	g.Expect(c.withShare("10.0.0.0/25").byManager()).To(BeEmpty())
	g.Expect(c.byManager()).To(Equal("10.0.0.0-10.0.0.249"))

	c.Reservations, c.Pools = c.Reservations.With(KeepBooks(c).Reservations...), nil
	g.Expect(c.byManager()).NotTo(BeEmpty(), "the proof outlasts the slice")
	g.Expect(c.withShare("10.0.0.128/25").byManager()).NotTo(BeEmpty())
	g.Expect(c.withShare("10.0.0.0/25").byManager()).To(BeEmpty())
	for site, reserved := range map[string]string{"there": "", "elsewhere": "10.0.0.0-10.0.0.249"} {
		c.Template = carving(t, ledgerFrom(site, "", ""), nil).Template
		g.Expect(c.byManager()).To(Equal(reserved), "a template from %s", site)
	}
}

func TestOnlyTheBackupsOfDeletedTemplatesAreConverted(t *testing.T) {
	backups := []stored.Backup{
		{UID: "gone", Network: "dc1", Ranges: stored.Ranges{Set: objects.IPs("10.0.0.0/29")}}, {UID: "here", Ranges: stored.Ranges{Set: objects.IPs("10.0.1.0/29")}},
	}
	changes := ConvertBackups(backups, []ippoolv1.IPPoolTemplate{{ObjectMeta: metav1.ObjectMeta{UID: "here"}}}, nil, nil)
	NewWithT(t).Expect(changes).To(ConsistOf(And(HaveField("After.Spec.Addresses", ConsistOf("10.0.0.0-10.0.0.7")), HaveField("After.Network()", "dc1"))))
}

func TestATemplateThatComesBackAheadOfItsSliceKeepsItsShare(t *testing.T) {
	c := carving(t, ledgerFrom("there", "10.0.0.0-10.0.0.7", "10.0.0.8-10.0.0.127"), nil).withShare("10.0.0.128/25")
	NewWithT(t).Expect(c.byManager()).To(Equal("10.0.0.0-10.0.0.7"))
}

func TestOnlyOneSideCarvesAfterATemplateIsCopied(t *testing.T) {
	g, source := NewWithT(t), carving(t, nil, nil)
	source.Site, source.Pools = "there", []*provider.Pool{sliceCarvedBy("there", "10.0.0.0-10.0.0.7")}
	withTenant := KeepBooks(source).Ledger
	target := carving(t, &withTenant, nil)
	g.Expect(target.Template.Listed()).To(Equal(target.Template.From))
	g.Expect(target.byManager()).To(Equal("10.0.0.0-10.0.0.255"), "the source goes on for its tenant")
	g.Expect(target.withShare("10.0.0.0/25").byManager()).To(BeEmpty())

	source.Pools, source.Reservations = nil, source.Reservations.With(Departure(source)...)
	g.Expect(source.byManager()).To(Equal("10.0.0.0-10.0.0.255"), "GitOps may make the template again")
	g.Expect(KeepBooks(source).Ledger.Reserved.Set).To(BeEmpty(), "another template on the range may follow it")
	source.Template = carving(t, new(KeepBooks(carving(t, ledgerFrom("there", "", ""), nil)).Ledger), nil).Template
	g.Expect(source.byManager()).To(BeEmpty(), "it has come back")
}
