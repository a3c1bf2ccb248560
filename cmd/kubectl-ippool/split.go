package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/split"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

const splittableKind = "GlobalInClusterIPPool"

// splitter divides a cluster-scoped pool between two management clusters.
type splitter struct {
	*app
	consent
	to             *genericclioptions.ConfigFlags
	name           string
	count          int64
	source, target *cluster
	// here and there are the pool on the source and on the target, as last read.
	here, there observe.Sighting
}

func (a *app) splitCommand() *cobra.Command {
	s := &splitter{app: a}
	cmd := &cobra.Command{
		Use: "split POOL --count N --to-kubeconfig TARGET", Short: "Divide a cluster-scoped pool whose users are on two management clusters",
		Long: "Divide a " + splittableKind + " after some of the namespaces that use it have moved. The target keeps the IPs that have arrived, and gets N free ones. " +
			"The command prints both manifests for Git. If it is interrupted, run it again.",
		Example: "  kubectl ippool split shared --count 50 --to-kubeconfig target.yaml",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completePools,
		RunE: func(cmd *cobra.Command, args []string) error {
			if s.name = cleanName(args[0]); !cmd.Flags().Changed("count") || s.count < 0 || s.count > split.MaxCount {
				return usage("--count: give the number of free IPs that the target is to get, from 0 to %d", split.MaxCount)
			}
			return s.run(cmd.Context())
		},
	}
	s.to = a.addTarget(cmd, "The kubeconfig of the management cluster to which some namespaces have moved")
	cmd.Flags().Int64Var(&s.count, "count", 0, "The number of free IPs that the target gets")
	s.addFlags(cmd)
	return cmd
}

// run narrows the source first, then the target, and only then lets the target allocate.
func (s *splitter) run(ctx context.Context) (err error) {
	s.allNamespaces = true
	if s.source, s.target, err = s.connectBoth(ctx, s.to); err != nil {
		return err
	}
	plan, err := s.plan(ctx)
	if err != nil {
		return err
	}
	if plan.Done {
		s.say("%s is split already: no IP is free on both sides.", s.here.Ref.Title())
	} else {
		s.say("The target will keep the IPs that have arrived (%d), and get free ones (%d): %s. The source will exclude those, the target all others, and the target's hold will end.",
			plan.Arrived.Count(), plan.Given.Count(), cmp.Or(message.List(plan.Given.Strings()), "none"))
		if proceed, err := s.ask(s.app, "Is the pool to be split?"); !proceed {
			return err
		}
		if err := s.apply(ctx, plan); err != nil {
			return fmt.Errorf("%w; run split again for the rest", err)
		}
	}
	if _, marked := s.here.Pool.Annotations[ippoolv1.SplitAnnotation]; marked && !s.dryRun {
		if err := s.source.exclude(ctx, s.here, nil, objectmeta.Changes{ippoolv1.SplitAnnotation: nil}); err != nil {
			return err
		}
	}
	s.say("If these pools are in Git, put their new specs there before it is applied again.")
	return cmp.Or(s.printManifest("source", s.here), s.printManifest("target", s.there))
}

func (s *splitter) plan(ctx context.Context) (plan split.Plan, err error) {
	s.showProgress("Reading both sides")
	if s.here, err = s.find(ctx, s.source, "source"); err != nil {
		return plan, err
	}
	if s.there, err = s.find(ctx, s.target, "target"); err != nil {
		return plan, err
	}
	if plan, err = split.Decide(s.here.Facts, s.there.Facts, s.count); err != nil {
		err = no("%s cannot be split: %w.", s.here.Ref.Title(), err)
	}
	return plan, err
}

func (s *splitter) find(ctx context.Context, c *cluster, side string) (observe.Sighting, error) {
	snapshot, err := c.snapshot(ctx)
	if err != nil {
		return observe.Sighting{}, fmt.Errorf("reading the %s: %w", side, err)
	}
	i := slices.IndexFunc(snapshot.Pools, func(p observe.Sighting) bool {
		return p.Concrete != nil && p.Ref == provider.Ref{Group: provider.ClaimGroupKind.Group, Kind: splittableKind, Name: s.name}
	})
	if i < 0 {
		return observe.Sighting{}, fmt.Errorf("the %s has no %s %q, and no other kind of pool can be split: kubectl ippool status -A -o wide lists the pools", side, splittableKind, s.name)
	}
	return snapshot.Pools[i], nil
}

func (s *splitter) apply(ctx context.Context, plan split.Plan) error {
	if err := s.source.exclude(ctx, s.here, plan.ExcludeOnSource, objectmeta.Changes{ippoolv1.SplitAnnotation: new(split.Mark(s.there.Pool, plan.Given))}); err != nil {
		return fmt.Errorf("excluding the IPs on the source: %w", err)
	}
	// The source's provider may hand out one of them before it sees that. The next plan leaves it out.
	select {
	case <-ctx.Done():
	case <-time.After(move.ProviderLag):
	}
	plan, err := s.plan(ctx)
	if err != nil || plan.Done {
		return err
	}
	if len(plan.ExcludeOnSource) > 0 {
		return fmt.Errorf("the source's pool no longer excludes %s: suspend whatever applies it", message.List(plan.ExcludeOnSource.Strings()))
	}
	// One write narrows the pool and overrides its hold, so the provider never sees the one without the other.
	others := s.there.Concrete.Addresses.Without(plan.Given).Without(plan.Arrived)
	if err := s.target.exclude(ctx, s.there, others, objectmeta.Changes{clusterv1.PausedAnnotation: nil}); err != nil {
		return fmt.Errorf("narrowing the target's pool: %w", err)
	}
	return nil
}

// exclude adds to a pool's excluded addresses and changes its annotations, unless it has been written since it was read.
func (c *cluster) exclude(ctx context.Context, pool observe.Sighting, ips iprange.Set, annotations objectmeta.Changes) error {
	obj := pool.Concrete.Unstructured
	before := obj.DeepCopy()
	if more := ips.Without(pool.Concrete.Excluded); len(more) > 0 {
		excluded, _, _ := unstructured.NestedStringSlice(obj.Object, "spec", "excludedAddresses")
		if err := unstructured.SetNestedStringSlice(obj.Object, append(excluded, more.Strings()...), "spec", "excludedAddresses"); err != nil {
			return err
		}
	}
	objectmeta.Edit{Annotations: annotations}.ApplyTo(obj)
	if len(ips) == 0 {
		return c.Patch(ctx, obj, client.MergeFrom(before))
	}
	return c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (s *splitter) printManifest(side string, pool observe.Sighting) error {
	manifest := &unstructured.Unstructured{}
	manifest.SetGroupVersionKind(pool.Concrete.GroupVersionKind())
	manifest.SetName(pool.Ref.Name)
	manifest.Object["spec"] = pool.Concrete.Object["spec"]
	text, err := yaml.Marshal(manifest)
	s.printf("---\n# For the %s\n%s", side, text)
	return err
}
