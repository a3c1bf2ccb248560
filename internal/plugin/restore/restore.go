// Package restore decides what a pool from a backup needs before it may serve. It has no client.
package restore

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Held returns the pool's namespaces whose ledgers come from a backup.
func Held(f facts.Facts) (all []*facts.Namespace) {
	for _, ns := range facts.NewIndex(f).Namespaces {
		if ns.Ledger.Restored {
			all = append(all, ns)
		}
	}
	return all
}

// Finding is an IP that a Node has, and no claim does.
type Finding struct {
	IP   netip.Addr
	Node string
}

// Unknown returns the pool's IPs that the Nodes have, and that are neither claimed nor reserved.
func Unknown(f facts.Facts, nodes []corev1.Node) (found []Finding) {
	x := facts.NewIndex(f)
	on, seen := x.OnNetwork(), map[netip.Addr]bool{}
	isClaim := func(h network.Holder) bool { return h.Use == network.Address || h.Use == network.Record }
	kept := x.Applying.For(ippoolv1.InUse).IPs()
	for i := range nodes {
		for _, address := range nodes[i].Status.Addresses {
			ip, _ := iprange.ParseIP(address.Address)
			if on.Allocatable.Contains(ip) && !seen[ip] && !kept.Contains(ip) && !slices.ContainsFunc(on.At(ip), isClaim) {
				found, seen[ip] = append(found, Finding{IP: ip, Node: nodes[i].Name}), true
			}
		}
	}
	return found
}

// Reserve returns the write that keeps those IPs from new claims.
func Reserve(f facts.Facts, found []Finding) []stored.ReservationChange {
	var ips []netip.Addr
	for _, finding := range found {
		ips = append(ips, finding.IP)
	}
	e := f.Reservations.Edit()
	e.Add(stored.NewReservation(ippoolv1.InUse, f.Pool.Network, string(f.Pool.UID),
		"Nodes had these IPs of pool "+f.Ref.Name+" when it was resumed after a restore, and no claim did."), iprange.Single(ips...))
	return e.Changes()
}
