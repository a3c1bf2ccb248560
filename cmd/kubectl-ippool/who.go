package main

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/report"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func (a *app) whoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "who IP", Short: "Find the pool, claim, Machine and Cluster that have an IP",
		Long:    "Find the pool, claim, Machine and Cluster that have an IP. It looks in all namespaces unless -n is given.",
		Example: "  kubectl ippool who 10.20.0.11\n  kubectl ippool who fd00::7 -n prod -o json",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error { return a.who(cmd.Context(), args[0]) },
	}
	a.addAllNamespaces(cmd)
	a.addOutput(cmd)
	return cmd
}

func (a *app) who(ctx context.Context, typed string) error {
	ip, err := iprange.ParseIP(typed)
	if err != nil {
		return usage("%w", err)
	}
	// An IP is often written with its subnet's prefix, but a subnet's first address stands for the whole.
	if cidr, err := netip.ParsePrefix(strings.Trim(typed, " \t\r\n[],")); err == nil && cidr == cidr.Masked() && !cidr.IsSingleIP() {
		return usage("%s is a subnet, and who takes one IP. List what is taken in it with: kubectl ippool addresses %[1]s -A", cidr)
	}
	a.allNamespaces = a.allNamespaces || *a.kube.Namespace == ""
	c, source, err := a.takeStock(ctx)
	if err != nil {
		return err
	}
	holders := source.Who(ip, func(claim metav1.Object) string { return machineOf(ctx, source.Snapshot, claim) })
	if err := show(a, holders, func() { a.printHolders(holders) }); err != nil || len(holders) > 0 {
		return err
	}
	return no("%s is in no pool in %s.", ip, c.where())
}

func machineOf(ctx context.Context, snapshot *observe.Snapshot, claim metav1.Object) string {
	if kind, name := snapshot.Owner(ctx, claim, "Machine", "MachinePool"); kind != "" {
		return kind + "/" + name
	}
	return ""
}

func (a *app) printHolders(holders []report.Holder) {
	for _, h := range holders {
		pool := h.Kind + " " + h.Pool
		if h.Namespace != "" {
			pool += " in namespace " + h.Namespace
		}
		if h.Kind == ippoolv1.IPReservationKind {
			a.printf("%s\n", strings.TrimSpace(fmt.Sprintf("%s is %s by %s. %s", h.IP, a.paint(yellow, "reserved"), pool, plain(h.Description))))
			continue
		}
		switch h.State {
		case report.Free:
			a.printf("%s is %s in pool %s.\n", h.IP, a.paint(green, "free"), pool)
		case report.Standby:
			a.printf("%s is in pool %s, which is a copy or has moved away. Ask the management cluster that allocates from it.\n", h.IP, pool)
		case report.Excluded:
			if h.Role != "" {
				a.printf("%s is %s, and so is %s from %s.\n", h.IP, h.Role, a.paint(yellow, "excluded"), pool)
			} else {
				a.printf("%s is %s from pool %s.\n", h.IP, a.paint(yellow, "excluded"), pool)
			}
		case report.Uncarved:
			a.printf("%s is in the range of %s, and in no Cluster's slice.\n", h.IP, pool)
		case report.InSlice:
			a.printf("%s is in the %s of Cluster %s, which %s keeps.\n", h.IP, a.paint(yellow, "range"), h.Cluster, pool)
		case report.Releasing:
			a.printf("%s has been released in pool %s, and is in its reuse grace period.\n", h.IP, pool)
		case report.InUse:
			a.printf("%s is %s in namespace %s. Cluster %s has no claim for it, and no new claim gets it.\n", h.IP, a.paint(yellow, h.Role), h.Namespace, h.Cluster)
		case report.Pinned:
			a.printf("%s is kept for claim %s in pool %s, which is %s to it and waits.\n", h.IP, h.Claim, pool, a.paint(yellow, "pinned"))
		case report.Reserved:
			a.printf("%s is %s for claim %s in pool %s, which had it before.\n", h.IP, a.paint(yellow, "reserved"), h.Claim, pool)
		case report.Preallocated:
			a.printf("%s is %s to claim %s in pool %s.\n", h.IP, a.paint(yellow, "preallocated"), h.Claim, pool)
		case report.Orphaned:
			a.printf("%s is reserved in pool %s, by an IPAddress that has no claim.\n", h.IP, pool)
		default:
			if h.Prefix != "" {
				a.printf("%s is in %s, which is allocated.\n", h.IP, h.Prefix)
			} else {
				a.printf("%s is allocated.\n", h.IP)
			}
			rows := [][]string{
				{"  Pool:", pool}, {"  IPPool:", cmp.Or(h.IPPool, "-")}, {"  Claim:", h.Claim},
				{"  Machine:", cmp.Or(h.Machine, "-")}, {"  Cluster:", cmp.Or(h.Cluster, "-")},
			}
			if h.Template != "" {
				rows = append(rows, []string{"  Template:", ippoolv1.IPAddressClaimTemplateKind + " " + h.Template})
			}
			table(a.out, rows)
		}
	}
}
