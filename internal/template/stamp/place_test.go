package stamp

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// stampedPool is a Cluster's pool in a fleet.
type stampedPool struct {
	spec Spec
	// live has the IPs that claims have.
	live iprange.Set
}

// fleet is a template, its pools, and the slices that have moved away.
type fleet struct {
	*Template
	// address gives an IP by the number of its subnet and its number in there.
	address  func(subnet, host int) string
	prefix   int32
	pools    map[int]*stampedPool
	departed []iprange.Set
	// created counts the Clusters, and added the subnets.
	created, added int
}

func newFleet(t *rapid.T) *fleet {
	f := &fleet{pools: map[int]*stampedPool{}, prefix: 26, address: func(subnet, host int) string { return fmt.Sprintf("10.0.%d.%d", subnet, host) }}
	if rapid.Bool().Draw(t, "IPv6") {
		f.prefix, f.address = 122, func(subnet, host int) string { return fmt.Sprintf("fd00::%x:%x", subnet, host) }
	}
	var err error
	f.Template, err = parse(fmt.Sprintf("{prefix: %d, gateway: %q}", f.prefix, f.address(0, 1)), fmt.Sprintf("carve: {from: [%q], addressCount: %d, keepFree: %d, maxAddressCount: 12}",
		f.drawRange(t, 0), rapid.IntRange(1, 8).Draw(t, "addressCount"), rapid.IntRange(1, 3).Draw(t, "keepFree")))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return f
}

func (f *fleet) drawRange(t *rapid.T, subnet int) string {
	from := rapid.IntRange(0, 63).Draw(t, "from")
	return f.address(subnet, from) + "-" + f.address(subnet, rapid.IntRange(from, 63).Draw(t, "to"))
}

func (f *fleet) drawPool(t *rapid.T) int {
	if len(f.pools) == 0 {
		t.Skip()
	}
	return rapid.SampledFrom(slices.Sorted(maps.Keys(f.pools))).Draw(t, "pool")
}

func (f *fleet) drawSubnet(t *rapid.T) int {
	if len(f.Spec.Carve.Subnets) == 0 {
		t.Skip()
	}
	return rapid.IntRange(0, len(f.Spec.Carve.Subnets)-1).Draw(t, "subnet")
}

func (f *fleet) layout(pool int) provider.Layout {
	return f.Layout(f.pools[pool].spec)
}

// taken returns the slices that are here, and those together with the ones that have left.
func (f *fleet) taken() (own, all iprange.Set) {
	for pool := range f.pools {
		own = own.Union(f.layout(pool).Addresses)
	}
	return own, own.Union(slices.Concat(f.departed...))
}

func (f *fleet) free() iprange.Set {
	_, taken := f.taken()
	return f.From.Without(taken)
}

// edit applies a change of the template, unless the webhook would refuse it.
func (f *fleet) edit(change func(*ippoolv1.Carve)) {
	manifest := f.DeepCopy()
	change(manifest.Spec.Carve)
	_, taken := f.taken()
	if next, errs := Parse(manifest); len(errs) == 0 && len(next.CheckUpdate(f.Template, taken)) == 0 {
		f.Template = next
	}
}

func (f *fleet) create(t *rapid.T) {
	if want, slice, err := f.Place(class, clusterWith("", ""), f.free()); err == nil {
		s, _ := f.subnetWith(slice)
		NewWithT(t).Expect(s.closed).To(BeFalse(), "a new slice is in a closed subnet")
		f.created++
		f.pools[f.created] = &stampedPool{spec: want.Spec.WithAddresses(slice)}
	}
}

// claim gives one more IP to a pool's claims, and lets the pool grow.
func (f *fleet) claim(t *rapid.T) {
	g, i := NewWithT(t), f.drawPool(t)
	pool, layout := f.pools[i], f.layout(i)
	pool.live = pool.live.Union(carve.Runs.Slice(layout.Allocatable().Without(pool.live), provider.Layout{Prefix: layout.Prefix}, 1))
	want, err := f.RenderFor(class, clusterWith("", ""), layout.Addresses)
	g.Expect(err).NotTo(HaveOccurred())
	count, atMost := f.Headroom(layout, pool.live.Count())
	if count == 0 {
		return
	}
	more, _ := f.Extend(layout, want, f.free(), 1, count)
	if pool.spec = pool.spec.WithAddresses(more); atMost == nil && more.Count() == count {
		g.Expect(f.layout(i).Allocatable().Without(pool.live).Count()).To(BeEquivalentTo(f.Spec.Carve.KeepFree))
	}
}

