package provider

import (
	"cmp"
	"net/netip"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// inClusterObservation is what all of the in-cluster provider's kinds have in common.
func inClusterObservation(pool *unstructured.Unstructured) Observation {
	o := Observation{NotReady: notReady(pool), WakesClaims: true, AddressesAreTheRecord: true, ClaimFinalizer: ipamGroup + "/ReleaseAddress"}
	if counts := read[inclusterv1.InClusterIPPoolStatus](pool, "status").Addresses; counts != nil {
		o.Total, o.Free = new(int64(counts.Total)), new(int64(counts.Free))
	}
	return o
}

type inCluster struct{}

func (inCluster) Observe(pool *unstructured.Unstructured) Observation {
	o := inClusterObservation(pool)
	o.Layout, o.ExclusionsField = generic{}.Observe(pool).Layout, "excludedAddresses"
	grace, _, _ := unstructured.NestedInt64(pool.Object, "spec", "addressReuseGracePeriodSeconds")
	o.ReuseGracePeriod = time.Duration(grace) * time.Second
	if allocates, _, _ := unstructured.NestedBool(pool.Object, "spec", "allocateReservedIPAddresses"); !allocates && len(o.Addresses) > 0 {
		// IPv6 has no broadcast address.
		subnet := netipx.RangeOfPrefix(netip.PrefixFrom(o.Addresses[0].From(), o.Prefix).Masked())
		if o.Boundaries = iprange.Single(subnet.From()); subnet.From().Is4() {
			o.Boundaries = o.Boundaries.Union(iprange.Single(subnet.To()))
		}
	}
	return o
}

// inClusterPrefixes hands out whole IPv6 prefixes. Its gateway takes none of them.
type inClusterPrefixes struct{}

const defaultAllocationPrefix = 64

func (inClusterPrefixes) Observe(pool *unstructured.Unstructured) Observation {
	spec := read[struct {
		Prefixes []string `json:"prefixes"`
		Excluded []string `json:"excludedPrefixes"`
		Length   int      `json:"allocationPrefixLength"`
	}](pool, "spec")
	o := inClusterObservation(pool)
	o.ExclusionsField = "excludedPrefixes"
	o.Layout = Layout{Addresses: ranges(spec.Prefixes...), Excluded: ranges(spec.Excluded...), AllocationPrefix: cmp.Or(spec.Length, defaultAllocationPrefix)}
	return o
}

// Exclude adds to the exclusions of a pool that has an ExclusionsField.
func Exclude(obj *unstructured.Unstructured, ips iprange.Set) error {
	pool, entries := Read(obj), ips.Strings()
	if pool.AllocationPrefix != 0 {
		entries = ips.CIDRs()
	}
	excluded, _, _ := unstructured.NestedStringSlice(obj.Object, "spec", pool.ExclusionsField)
	return unstructured.SetNestedStringSlice(obj.Object, append(excluded, entries...), "spec", pool.ExclusionsField)
}
