package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// printRetained lists what has outlived its Cluster, with the command that frees it.
func (a *app) printRetained(ctx context.Context, c *cluster, snapshot *observe.Snapshot) error {
	var clusters clusterv1.ClusterList
	if err := c.List(ctx, &clusters, client.InNamespace(c.namespace)); err != nil {
		return err
	}
	present := sets.New[client.ObjectKey]()
	for i := range clusters.Items {
		present.Insert(client.ObjectKeyFromObject(&clusters.Items[i]))
	}
	rows := [][]string{{"RETAINED FOR", "ADDRESSES", "FREE IT WITH"}}
	add := func(obj metav1.Object, addresses, resources string) {
		key := client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetLabels()[ippoolv1.RetainedForLabel]}
		if stored.IsRetained(obj) && !present.Has(key) && cmp.Or(c.namespace, key.Namespace) == key.Namespace {
			rows = append(rows, []string{key.Name, addresses, fmt.Sprintf("kubectl delete %s %s -n %s", resources, obj.GetName(), key.Namespace)})
		}
	}
	for _, slice := range snapshot.Inventory.Slices() {
		add(slice, slice.Addresses.String(), "ipslices.cluster.x-k8s.io")
	}
	for _, pool := range snapshot.Pools {
		if pool.Concrete != nil {
			add(pool.Concrete, cmp.Or(pool.Concrete.Addresses.String(), "-"), "ippools.cluster.x-k8s.io,"+pool.Kind.Resource)
		}
		for _, ns := range facts.NewIndex(pool.Facts).Namespaces {
			for _, claim := range ns.Claims {
				ip := "-"
				if claim.Address != nil {
					ip = claim.Address.IP.String()
				}
				add(claim.Claim, ip, "ipaddressclaims.ipam.cluster.x-k8s.io")
			}
		}
	}
	if slices.SortFunc(rows[1:], slices.Compare); len(rows) > 1 {
		a.printf("\n")
		table(a.out, rows)
	}
	return nil
}
