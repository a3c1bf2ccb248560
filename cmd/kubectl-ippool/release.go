package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/release"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// managerPatience is how long the manager may go without finishing an IPPool before it is taken to be gone.
const managerPatience = 5 * time.Second

// releaser takes the manager's marks off the pools in one namespace, or in all.
type releaser struct {
	*app
	*cluster
	release.Scope
	dryRun bool
}

func (a *app) releaseCommand() *cobra.Command {
	r := &releaser{app: a}
	cmd := &cobra.Command{
		Use: "release [POOL...]", Short: "Delete the IPPools, and take every mark and pause of the manager's off",
		Long: "Delete the IPPools, and take every mark and pause of the manager's off the pools and claims. It works with or without the manager, " +
			"changes no IP, excludes from each pool what IPReservations keep from it, and lists the machines that still depend on the redirect.",
		Example: "  kubectl ippool release -A --dry-run\n  kubectl ippool release nodes -n prod",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: a.completePools,
		RunE: func(cmd *cobra.Command, names []string) error { return r.run(cmd.Context(), names) },
	}
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "Print what would be done")
	cmd.Flags().BoolVar(&r.Force, "force", false, "Release pools that a move holds as well. Two management clusters can then hand out the same IP")
	a.addAllNamespaces(cmd)
	return cmd
}

func (r *releaser) run(ctx context.Context, names []string) error {
	c, snapshot, err := r.app.snapshot(ctx)
	if err != nil {
		return err
	}
	r.cluster, r.Namespace = c, c.namespace
	if r.Installed, err = c.hasManager(ctx); err != nil {
		return err
	}

	pools, err := c.named(snapshot.Pools, names)
	if err != nil {
		return err
	}

	chosen, kept := sets.New[provider.Ref](), 0
	for _, pool := range pools {
		if pool.Kind.ClusterScoped && c.namespace != "" && len(facts.NewIndex(pool.Facts).Occupied(c.namespace)) == 0 {
			continue
		}
		if why := r.MustKeep(snapshot.Catalog, pool); why != "" {
			r.say("Keeping %s %s: %s", pool.Ref.Kind, pool.Ref.Name, why)
			kept++
			continue
		}
		chosen.Insert(pool.Ref)
		if err := r.exclude(ctx, pool); err != nil {
			return err
		}
		if err := r.deleteIPPools(ctx, pool); err != nil {
			return err
		}
	}
	// A dry run is the first step of an uninstall, whose later steps release the pools that are kept for now.
	dependants := r.dependants(ctx, snapshot, slices.DeleteFunc(pools, func(pool observe.Sighting) bool { return !r.dryRun && !chosen.Has(pool.Ref) }))
	if !r.dryRun {
		// A running manager takes its marks off itself. To race it could make it put some back.
		if err := r.awaitManager(ctx); err != nil {
			return err
		}
		if snapshot, err = c.snapshot(ctx); err != nil {
			return err
		}
	}
	snapshot.Pools = slices.DeleteFunc(snapshot.Pools, func(pool observe.Sighting) bool { return !chosen.Has(pool.Ref) })
	for _, pool := range snapshot.Pools {
		if err := r.unmarkPool(ctx, pool, kept == 0 && len(names) == 0); err != nil {
			return err
		}
	}
	if len(dependants) > 0 {
		r.printf("\nThese depend on the redirect. They keep their IPs, but without their IPPools, whatever makes their claims must name the concrete pool:\n")
		table(r.out, append([][]string{{"NAMESPACE", "MACHINE", "CLAIM", "NAMES IPPOOL", "SHOULD NAME"}}, dependants...))
	}
	if len(names) == 0 {
		if err := r.listClaimants(ctx); err != nil {
			return err
		}
	}
	if kept > 0 {
		return no("%d of the pools kept their marks.", kept)
	}
	return nil
}

func (r *releaser) report(format string, args ...any) {
	suffix := ""
	if r.dryRun {
		suffix = " (dry run)"
	}
	r.printf(format+suffix+"\n", args...)
}

func (r *releaser) deleteIPPools(ctx context.Context, pool observe.Sighting) error {
	for _, p := range pool.IPPools {
		if !r.Covers(p) {
			continue
		}
		if !r.dryRun {
			if err := r.Delete(ctx, p.IPPool); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		r.report("IPPool %s deleted", client.ObjectKeyFromObject(p.IPPool))
	}
	return nil
}

// awaitManager waits for as long as deleted IPPools keep going away.
func (r *releaser) awaitManager(ctx context.Context) error {
	left, progressed := -1, time.Now()
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		var list ippoolv1.IPPoolList
		if err := r.List(ctx, &list, client.InNamespace(r.namespace)); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return false, err
		}
		if n := len(slices.DeleteFunc(list.Items, func(p ippoolv1.IPPool) bool { return p.DeletionTimestamp.IsZero() })); n != left {
			left, progressed = n, time.Now()
		}
		return left == 0 || !r.Installed || time.Since(progressed) > managerPatience, nil
	})
}