func (f *fleet) check(t *rapid.T) {
	g, all := NewWithT(t), slices.Clone(f.departed)
	for i, pool := range f.pools {
		layout := f.layout(i)
		all = append(all, layout.Addresses)
		g.Expect(pool.live.Without(layout.Allocatable())).To(BeEmpty(), "a live IP has left its slice")
		g.Expect(layout.Addresses.Count()).To(BeNumerically("<=", f.Spec.Carve.MaxAddressCount))
		g.Expect(carve.CountHosts(layout.Addresses.Intersect(iprange.Of(carve.SubnetOf(layout.Gateway, layout.Prefix))), layout.Prefix)).
			To(Equal(layout.Addresses.Count()), "a slice is outside its gateway's subnet")
		g.Expect(layout.Addresses.Contains(layout.Gateway)).To(BeFalse())
		want, err := f.RenderFor(class, clusterWith("", ""), layout.Addresses)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(f.Layout(want.Spec).Gateway).To(Equal(layout.Gateway), "an edit has changed what a live pool is to be")
	}
	var seen iprange.Set
	for _, slice := range all {
		g.Expect(slice.Intersect(seen)).To(BeEmpty(), "two slices overlap")
		seen = seen.Union(slice)
	}
}

func TestSlicesStayApartAndKeepTheirIPsInAnyOrderOfChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, f := NewWithT(t), newFleet(t)
		t.Repeat(map[string]func(*rapid.T){
			"": f.check, "create": f.create, "claim": f.claim,
			"delete": func(t *rapid.T) { delete(f.pools, f.drawPool(t)) },
			"move away": func(t *rapid.T) {
				i := f.drawPool(t)
				f.departed = append(f.departed, f.layout(i).Addresses)
				delete(f.pools, i)
			},
			"append a subnet": func(t *rapid.T) {
				f.added++
				s := ippoolv1.Subnet{Name: fmt.Sprint(f.added), From: []string{f.drawRange(t, f.added)}, Prefix: f.prefix, Gateway: f.address(f.added, rapid.IntRange(1, 62).Draw(t, "gateway"))}
				f.edit(func(c *ippoolv1.Carve) { c.Subnets = append(c.Subnets, s) })
			},
			"append a range": func(t *rapid.T) {
				i, more := f.drawSubnet(t), f.drawRange(t, rapid.IntRange(0, f.added).Draw(t, "in"))
				f.edit(func(c *ippoolv1.Carve) { c.Subnets[i].From = append(c.Subnets[i].From, more) })
			},
			"close or open": func(t *rapid.T) {
				i, closed := f.drawSubnet(t), rapid.Bool().Draw(t, "closed")
				f.edit(func(c *ippoolv1.Carve) { c.Subnets[i].Closed = &closed })
			},
			"remove a subnet": func(t *rapid.T) {
				i := f.drawSubnet(t)
				f.edit(func(c *ippoolv1.Carve) { c.Subnets = slices.Delete(c.Subnets, i, i+1) })
			},
		})

		own, taken := f.taken()
		_, subnets, room := f.Capacity(own, taken)
		var carved, reserved int64
		for _, s := range subnets {
			carved, reserved = carved+*s.Carved, reserved+*s.Reserved
		}
		g.Expect([]int64{carved, reserved}).To(Equal([]int64{own.Count(), taken.Without(own).Count()}))
		fitted, free := int64(0), f.free()
		for ; ; fitted++ {
			_, slice, err := f.Place(class, clusterWith("", ""), free)
			if err != nil {
				break
			}
			free = free.Without(slice)
		}
		g.Expect(room).To(Equal(fitted), "the room for Clusters is what can be carved")
	})
}

func TestTheRoomForClustersCountsEachSubnetOfALargeRange(t *testing.T) {
	for from, want := range map[string]int64{"10.0.0.0/16": 256 * 2, "10.0.0.200-10.0.3.100": 2*2 + 1, "fd00::/48": ippoolv1.MaxAddressCount} {
		template, err := parse("{prefix: 24}", fmt.Sprintf("carve: {from: [%q], addressCount: 100}", from))
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		_, _, room := template.Capacity(nil, nil)
		NewWithT(t).Expect(room).To(Equal(want), from)
	}
}
