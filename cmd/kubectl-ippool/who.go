package main

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// The states of an IP in a pool.
const (
	allocated    = "allocated"
	orphaned     = "orphaned"
	free         = "free"
	excluded     = "excluded"
	preallocated = "preallocated"
	releasing    = "releasing"
	// standby is for an IP that would be free, if another management cluster did not allocate from the pool.
	standby = "standby"
	// These two are for an IP in a template.
	uncarved  = "uncarved"
	movedAway = "moved away"
)

const gatewayRole = "the gateway"

// holder is what one pool has to do with an IP.
type holder struct {
	IP        string `json:"ip"`
	State     string `json:"state"`
	Namespace string `json:"namespace,omitempty"`
	Kind      string `json:"kind"`
	Pool      string `json:"pool"`
	IPPool    string `json:"ippool,omitempty"`
	Claim     string `json:"claim,omitempty"`
	// Role says why an IP is excluded, if that is not by the pool's own list.
	Role string `json:"role,omitempty"`
	// Prefix is the prefix that has the IP, if the pool hands out whole prefixes.
	Prefix string `json:"prefix,omitempty"`
	// Machine is Machine/NAME or MachinePool/NAME.
	Machine string `json:"machine,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Template is the IPAddressClaimTemplate that the claim was made from.
	Template string `json:"template,omitempty"`
	// MovedFrom is the namespace that took the IP to another management cluster, and Address the IPAddress that reserves it.
	MovedFrom string `json:"movedFrom,omitempty"`
	Address   string `json:"address,omitempty"`
}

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
	c, snapshot, err := a.snapshot(ctx)
	if err != nil {
		return err
	}
	var holders []holder
	for _, pool := range snapshot.Pools {
		holders = append(holders, holdersIn(ctx, snapshot, pool, ip)...)
	}
	templates, err := c.poolTemplates(ctx)
	if err != nil {
		return err
	}
	for _, t := range templates {
		h := holder{IP: ip.String(), Namespace: t.Namespace, Kind: ippoolv1.IPPoolTemplateKind, Pool: t.Name}
		switch {
		case reservedElsewhere(t, snapshot).Contains(ip):
			h.State = movedAway
		case t.Gateways().Contains(ip) && len(holders) == 0:
			h.State, h.Role = excluded, gatewayRole
		case t.From.Contains(ip) && !snapshot.Spanned(t.Network()).Contains(ip) && !t.Gateways().Contains(ip):
			h.State = uncarved
		default:
			continue
		}
		holders = append(holders, h)
	}
	if err := show(a, holders, func() { a.printHolders(holders) }); err != nil || len(holders) > 0 {
		return err
	}
	return no("%s is in no pool in %s.", ip, c.where())
}

func holdersIn(ctx context.Context, snapshot *observe.Snapshot, pool observe.Sighting, ip netip.Addr) []holder {
	base := holder{IP: ip.String(), Namespace: pool.Ref.Namespace, Kind: pool.Ref.Kind, Pool: pool.Ref.Name}
	allocation := ip
	if pool.Concrete != nil && pool.Concrete.AllocationPrefix != 0 {
		allocation = pool.Concrete.AllocationOf(ip)
		base.Prefix = netip.PrefixFrom(allocation, pool.Concrete.AllocationPrefix).String()
	}
	var holders []holder
	for i := range pool.Addresses {
		address := &pool.Addresses[i]
		if !allocation.IsValid() || address.IP != allocation {
			continue
		}
		h := base
		h.State, h.Namespace = orphaned, address.Namespace
		if h.MovedFrom = facts.MovedFrom(address); h.MovedFrom != "" {
			h.Address = address.Name
		}
		if i := slices.IndexFunc(pool.Claims, func(c facts.Claim) bool { return c.Namespace == h.Namespace && c.Name == address.Claim }); i >= 0 {
			claim := &pool.Claims[i]
			h.State, h.Claim, h.Machine, h.Cluster = allocated, claim.Name, machineOf(ctx, snapshot, claim), claim.Cluster
			h.Template = claim.Labels[ippoolv1.ClaimTemplateLabel]
		}
		holders = append(holders, h)
	}
	if len(holders) == 0 && pool.Concrete != nil && (pool.Concrete.Addresses.Contains(ip) || pool.Concrete.Gateway == ip) {
		switch base.State = excluded; {
		case pool.Concrete.Allocatable().Contains(ip) && pool.IsOnStandby():
			base.State = standby
		case pool.Concrete.Allocatable().Contains(ip):
			base.State = free
		case pool.Concrete.Gateway == ip:
			base.Role = gatewayRole
		case pool.Concrete.Reserved.Contains(ip):
			base.Role = "the network or broadcast address"
		}
		if stored.ReleasedOf(pool.Concrete).IPs.Contains(ip) {
			base.State = releasing
		}
		if base.Claim = pool.Concrete.Preallocated[ip]; base.Claim != "" {
			base.State = preallocated
		}
		holders = append(holders, base)
	}
	for i := range holders {
		if j := slices.IndexFunc(pool.IPPools, func(p facts.IPPool) bool { return p.Namespace == holders[i].Namespace }); j >= 0 {
			holders[i].IPPool = pool.IPPools[j].Name
		}
	}
	return holders
}

func machineOf(ctx context.Context, snapshot *observe.Snapshot, claim *facts.Claim) string {
	if kind, name := snapshot.Owner(ctx, claim, "Machine", "MachinePool"); kind != "" {
		return kind + "/" + name
	}
	return ""
}

func (a *app) printHolders(holders []holder) {
	for _, h := range holders {
		pool := h.Kind + " " + h.Pool
		if h.Namespace != "" {
			pool += " in namespace " + h.Namespace
		}
		switch h.State {
		case free:
			a.printf("%s is %s in pool %s.\n", h.IP, a.paint(green, free), pool)
		case standby:
			a.printf("%s is in pool %s, which is a copy or has moved away. Ask the management cluster that allocates from it.\n", h.IP, pool)
		case excluded:
			if h.Role != "" {
				a.printf("%s is %s, and so is %s from %s.\n", h.IP, h.Role, a.paint(yellow, excluded), pool)
			} else {
				a.printf("%s is %s from pool %s.\n", h.IP, a.paint(yellow, excluded), pool)
			}
		case uncarved:
			a.printf("%s is in the range of %s, and in no Cluster's slice.\n", h.IP, pool)
		case movedAway:
			a.printf("%s is reserved by %s, for a slice that is in another management cluster.\n", h.IP, pool)
		case releasing:
			a.printf("%s has been released in pool %s, and is in its reuse grace period.\n", h.IP, pool)
		case preallocated:
			a.printf("%s is %s to claim %s in pool %s.\n", h.IP, a.paint(yellow, preallocated), h.Claim, pool)
		case orphaned:
			if h.MovedFrom != "" {
				a.printf("%s has moved away with namespace %s. IPAddress %s/%s keeps it reserved in pool %s %s.\n", h.IP, h.MovedFrom, h.Namespace, h.Address, h.Kind, h.Pool)
			} else {
				a.printf("%s is reserved in pool %s, by an IPAddress that has no claim.\n", h.IP, pool)
			}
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
