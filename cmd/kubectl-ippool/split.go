package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/plugin/split"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// splitter divides a pool or a template between two management clusters.
type splitter struct {
	*app
	consent
	to             *genericclioptions.ConfigFlags
	name           string
	count          int64
	timeout        time.Duration
	source, target *cluster
	// wantsPool and wantsTemplate say what the name may be of.
	wantsPool, wantsTemplate bool
}

// division is both sides as they were last read.
type division struct {
	title string
	split.Range
	split.Plan
	// pools has the pool on each side that has it, and standby those that wait for a share.
	pools, standby map[*cluster]*provider.Pool
}

func (a *app) splitCommand() *cobra.Command {
	s := &splitter{app: a}
	cmd := &cobra.Command{
		Use: "split NAME --count N --to-kubeconfig TARGET", Short: "Share a pool or a template between two management clusters",
		Long: "Share a pool or an IPPoolTemplate between two management clusters, before or after a move. The target gets N free addresses, in each open subnet of a template, " +
			"and the source the others. Each side gets one IPReservation for the other's share, which the command prints for Git. " +
			"Run it again to shift the shares, or if it is interrupted.",
		Example: "  kubectl ippool split shared --count 50 --to-kubeconfig target.yaml\n  kubectl ippool split cippt/nodes -n classes --count 4096 --to-kubeconfig target.yaml",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completePools,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("count") || s.count < 0 || s.count > split.MaxCount {
				return usage("--count: give the number of free IPs that the target is to get, from 0 to %d", split.MaxCount)
			}
			kind, _, hasKind := strings.Cut(strings.ToLower(args[0]), "/")
			isTemplate := strings.Contains(kind, "cippt") || strings.Contains(kind, "template")
			s.name, s.wantsPool, s.wantsTemplate = cleanName(args[0]), !hasKind || !isTemplate, !hasKind || isTemplate
			return s.run(cmd.Context())
		},
	}
	s.to = a.addTarget(cmd, "The kubeconfig of the other management cluster")
	cmd.Flags().Func("count", "The `number` of free IPs that the target gets", func(text string) (err error) {
		s.count, err = parseCount(text)
		return err
	})
	cmd.Flags().DurationVar(&s.timeout, "timeout", 30*time.Second, "How long to wait for a move to end")
	s.addFlags(cmd)
	return cmd
}

// parseCount is in place of pflag's, which reads a leading zero as octal.
func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("write a whole number from 0 to %d", split.MaxCount)
	}
	return count, nil
}

func (s *splitter) run(ctx context.Context) (err error) {
	if s.source, s.target, err = s.connectBoth(ctx, s.to); err != nil {
		return err
	}
	d, err := s.await(ctx)
	switch {
	case err != nil:
		return err
	case d.Fewest < s.count:
		return no("%s cannot be split: only %d addresses are free on both sides. Lower --count, or see what is taken with kubectl ippool addresses -A.", d.title, d.Fewest)
	case d.Next == nil && len(d.standby) == 0 && cmp.Or(d.Source.Exempt, d.Target.Exempt) == nil:
		s.say("%s is split already.", d.title)
	default:
		s.say("Of %s, the target will have these free addresses: %s. The source will have the other free ones, and every claim and slice keeps its own.",
			d.title, cmp.Or(message.List(d.Given.Strings()), "none"))
		if proceed, err := s.ask(s.app, "Is it to be split?"); !proceed {
			return err
		}
		if d, err = s.apply(ctx); err != nil {
			return fmt.Errorf("%w; run split again for the rest", err)
		}
	}
	if both := d.OpenOnBoth(); len(both) > 0 {
		return no("Both sides can still hand out %s. Pause the pool or stop creating Clusters on one side, and reserve those there with an IPReservation of your own.", message.List(both.Strings()))
	}
	s.say("Put each of these where only its own management cluster applies it. If Git has earlier ones, replace them before the next sync.")
	return cmp.Or(s.printManifest("source", d.Source), s.printManifest("target", d.Target))
}

// apply takes one stage after another, each from what the two sides show then. A pool on standby serves only once the shares are set.
func (s *splitter) apply(ctx context.Context) (d division, err error) {
	const maxRounds = 50
	settled := false
	for range maxRounds {
		if d, err = s.await(ctx); err != nil {
			return d, err
		}
		switch next := d.Next; {
		case d.Source.Exempt != nil:
			err = s.source.endExemption(ctx, d.pools[s.source], d.Source.Exempt)
		case d.Target.Exempt != nil:
			err = s.target.endExemption(ctx, d.pools[s.target], d.Target.Exempt)
		case next == nil && len(d.standby) == 0:
			return d, nil
		case (next == nil || next.Frees) && !settled:
			// Either side may hand out an address before it sees its reservation. The next plan leaves that out.
			time.Sleep(move.ProviderLag)
			settled = true
			continue
		case next == nil:
			s.count = split.AsItIs
			for c, pool := range d.standby {
				err = errors.Join(err, c.unpause(ctx, pool.DeepCopy()))
			}
		default:
			settled = false
			if err = reserve.Apply(ctx, s.source, next.Source...); err == nil {
				err = reserve.Apply(ctx, s.target, next.Target...)
			}
			// What the target hands out from here on comes out of its share.
			if next.Frees && err == nil {
				s.count = split.AsItIs
			}
		}
		// The manager may write a reservation at any moment.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			return d, err
		}
	}
	return d, errors.New("the reservations keep changing: suspend whatever applies them, and check that both managers are running")
}

