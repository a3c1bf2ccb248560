package stamp

import (
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Capacity counts a template's addresses. own has its slices in this management cluster, and taken all that it may not carve.
// room is the number of further Clusters of the default size that are sure to be served.
func (t *Template) Capacity(own, taken iprange.Set) (all ippoolv1.AddressCounts, subnets []ippoolv1.SubnetStatus, room int64) {
	var total, used, free int64
	var rooms []int64
	add := func(sum *int64, n int64) { *sum = min(*sum+n, ippoolv1.MaxAddressCount) }
	for _, s := range t.subnets {
		layout := t.Layout(s.apply(t.Base()).Spec)
		usable := s.from.Without(layout.Excluded).Without(iprange.Single(layout.Gateway))
		count := func(set iprange.Set) int64 { return carve.CountHosts(set, layout.Prefix) }
		status := ippoolv1.SubnetStatus{
			Name: s.name, Closed: new(s.closed), Carved: new(count(usable.Intersect(own))), Reserved: new(count(usable.Intersect(taken).Without(own))),
			Free: new(count(usable.Without(taken).Without(own))), RoomForClusters: new(int64(0)),
		}
		if !s.closed {
			*status.RoomForClusters = t.Shape().CountSlices(carve.Usable(s.from, layout).Without(taken).Without(own), layout.Prefix, int64(t.Spec.Carve.AddressCount))
			rooms = append(rooms, *status.RoomForClusters)
		}
		add(&total, count(usable))
		add(&used, *status.Carved+*status.Reserved)
		add(&free, *status.Free)
		add(&room, *status.RoomForClusters)
		subnets = append(subnets, status)
	}
	// A Cluster that picks its subnet waits as soon as that one is full.
	if t.Spec.Carve.SubnetVariable != "" && len(rooms) > 0 {
		room = slices.Min(rooms)
	}
	return ippoolv1.AddressCounts{Total: &total, Used: &used, Free: &free}, subnets, room
}

// OpenSubnets returns, for each subnet that new slices may lie in, the addresses that a slice can have.
func (t *Template) OpenSubnets() (all []iprange.Set) {
	for _, s := range t.subnets {
		if !s.closed {
			all = append(all, carve.Usable(s.from, t.Layout(s.apply(t.Base()).Spec)))
		}
	}
	return all
}
