package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"regexp"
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
	c, source, err := a.takeStock(ctx)
	if err != nil {
		return err
	}
	all := source.Addresses(within)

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
		a.say("Of the %s addresses in %s, %s are taken in %s, and %s are free in its pools.", size(within), within, size(taken), c.where(), size(source.Free()))
	}
	return err
}

// takeStock reads who has which IP.
func (a *app) takeStock(ctx context.Context) (c *cluster, source report.Source, err error) {
	if c, err = a.connect(); err != nil {
		return nil, source, err
	}
	a.showProgress("Reading the pools, claims and addresses")
	if source.Snapshot, err = c.readWith(ctx, observe.TakeInventory); err != nil {
		return nil, source, err
	}
	if source.Namespace = c.namespace; len(source.Unread) > 0 {
		a.say("You may not list %s, so an IP that looks free may be taken.", strings.Join(source.Unread, " or "))
	}
	var list ippoolv1.IPPoolTemplateList
	err = c.listIfAble(ctx, &list)
	for i := range list.Items {
		if t, _ := stamp.Parse(&list.Items[i]); t.Spec.Carve != nil {
			source.Templates = append(source.Templates, t)
		}
	}
	return c, source, cmp.Or(err, c.checkNamespace(ctx))
}

func rowsOf(all []report.TakenIP, cell func(string) string) [][]string {
	rows := [][]string{{"IP", "STATE", "NAMESPACE", "CLAIM", "OWNER", "CLUSTER", "KIND", "POOL"}}
	for _, r := range all {
		rows = append(rows, []string{r.IP, string(r.State), cell(r.Namespace), cell(r.Claim), cell(r.Owner), cell(r.Cluster), cell(r.Kind), cell(r.Pool)})
	}
	return rows
}

// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value.
var notText = regexp.MustCompile(`(?i)^(\s*[=+\-@]|\s|[-\d.,:/e%]*\d[-\d.,:/e%]*$|(true|false)$|` +
	`\d+[-.]?` + month + `([-.]?\d+)?$|` + month + `[-.]?\d+([-.]\d+)?$)`)

const month = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)`

// asText puts an apostrophe before such a cell.
func asText(cell string) string {
	if notText.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
