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
	"github.com/cluster-api-ippool/ippool/internal/plugin/report"
)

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
	var pools []report.PoolStatus
	for _, pool := range snapshot.Pools {
		pools = append(pools, report.StatusOf(pool, c.namespace)...)
	}
	if len(args) == 0 {
		var templatesErr error
		err := show(a, pools, func() {
			a.printPools(pools, c)
			templatesErr = errors.Join(a.printCapacity(ctx, c), a.printClaimTemplates(ctx, c), a.printRetained(ctx, c, snapshot), a.printWaitingClusters(ctx, c))
		})
		return errors.Join(err, templatesErr)
	}

	name := cleanName(args[0])
	pools = slices.DeleteFunc(pools, func(p report.PoolStatus) bool { return p.IPPool != name && p.Pool != name })
	if len(pools) == 0 {
		return c.errNoPool(name)
	}
	return show(a, pools, func() {
		for _, pool := range pools {
			a.printTree(pool)
		}
	})
}

func (a *app) printPools(pools []report.PoolStatus, c *cluster) {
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
		waiting := len(slices.DeleteFunc(slices.Clone(p.Claims), func(c report.ClaimStatus) bool { return c.Waiting == "" }))
		movable := ptr.Deref(meta.FindStatusCondition(p.Conditions, ippoolv1.MovableCondition), metav1.Condition{Status: "-"})
		rows = append(rows, row(cmp.Or(p.Namespace, "-"),
			[]string{cmp.Or(p.IPPool, "-"), p.Pool, bar(p.Addresses), count(p.Addresses.Used), count(p.Addresses.Free), strconv.Itoa(waiting)},
			[]string{p.Kind, string(movable.Status), cmp.Or(strings.Join(p.Ranges, ","), "-")}, a.state(p)))
	}
	table(a.out, rows)
}

// state is the one reason that matters most.
func (a *app) state(p report.PoolStatus) string {
	ready, paused := meta.FindStatusCondition(p.Conditions, ippoolv1.ReadyCondition), meta.FindStatusCondition(p.Conditions, ippoolv1.PausedCondition)
	switch drained := meta.FindStatusCondition(p.Conditions, ippoolv1.DrainedCondition); {
	case p.WrappedElsewhere:
		return "NotUsedHere"
	case ready == nil && p.Problem != "":
		return a.paint(red, p.Problem)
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

func (a *app) printTree(p report.PoolStatus) {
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
