package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/internal/conditions"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/preflight"
)

// poolStatus is one pool as one namespace sees it.
type poolStatus struct {
	Namespace string `json:"namespace,omitempty"`
	// IPPool is empty if the pool is not wrapped.
	IPPool     string                 `json:"ippool,omitempty"`
	Kind       string                 `json:"kind"`
	Pool       string                 `json:"pool"`
	Ranges     []string               `json:"ranges,omitempty"`
	Addresses  ippoolv1.AddressCounts `json:"addresses"`
	Conditions []metav1.Condition     `json:"conditions,omitempty"`
	Claims     []claimStatus          `json:"claims,omitempty"`
	// WrappedElsewhere is true for a cluster-scoped pool that this namespace does not use, and that another wraps.
	WrappedElsewhere bool `json:"wrappedElsewhere,omitempty"`
	// Standby is true for a pool that is a copy or has moved away, and so allocates nothing here.
	Standby bool `json:"standby,omitempty"`
}

type claimStatus struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster,omitempty"`
	IP      string `json:"ip,omitempty"`
	// Template is the IPAddressClaimTemplate that the claim was made from.
	Template string `json:"template,omitempty"`
	// Waiting says why the claim has no IP.
	Waiting string `json:"waiting,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status [NAME]", Short: "Show how full the pools are, or who uses one of them",
		Example: "  kubectl ippool status -A\n  kubectl ippool status nodes -n prod",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: a.completeIPPools,
		RunE: func(cmd *cobra.Command, args []string) error { return a.status(cmd.Context(), args) },
	}
	a.addAllNamespaces(cmd)
	a.addOutput(cmd)
	return cmd
}

func (a *app) status(ctx context.Context, args []string) error {
	c, snapshot, err := a.snapshot(ctx)
	if err != nil {
		return err
	}
	var pools []poolStatus
	for _, pool := range snapshot.Pools {
		pools = append(pools, statusOf(pool, c.namespace)...)
	}
	if len(args) == 0 {
		var templatesErr error
		err := show(a, pools, func() {
			a.printPools(pools, c)
			templatesErr = errors.Join(a.printCapacity(ctx, c), a.printClaimTemplates(ctx, c), a.printWaitingClusters(ctx, c))
		})
		return errors.Join(err, templatesErr)
	}

	name := cleanName(args[0])
	pools = slices.DeleteFunc(pools, func(p poolStatus) bool { return p.IPPool != name && p.Pool != name })
	if len(pools) == 0 {
		return c.errNoPool(name)
	}
	return show(a, pools, func() {
		for _, pool := range pools {
			a.printTree(pool)
		}
	})
}

// users returns the namespaces that have an IPPool, a claim or an address on a pool, within the one given or all.
func users(pool observe.Sighting, within string) []string {
	var namespaces []string
	for _, p := range pool.IPPools {
		namespaces = append(namespaces, p.Namespace)
	}
	for i := range pool.Claims {
		namespaces = append(namespaces, pool.Claims[i].Namespace)
	}
	for i := range pool.Addresses {
		if facts.MovedFrom(&pool.Addresses[i]) == "" {
			namespaces = append(namespaces, pool.Addresses[i].Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.DeleteFunc(slices.Compact(namespaces), func(namespace string) bool { return within != "" && namespace != within })
}

// statusOf returns an entry for each IPPool of a pool, and for each namespace that uses it without one.
func statusOf(pool observe.Sighting, within string) []poolStatus {
	namespaces := users(pool, within)
	unused := len(namespaces) == 0
	if unused {
		namespaces = []string{pool.Ref.Namespace}
	}
	index := facts.NewIndex(pool.Facts)
	decided, waits := plan.Decide(pool.Facts), conditions.Waits(index)
	var all []poolStatus
	for _, namespace := range namespaces {
		bare := poolStatus{
			Namespace: namespace, Kind: pool.Ref.Kind, Pool: pool.Ref.Name, Addresses: pool.Counts(), Claims: claimsOf(pool, namespace, waits),
			WrappedElsewhere: unused && len(pool.IPPools) > 0, Standby: pool.IsOnStandby(),
		}
		if pool.Concrete != nil {
			bare.Ranges = pool.Concrete.Addresses.Strings()
		}
		before := len(all)
		for _, e := range decided.IPPools {
			if wrapped := bare; e.IPPool.Namespace == namespace {
				wrapped.IPPool, wrapped.Conditions = e.IPPool.Name, e.Status.Conditions
				if failure := preflight.RefusedWrite(e.IPPool); failure != nil {
					meta.SetStatusCondition(&wrapped.Conditions, *failure)
				}
				all = append(all, wrapped)
			}
		}
		if len(all) == before {
			all = append(all, bare)
		}
	}
	return all
}

func claimsOf(pool observe.Sighting, namespace string, waits []facts.Wait) []claimStatus {
	ips, why := map[string]string{}, map[*facts.Claim]string{}
	for i := range pool.Addresses {
		if address := &pool.Addresses[i]; address.Namespace == namespace {
			ips[address.Claim] = address.IP.String()
		}
	}
	for _, w := range waits {
		why[w.Claim] = w.Why
	}
	var claims []claimStatus
	for i := range pool.Claims {
		if claim := &pool.Claims[i]; claim.Namespace == namespace {
			claims = append(claims, claimStatus{
				Name: claim.Name, Cluster: claim.Cluster, IP: ips[claim.Name], Template: claim.Labels[ippoolv1.ClaimTemplateLabel], Waiting: why[claim],
			})
		}
	}
	slices.SortFunc(claims, func(a, b claimStatus) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name))
	})
	return claims
}

func (a *app) printPools(pools []poolStatus, c *cluster) {
	if len(pools) == 0 {
		a.say("No pools found in %s.", c.where())
		return
	}
	row := func(namespace string, cells, wideCells []string, state string) []string {
		if a.allNamespaces {
			cells = append([]string{namespace}, cells...)
		}
		if a.format == wide {
			cells = append(cells, wideCells...)
		}
		return append(cells, state)
	}
	rows := [][]string{row("NAMESPACE", []string{"IPPOOL", "POOL", "USAGE", "USED", "FREE", "WAITING"}, []string{"KIND", "MOVABLE", "RANGES"}, "STATE")}
	for _, p := range pools {
		waiting := len(slices.DeleteFunc(slices.Clone(p.Claims), func(c claimStatus) bool { return c.Waiting == "" }))
		movable := ptr.Deref(meta.FindStatusCondition(p.Conditions, ippoolv1.MovableCondition), metav1.Condition{Status: "-"})
		rows = append(rows, row(cmp.Or(p.Namespace, "-"),
			[]string{cmp.Or(p.IPPool, "-"), p.Pool, bar(p.Addresses), count(p.Addresses.Used), count(p.Addresses.Free), strconv.Itoa(waiting)},
			[]string{p.Kind, string(movable.Status), cmp.Or(strings.Join(p.Ranges, ","), "-")}, a.state(p)))
	}
	table(a.out, rows)
}

// state is the one reason that matters most.
func (a *app) state(p poolStatus) string {
	ready, paused := meta.FindStatusCondition(p.Conditions, ippoolv1.ReadyCondition), meta.FindStatusCondition(p.Conditions, ippoolv1.PausedCondition)
	switch drained := meta.FindStatusCondition(p.Conditions, ippoolv1.DrainedCondition); {
	case p.WrappedElsewhere:
		return "NotUsedHere"
	case ready == nil && p.Standby:
		return a.paint(yellow, ippoolv1.StandbyReason)
	case ready == nil:
		return a.paint(yellow, "NotWrapped")
	case ready.Status != metav1.ConditionTrue && ready.Reason != ippoolv1.HeldReason:
		return a.paint(red, ready.Reason)
	case paused.Status == metav1.ConditionTrue:
		return a.paint(yellow, paused.Reason)
	case drained != nil:
		return a.paint(yellow, drained.Reason)
	default:
		return a.paint(green, ready.Reason)
	}
}

func count(n *int64) string {
	switch {
	case n == nil:
		return "-"
	case *n == ippoolv1.MaxAddressCount:
		return "2^53+"
	default:
		return strconv.FormatInt(*n, 10)
	}
}

// bar draws the usage. It is empty only if nothing is used, and full only if nothing is free.
func bar(counts ippoolv1.AddressCounts) string {
	const width = 20
	if counts.Total == nil || counts.Used == nil || *counts.Total == 0 {
		return "-"
	}
	share := min(float64(*counts.Used)/float64(*counts.Total), 1)
	filled := max(int(share*width), int(min(*counts.Used, 1)))
	return fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), int(share*100))
}

func (a *app) printTree(p poolStatus) {
	title := p.Kind + " " + p.Pool
	if p.IPPool != "" {
		title = "IPPool " + p.Namespace + "/" + p.IPPool + " (" + title + ")"
	}
	a.printf("%s  %s  %s\n", title, bar(p.Addresses), a.state(p))
	for _, c := range p.Conditions {
		if c.Message != "" {
			a.printf("  %s=%s: %s\n", c.Type, c.Status, plain(c.Message))
		}
	}
	var rows [][]string
	for i, claim := range p.Claims {
		limb, trunk := "├── ", "│   "
		if claim.Cluster == p.Claims[len(p.Claims)-1].Cluster {
			limb, trunk = "└── ", "    "
		}
		if i == 0 || p.Claims[i-1].Cluster != claim.Cluster {
			rows = append(rows, []string{limb + "Cluster " + cmp.Or(claim.Cluster, "(none)")})
		}
		twig, outcome := "├── ", cmp.Or(claim.IP, "being deleted")
		if i == len(p.Claims)-1 || p.Claims[i+1].Cluster != claim.Cluster {
			twig = "└── "
		}
		if claim.Waiting != "" {
			outcome = a.paint(yellow, "waiting: ") + plain(claim.Waiting)
		}
		rows = append(rows, []string{trunk + twig + claim.Name, outcome})
	}
	table(a.out, rows)
}
