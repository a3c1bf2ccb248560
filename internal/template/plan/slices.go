package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// OwnSlice is one of a Cluster's IPSlices, and what lies in it.
type OwnSlice struct {
	*provider.Pool
	// Intruder says what else has one of its addresses, if anything.
	Intruder string
	// Reservations are those on its network.
	Reservations stored.Reservations
	// Inside has the pools that the Cluster's provider has made of its addresses. Unwrapped has those of them that no IPPool names or is named after.
	Inside, Unwrapped []*provider.Pool
}

// addSlices looks after the slices that a Cluster has, whether or not their templates are here. A paused Cluster may be in a move.
func (p *Plan) addSlices(f Facts) {
	for _, slice := range f.Slices {
		p.Fills = true
		template := stored.TemplateOf(slice).Name
		if fill.IsPausedByOthers(f.Cluster) || stored.AnnotatedForMove(slice) || stored.AnnotatedForMove(f.Cluster) || stored.IsDeleting(slice) {
			continue
		}
		step := Step{Subject: ippoolv1.IPPoolTemplateKind + " " + template, Writes: slice.arrive()}
		for _, pool := range slice.Inside {
			if !stored.IsPaused(pool) && !stored.IsDeleting(pool) {
				step.Writes = append(step.Writes, slice.adopt(pool, f.Cluster, len(f.Ranges) > 0)...)
			}
		}
		if slice.Intruder != "" {
			step.Wait = message.Problemf(ippoolv1.RangeTakenReason, "In the Cluster's range, %s too. Give one of the two other addresses. "+
				"If they are on different networks, give them different values of the label %s.", slice.Intruder, ippoolv1.NetworkLabel)
		}
		p.Steps = append(p.Steps, step)
	}
}

// arrive takes a slice that has come by a move off the reservations that said it was elsewhere. Those of the pools in it end with their own holds.
func (s OwnSlice) arrive() []Write {
	e, others := s.Reservations.Edit(), s.Reservations.For(ippoolv1.Moved, ippoolv1.Inherited).In(s.Addresses)
	for _, pool := range s.Inside {
		others = others.Besides(stored.PoolDeparture(pool))
		if stored.IsPaused(pool) {
			return nil
		}
	}
	if e.TakeOff(others, s.Addresses); len(e.Changes()) == 0 {
		return nil
	}
	return []Write{{Verb: Reserve, Reservations: e.Changes()}}
}

// adopt lets a provider's pool serve from the slice, on its network, and wraps it if the Cluster still has a template with outputs.
func (s OwnSlice) adopt(pool *provider.Pool, cluster *clusterv1.Cluster, wraps bool) (writes []Write) {
	if !network.IsIn(pool, s.Ref()) {
		after, e := pool.DeepCopy(), objectmeta.For(pool)
		e.Labels.Put(ippoolv1.InSliceLabel, stored.Token(s.GetName()))
		if _, labelled := pool.GetLabels()[ippoolv1.NetworkLabel]; !labelled {
			e.Labels.Set(ippoolv1.NetworkLabel, s.Network)
		}
		e.Done().ApplyTo(after)
		writes = append(writes, Write{Verb: Patch, Kind: pool.GroupKind.Kind, Before: pool.Unstructured, Object: after})
	}
	if !wraps || !slices.Contains(s.Unwrapped, pool) {
		return writes
	}
	ippool := &ippoolv1.IPPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: pool.GetName(), OwnerReferences: []metav1.OwnerReference{objectmeta.OwnedBy(cluster)}},
		Spec: ippoolv1.IPPoolSpec{
			ClusterName: cluster.Name, ProviderRef: ippoolv1.ProviderReference{APIVersion: pool.GetAPIVersion(), Kind: pool.GroupKind.Kind, Name: pool.GetName()},
		},
	}
	if filter, ok := cluster.Labels[clusterv1.WatchLabel]; ok {
		ippool.Labels = map[string]string{clusterv1.WatchLabel: filter}
	}
	return append(writes, Write{Verb: Create, Kind: ippoolv1.IPPoolKind, Object: ippool})
}