func (c *cluster) endExemption(ctx context.Context, pool *provider.Pool, exemption *split.Exemption) error {
	if err := reserve.Apply(ctx, c, exemption.Changes...); err != nil {
		return err
	}
	patch := objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.MarkerAnnotation: &exemption.Marker}}.Patch(pool.GetUID(), pool.GetResourceVersion())
	return c.Patch(ctx, pool.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.FieldOwner(ippoolv1.FieldManager))
}

// await reads both sides once no move is under way.
func (s *splitter) await(ctx context.Context) (d division, err error) {
	s.showProgress("Reading both sides")
	_ = wait.PollUntilContextTimeout(ctx, 3*pollInterval, s.timeout, true, func(context.Context) (bool, error) {
		d, err = s.read(ctx)
		return !errors.As(err, new(split.MoveError)), nil
	})
	if err != nil && d.title != "" {
		err = no("%s cannot be split: %v.", d.title, err)
	}
	return d, err
}

func (s *splitter) read(ctx context.Context) (d division, err error) {
	var sites [2]split.Site
	d.pools, d.standby = map[*cluster]*provider.Pool{}, map[*cluster]*provider.Pool{}
	for i, c := range []*cluster{s.source, s.target} {
		var pool *observe.Sighting
		if sites[i], pool, err = s.readSite(ctx, c); err != nil {
			return d, fmt.Errorf("reading the %s: %w", []string{"source", "target"}[i], err)
		}
		if pool == nil {
			continue
		}
		if d.pools[c] = pool.Concrete; pool.IsOnStandby() {
			d.standby[c] = pool.Concrete
		}
	}
	switch pool, template := cmp.Or(sites[0].Pool, sites[1].Pool), cmp.Or(sites[0].Template, sites[1].Template); {
	case pool != nil && template != nil:
		return d, usage("%q is both a pool and an IPPoolTemplate: write cipp/%[1]s or cippt/%[1]s", s.name)
	case sites[0].Pool != nil && sites[1].Pool != nil && sites[0].Pool.Ref != sites[1].Pool.Ref:
		return d, usage("%q is %s on the source and %s on the target: give the name of the pool itself", s.name, sites[0].Pool.Ref.Title(), sites[1].Pool.Ref.Title())
	case pool != nil:
		d.title = pool.Ref.Title()
		d.Range, err = split.OfPool(sites[0], sites[1])
	case template != nil:
		d.title = ippoolv1.IPPoolTemplateKind + " " + template.Name
		d.Range, err = split.OfTemplate(sites[0], sites[1])
	default:
		return d, fmt.Errorf("neither side has a pool, an IPPool or an IPPoolTemplate %q in %s: kubectl ippool status -A lists them", s.name, s.source.where())
	}
	if err == nil {
		d.Plan, err = split.Decide(d.Range, s.count)
	}
	return d, err
}

func (s *splitter) readSite(ctx context.Context, c *cluster) (site split.Site, found *observe.Sighting, err error) {
	snapshot, err := c.snapshot(ctx)
	switch {
	case err != nil:
		return site, nil, err
	case !snapshot.Has(provider.ReservationGroupKind):
		return site, nil, errors.New("it has no IPReservation CRD: install or upgrade IPPool there")
	case len(snapshot.Unread) > 0:
		return site, nil, fmt.Errorf("you may not list %s, so an IP that looks free may be taken", strings.Join(snapshot.Unread, " or "))
	}
	var system corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return site, nil, err
	}
	site = split.Site{ID: system.UID, Inventory: snapshot.Inventory, Pools: snapshot.Spans()}
	pools, _ := c.named(slices.DeleteFunc(snapshot.Pools, func(p observe.Sighting) bool { return p.Concrete == nil }), []string{s.name})
	// A cluster-scoped pool is meant by its own name in whichever namespace.
	if i := slices.IndexFunc(pools, func(p observe.Sighting) bool { return p.Kind.ClusterScoped && p.Ref.Name == s.name }); i >= 0 {
		pools = pools[i : i+1]
	}
	switch {
	case !s.wantsPool, len(pools) == 0:
	case len(pools) > 1:
		return site, nil, usage("%q is %s and %s: give the name of an IPPool that only one of them has", s.name, pools[0].Ref.Title(), pools[1].Ref.Title())
	default:
		found, site.Pool = &pools[0], &pools[0].Facts
	}
	template := &ippoolv1.IPPoolTemplate{}
	if err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: s.name}, template); err != nil || !s.wantsTemplate {
		return site, found, client.IgnoreNotFound(err)
	}
	parsed, invalid := stamp.Parse(template)
	site.Template = parsed
	return site, found, invalid.ToAggregate()
}

func (s *splitter) printManifest(name string, side split.Side) error {
	r := side.Reservations.Like(side.Theirs)
	if r == nil {
		s.printf("---\n# The %s needs no IPReservation. If Git has %s for it, remove that.\n", name, side.Theirs.Name)
		return nil
	}
	text, err := yaml.Marshal(ippoolv1.IPReservation{
		TypeMeta:   metav1.TypeMeta{APIVersion: ippoolv1.GroupVersion.String(), Kind: ippoolv1.IPReservationKind},
		ObjectMeta: side.Theirs.ObjectMeta, Spec: r.Spec,
	})
	s.printf("---\n# For the %s\n%s", name, text)
	return err
}
