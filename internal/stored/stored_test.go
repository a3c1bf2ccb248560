package stored

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

const pool = "Pool.ipam/range"

func TestARecordOfVersion1OpensOnItsOwnClaimOnly(t *testing.T) {
	// This is what releases have stored: never change it.
	const golden = "10.0.0.11,b79e46764dcf60ca"
	g, ip := NewWithT(t), netip.MustParseAddr("10.0.0.11")
	claim := &metav1.ObjectMeta{Name: "vip", Annotations: map[string]string{ippoolv1.RecordAnnotation: golden}}
	g.Expect(Record(pool, "vip", ip)).To(Equal(golden))
	g.Expect(WantOf(pool, claim)).To(Equal(Want{IP: ip, Recorded: true}))
	g.Expect(WantOf("Pool.ipam/other", claim)).To(BeZero())

	claim.Name, claim.Annotations[ippoolv1.AddressAnnotation] = "clone", " 10.0.0.50,"
	g.Expect(WantOf(pool, claim)).To(Equal(Want{IP: netip.MustParseAddr("10.0.0.50")}))
}

func TestReleasedIPsOfVersion1Open(t *testing.T) {
	// This is what releases have stored: never change it.
	const golden = "2026-12-26T12:00:00Z 10.0.0.1-10.0.0.2, fd00::1"
	g, pool := NewWithT(t), &metav1.ObjectMeta{Annotations: map[string]string{ippoolv1.ReleasedAnnotation: golden}}
	g.Expect(ReleasedOf(pool)).To(And(HaveField("Until.Unix()", int64(1798286400)), HaveField("IPs", HaveLen(2)), HaveField("String()", golden)))
	g.Expect(ReleasedOf(&metav1.ObjectMeta{})).To(BeZero())
}

func TestARecordOutranksAPinUntilTheClaimIsReleased(t *testing.T) {
	ips := rapid.Custom(func(t *rapid.T) netip.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "bytes"))
		return ip.Unmap()
	})
	rapid.Check(t, func(t *rapid.T) {
		g, had, pin := NewWithT(t), ips.Draw(t, "had"), ips.Draw(t, "pin")
		claim := &metav1.ObjectMeta{Name: "vip", Annotations: map[string]string{ippoolv1.AddressAnnotation: " " + pin.StringExpanded() + "\n"}}
		g.Expect(WantOf(pool, claim)).To(Equal(Want{IP: pin}))
		claim.Annotations[ippoolv1.RecordAnnotation] = Record(pool, "vip", had)
		g.Expect(WantOf(pool, claim)).To(Equal(Want{IP: had, Recorded: true}))
		claim.DeletionTimestamp = &metav1.Time{}
		g.Expect(WantOf(pool, claim)).To(BeZero())
		claim.Annotations[clusterctlv1.DeleteForMoveAnnotation] = ""
		g.Expect(WantOf(pool, claim).IP).To(Equal(had))
	})
}

func TestSlicesOfVersion1Open(t *testing.T) {
	// This is what releases have stored: never change it.
	const golden = `{"version":1,"carved":[{"template":{"namespace":"a","name":"nodes"},"cluster":{"namespace":"b","name":"prod"},"clusterUID":"c",` +
		`"network":"d","ranges":"10.0.0.2-10.0.0.9"}],"backups":[{"template":{"namespace":"a","name":"nodes"},"uid":"e","shared":true,"ranges":"10.0.1.1, fd00::1-fd00::9"}]}`
	g := NewWithT(t)
	slices, err := DecodeSlices(golden)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(slices.Backups[0].Ranges.Count()).To(BeEquivalentTo(10))
	slices.Backups = append(slices.Backups, Backup{UID: "empty"})
	g.Expect(slices.Encode()).To(Equal(golden))

	g.Expect(DecodeSlices(golden[:40])).Error().To(MatchError(ContainSubstring("damaged")))
	g.Expect(DecodeSlices(`{"version":2,"carved":7}`)).Error().To(MatchError(ContainSubstring("upgrade")))
}
