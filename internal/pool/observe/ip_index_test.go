package observe

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
)

func TestTheIndexHasWhatTheEventsLeave(t *testing.T) {
	ips := []string{"10.0.0.1", "fd00::1", "FD00:0::1"}
	rapid.Check(t, func(t *rapid.T) {
		index, byName := NewAddressIndex(), map[int]*ipamv1.IPAddress{}
		for n, name := range rapid.SliceOf(rapid.IntRange(0, 3)).Draw(t, "names") {
			before, after := byName[name], &ipamv1.IPAddress{Spec: ipamv1.IPAddressSpec{Address: rapid.SampledFrom(ips).Draw(t, "ip")}}
			switch after.UID, byName[name] = types.UID(fmt.Sprint(n)), after; {
			case before == nil:
				index.OnAdd(after, false)
			case rapid.Bool().Draw(t, "replaced"):
				index.OnUpdate(before, after)
			default:
				index.OnDelete(cache.DeletedFinalStateUnknown{Obj: before})
				delete(byName, name)
			}
		}
		for _, text := range ips {
			ip := netip.MustParseAddr(text)
			want := slices.DeleteFunc(slices.Collect(maps.Values(byName)), func(a *ipamv1.IPAddress) bool { return netip.MustParseAddr(a.Spec.Address) != ip })
			NewWithT(t).Expect(index.With(ip)).To(ConsistOf(want))
		}
	})
}