// unmarkPool leaves the marks that other pools may need, unless all pools are being released.
func (r *releaser) unmarkPool(ctx context.Context, pool observe.Sighting, all bool) error {
	var objects []*metav1.PartialObjectMetadata
	add := func(kind schema.GroupVersionKind, obj metav1.ObjectMeta) {
		partial := &metav1.PartialObjectMetadata{ObjectMeta: obj}
		partial.SetGroupVersionKind(kind)
		objects = append(objects, partial)
	}
	for _, p := range pool.IPPools {
		if r.Covers(p) && !r.dryRun {
			add(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind), p.ObjectMeta)
		}
	}
	// A cluster-scoped pool keeps its marks, and all its claims theirs, while another namespace wraps it.
	if !r.IsShared(pool.Facts) {
		if pool.Concrete != nil {
			add(pool.Concrete.GroupVersionKind(), pool.Pool.ObjectMeta)
			for _, need := range pool.Pool.Needs {
				if all || !need.Shared {
					add(schema.GroupVersionKind{Version: "v1", Kind: need.Kind}, need.ObjectMeta)
				}
			}
			if labels := pool.Pool.Labels; all && labels[ippoolv1.TemplateLabel] != "" {
				cluster := &clusterv1.Cluster{}
				if err := r.Get(ctx, client.ObjectKey{Namespace: pool.Ref.Namespace, Name: labels[clusterv1.ClusterNameLabel]}, cluster); client.IgnoreNotFound(err) != nil {
					return err
				}
				add(clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind), cluster.ObjectMeta)
			}
		}
		for i := range pool.Claims {
			add(cmp.Or(pool.Claims[i].Native, ipamv1.GroupVersion.WithKind(provider.ClaimGroupKind.Kind)), pool.Claims[i].ObjectMeta)
		}
	}

	for i := 0; i < len(pool.Addresses) && !r.IsShared(pool.Facts); i++ {
		if address := &pool.Addresses[i]; metav1.HasLabel(address.ObjectMeta, ippoolv1.IPLabel) {
			add(cmp.Or(address.Native, ipamv1.GroupVersion.WithKind("IPAddress")), metav1.ObjectMeta{
				Namespace: address.Namespace, Name: address.Name, UID: address.UID, Labels: map[string]string{ippoolv1.IPLabel: ""},
			})
		}
	}

	for _, obj := range objects {
		edit := release.Unmark(obj)
		if obj.GroupVersionKind().GroupKind() == provider.IPPoolGroupKind {
			edit = objectmeta.Edit{Finalizers: edit.Finalizers}
		}
		if pool.Pool != nil && obj.UID == pool.Pool.UID {
			edit = release.KeepExemption(edit, pool.Facts)
		}
		if err := r.unmark(ctx, obj, edit); err != nil {
			return err
		}
	}
	return nil
}

func (r *releaser) unmark(ctx context.Context, obj *metav1.PartialObjectMetadata, edit objectmeta.Edit) error {
	kind := obj.Kind
	if keys := slices.Concat(slices.Sorted(maps.Keys(edit.Labels)), slices.Sorted(maps.Keys(edit.Annotations))); len(keys) > 0 {
		r.report("%s %s released of %s", kind, strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/"), strings.Join(keys, ", "))
	}
	if edit.IsEmpty() || r.dryRun {
		return nil
	}
	// The fence lets the manager's writes through, also while no manager runs.
	if err := r.Patch(ctx, obj, client.RawPatch(types.MergePatchType, edit.Patch(obj.UID, "")), client.FieldOwner(ippoolv1.FieldManager)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("releasing %s %s; run release again for the rest: %w", kind, obj.Name, err)
	}
	return nil
}

// dependants returns a row for each claim that named an IPPool or a template.
func (r *releaser) dependants(ctx context.Context, snapshot *observe.Snapshot, pools []observe.Sighting) (rows [][]string) {
	for _, pool := range pools {
		for i := range pool.Claims {
			claim := &pool.Claims[i]
			// A claim from an IPAddressClaimTemplate has no maker that would write it again.
			if from := claim.Annotations[ippoolv1.RedirectedFromAnnotation]; from != "" && r.Covers(claim) && claim.Labels[ippoolv1.ClaimTemplateLabel] == "" {
				rows = append(rows, []string{claim.Namespace, cmp.Or(machineOf(ctx, snapshot, claim), "-"), claim.Name, plain(from), pool.Ref.Kind + " " + pool.Ref.Name})
			}
		}
	}
	return rows
}
