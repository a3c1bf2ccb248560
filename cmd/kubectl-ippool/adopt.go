package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

func (a *app) adoptCommand() *cobra.Command {
	var apply bool
	cmd := &cobra.Command{
		Use: "adopt [POOL...]", Short: "Print an IPPool for each pool that has none",
		Long: "Print an IPPool for each pool that has none. A cluster-scoped pool gets one in each namespace that uses it, " +
			"or in the current namespace if you name the pool. No machine is touched.",
		Example: "  kubectl ippool adopt -A > pools.yaml\n  kubectl ippool adopt nodes vips -n prod --apply",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: a.completePools,
		RunE: func(cmd *cobra.Command, names []string) error { return a.adopt(cmd.Context(), names, apply) },
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "Create the IPPools")
	a.addAllNamespaces(cmd)
	return cmd
}

func (a *app) adopt(ctx context.Context, names []string, apply bool) error {
	c, snapshot, err := a.snapshot(ctx)
	if err != nil {
		return err
	}
	if apply && !has(ctx, snapshot, ippoolKind) {
		return errNoIPPool
	}
	pools, err := c.named(snapshot.Pools, names)
	if err != nil {
		return err
	}
	wrappers := wrappersFor(snapshot, pools, c.namespace, len(names) > 0)
	if len(wrappers) == 0 {
		a.say("No pool in %s lacks an IPPool.", c.where())
	}
	for _, wrapper := range wrappers {
		if apply {
			if err := c.Create(ctx, wrapper); err != nil {
				return fmt.Errorf("creating IPPool %s; run adopt again for the rest: %w", client.ObjectKeyFromObject(wrapper), err)
			}
			a.printf("IPPool %s created\n", client.ObjectKeyFromObject(wrapper))
			continue
		}
		manifest, err := yaml.Marshal(wrapper)
		if err != nil {
			return err
		}
		a.printf("---\n%s", manifest)
	}
	return nil
}

// wrappersFor returns the IPPools that some of the snapshot's pools lack. Pools that were asked for by name need not be in use.
func wrappersFor(snapshot *observe.Snapshot, pools []observe.Sighting, within string, named bool) []*ippoolv1.IPPool {
	taken := sets.New[client.ObjectKey]()
	for _, pool := range snapshot.Pools {
		for _, p := range pool.IPPools {
			taken.Insert(client.ObjectKeyFromObject(p.IPPool))
		}
		// clusterctl move --to-directory would write Metal3's IPPool and ours to the same file.
		if pool.Ref.Kind == ippoolv1.IPPoolKind {
			taken.Insert(client.ObjectKey{Namespace: pool.Ref.Namespace, Name: pool.Ref.Name})
		}
	}
	var wrappers []*ippoolv1.IPPool
	for _, pool := range pools {
		if !named && len(pool.Claims) == 0 && !snapshot.Catalog.IsSurelyPool(pool.CRD.GroupKind) {
			continue
		}
		namespaces := []string{pool.Ref.Namespace}
		if pool.Kind.ClusterScoped {
			namespaces = slices.DeleteFunc(users(pool, within), func(namespace string) bool { return hasLeft(pool, namespace) })
		}
		if len(namespaces) == 0 && named && within != "" {
			namespaces = []string{within}
		}
		for _, namespace := range namespaces {
			if pool.Concrete == nil || pool.Pool.DeletionTimestamp != nil ||
				slices.ContainsFunc(pool.IPPools, func(p facts.IPPool) bool { return p.Namespace == namespace }) {
				continue
			}
			key := client.ObjectKey{Namespace: namespace, Name: pool.Ref.Name}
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

// hasLeft reports whether all that a namespace has on a cluster-scoped pool is addresses that a move left behind.
func hasLeft(pool observe.Sighting, namespace string) bool {
	return pool.Kind.ClusterScoped && !slices.ContainsFunc(pool.Claims, func(c facts.Claim) bool { return c.Namespace == namespace })
}
