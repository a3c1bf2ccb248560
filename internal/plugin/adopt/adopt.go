// Package adopt finds the IPPools that pools lack. It has no client.
package adopt

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
)

// IPPools returns the IPPools that some of the snapshot's pools lack. Pools that were asked for by name need not be in use.
func IPPools(snapshot *observe.Snapshot, pools []observe.Sighting, within string, named bool) []*ippoolv1.IPPool {
	taken := sets.New[types.NamespacedName]()
	for _, pool := range snapshot.Pools {
		for _, p := range pool.IPPools {
			taken.Insert(types.NamespacedName{Namespace: p.Namespace, Name: p.Name})
		}
		// clusterctl move --to-directory would write Metal3's IPPool and ours to the same file.
		if pool.Ref.Kind == ippoolv1.IPPoolKind {
			taken.Insert(types.NamespacedName{Namespace: pool.Ref.Namespace, Name: pool.Ref.Name})
		}
	}
	var wrappers []*ippoolv1.IPPool
	for _, pool := range pools {
		if !named && len(pool.Claims) == 0 && !snapshot.Catalog.IsSurelyPool(pool.CRD.GroupKind) {
			continue
		}
		namespaces := []string{pool.Ref.Namespace}
		if pool.Kind.ClusterScoped {
			x := facts.NewIndex(pool.Facts)
			namespaces = slices.DeleteFunc(x.Occupied(within), func(namespace string) bool { return !x.NeedsIPPool(x.Namespace(namespace)) })
		}
		if len(namespaces) == 0 && named && within != "" {
			namespaces = []string{within}
		}
		for _, namespace := range namespaces {
			if pool.Concrete == nil || pool.Pool.DeletionTimestamp != nil ||
				slices.ContainsFunc(pool.IPPools, func(p facts.IPPool) bool { return p.Namespace == namespace }) {
				continue
			}
			key := types.NamespacedName{Namespace: namespace, Name: pool.Ref.Name}
			for n := 2; taken.Has(key); n++ {
				key.Name = fmt.Sprintf("%s-%d", strings.TrimRight(pool.Ref.Name[:min(len(pool.Ref.Name), 240)], "."), n)
			}
			taken.Insert(key)
			wrappers = append(wrappers, &ippoolv1.IPPool{
				TypeMeta:   metav1.TypeMeta{APIVersion: ippoolv1.GroupVersion.String(), Kind: ippoolv1.IPPoolKind},
				ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
				Spec:       ippoolv1.IPPoolSpec{ProviderRef: ippoolv1.ProviderReference{APIVersion: pool.Concrete.GetAPIVersion(), Kind: pool.Ref.Kind, Name: pool.Ref.Name}},
			})
		}
	}
	return wrappers
}
