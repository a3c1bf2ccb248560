package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/report"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

const csvFormat = "csv"

func (a *app) addressesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "addresses [CIDR]", Short: "List each IP that is taken, with its claim, owner, Cluster and pool",
		Long:    "List each IP that is taken, with its claim, owner, Cluster and pool. In place of the CIDR you may give an IP, a range, or several with commas.",
		Example: "  kubectl ippool addresses -A\n  kubectl ippool addresses 10.20.0.0/24 -A -o csv > addresses.csv",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.addresses(cmd.Context(), strings.Join(args, " "))
		},
	}
	a.addAllNamespaces(cmd)
	a.addOutput(cmd, csvFormat)
	return cmd
}

func (a *app) addresses(ctx context.Context, typed string) error {
	within, err := iprange.ParseList(typed)
	if err != nil {
		return usage("CIDR: %w", err)
	}
	c, err := a.connect()
	if err != nil {
		return err
	}
	a.showProgress("Reading the pools, claims and addresses")
	inventory, err := c.readWith(ctx, observe.TakeInventory)
	if err != nil {
		return err
	}
	templates, err := c.poolTemplates(ctx)
	if err := cmp.Or(err, c.checkNamespace(ctx)); err != nil {
		return err
	}

	var all []report.TakenIP
	var free iprange.Set
	for _, pool := range inventory.Pools {
		var prefix int
		var allocatable, taken iprange.Set
		if pool.Concrete != nil {
			prefix = pool.Concrete.AllocationPrefix
			// Only the management cluster that allocates from a pool knows what is free in it.
			if !pool.IsOnStandby() {
				allocatable = pool.Pool.Allocatable
			}
		}
		for _, row := range report.TakenIPs(pool.Facts, prefix) {
			if taken = append(taken, row.Range...); c.namespace == "" || row.Namespace == c.namespace {
				all = append(all, row)
			}
		}
		free = append(free, allocatable.Without(iprange.Of(taken...))...)
	}
	for _, t := range templates {
		for _, r := range reservedElsewhere(t, inventory) {
			slice := iprange.Of(r)
			all = append(all, report.TakenIP{IP: slice.String(), Range: slice, State: report.MovedAway, Namespace: t.Namespace, Kind: ippoolv1.IPPoolTemplateKind, Pool: t.Name})
		}
	}
	all = slices.DeleteFunc(all, func(row report.TakenIP) bool {
		return len(row.Range) == 0 || len(within) > 0 && !within.Overlaps(row.Range)
	})
	report.SortByIP(all)

	if a.format == csvFormat {
		err = csv.NewWriter(a.out).WriteAll(rowsOf(all, asText))
	} else {
		err = show(a, all, func() { table(a.out, rowsOf(all, func(cell string) string { return plain(cmp.Or(cell, "-")) })) })
	}
	if len(within) > 0 {
		var taken iprange.Set
		for _, row := range all {
			taken = append(taken, row.Range...)
		}
		size := func(set iprange.Set) string { return count(new(iprange.Of(set...).Intersect(within).Count())) }
		a.say("Of the %s addresses in %s, %s are taken in %s, and %s are free in its pools.", size(within), within, size(taken), c.where(), size(free))
	}
	return err
}

// poolTemplates returns the IPPoolTemplates that carve.
func (c *cluster) poolTemplates(ctx context.Context) (all []*stamp.Template, err error) {
	var list ippoolv1.IPPoolTemplateList
	err = c.listIfAble(ctx, &list)
	for i := range list.Items {
		if t, _ := stamp.Parse(&list.Items[i]); t.Spec.Carve != nil {
			all = append(all, t)
		}
	}
	return all, err
}

// reservedElsewhere returns the reservations of a template that no pool in this management cluster has.
func reservedElsewhere(t *stamp.Template, snapshot *observe.Snapshot) iprange.Set {
	return t.Reserved.Without(snapshot.Spanned(t.Network()))
}

func rowsOf(all []report.TakenIP, cell func(string) string) [][]string {
	rows := [][]string{{"IP", "STATE", "NAMESPACE", "CLAIM", "OWNER", "CLUSTER", "KIND", "POOL"}}
	for _, r := range all {
		rows = append(rows, []string{r.IP, string(r.State), cell(r.Namespace), cell(r.Claim), cell(r.Owner), cell(r.Cluster), cell(r.Kind), cell(r.Pool)})
	}
	return rows
}

// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value.
var notText = regexp.MustCompile(`(?i)^(\s*[=+\-@]|\s|[-\d.,:/e%]*\d[-\d.,:/e%]*$|(true|false)$|(\d+-)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*-?\d+$)`)

// asText puts an apostrophe before such a cell.
func asText(cell string) string {
	if notText.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
