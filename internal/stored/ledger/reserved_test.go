package ledger

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func TestVersion2IsWrittenOnlyForReservedIPs(t *testing.T) {
	g := NewWithT(t)
	span, _ := iprange.Parse("10.0.0.0/24")
	l := Ledger{IPPool: "ippool", Pool: "pool", Written: time.UnixMilli(1).UTC(), Range: span, Gives: "a", Returns: "b"}
	g.Expect(l.Encode()).To(HavePrefix(`{"version":1,`))

	l.Reserved, _ = iprange.Parse("10.0.0.7", "10.0.0.128/25")
	golden, err := os.ReadFile("testdata/v2-reserved.json")
	g.Expect(l.Encode(), err).To(Equal(strings.TrimSpace(string(golden))))
	read, err := Decode(string(golden))
	g.Expect(read.SameAs(l), err).To(BeTrue())
}

func TestNoReservedIPIsLostForWantOfRoom(t *testing.T) {
	r, ips := rand.New(rand.NewPCG(1, 1)), make([]netip.Addr, 8000)
	for i := range ips {
		ips[i] = netip.AddrFrom16([16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.Uint64()), r.Uint64())))
	}
	all := iprange.Single(ips...)
	read, err := Decode(Ledger{Reserved: all}.Encode())
	NewWithT(t).Expect(read.Reserved.Covers(all), err).To(BeTrue())
}
