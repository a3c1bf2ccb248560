package guard

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

// standIn is an API server with one claim and no address.
type standIn struct {
	claim    *ipamv1.IPAddressClaim
	admitted []stored.Admission
}

func (*standIn) Reread(metav1.Object) (metav1.Object, error)                    { return nil, nil }
func (*standIn) Labelled(string) ([]metav1.Object, error)                       { return nil, nil }
func (s *standIn) Claim(corev1.ObjectReference) (*ipamv1.IPAddressClaim, error) { return s.claim, nil }
func (s *standIn) Admitted() ([]stored.Admission, error)                        { return slices.Clone(s.admitted), nil }

func (s *standIn) Admit(all []stored.Admission) (bool, error) {
	s.admitted = all
	return true, nil
}

func TestALostAddressKeepsItsIPAlthoughTheInventoryLacksTheRecord(t *testing.T) {
	pools := []*provider.Pool{objects.Pool("a", "pool", "", "10.0.0.1-10.0.0.9")}
	for name, c := range map[string]struct {
		record stored.Want
		want   netip.Addr
	}{
		"the claim has its record":      {stored.Want{IP: objects.IP(1), Recorded: true}, objects.IP(2)},
		"the record has been taken off": {stored.Want{}, objects.IP(1)},
	} {
		g, pool, inventory, now := NewWithT(t), pools[0], objects.Inventory(pools), time.Now()
		server := &standIn{claim: objects.Claim(pool, "node", c.record)}
		r := Request{Claim: network.Claim{Pool: pool.Ref(), Namespace: "a", Name: "other"}, Choice: objects.IP(1), Replaceable: true}
		g.Expect(IsPlain(r, pool, inventory, slices.Values(pools), server)).To(BeTrue(), name)

		g.Expect(Lose(corev1.ObjectReference{UID: server.claim.UID}, objects.IP(1), pool, server, now)).To(Succeed(), name)

		g.Expect(IsPlain(r, pool, inventory, slices.Values(pools), server)).To(BeFalse(), name)
		g.Expect(Admit(r, pool, inventory, server, now.Add(AdmittedFor/2))).To(Equal(c.want), name)
	}
}

func TestAnAddressIsNotDeletedWhileTheListIsFull(t *testing.T) {
	g, pool, server, now := NewWithT(t), objects.Pool("a", "pool", "", "10.0.0.1-10.0.0.9"), &standIn{}, time.Now()
	lose := func(i int, at time.Time) error {
		return Lose(corev1.ObjectReference{UID: types.UID(fmt.Sprint(i))}, objects.IP(1), pool, server, at)
	}
	for i := range maxListed {
		g.Expect(lose(i, now)).To(Succeed())
	}
	g.Expect(lose(maxListed, now)).To(MatchError(ContainSubstring("try again in 30s")))
	g.Expect(lose(maxListed, now.Add(AdmittedFor+time.Second))).To(Succeed())
}
