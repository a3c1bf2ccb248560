package claimtemplate

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Fill writes the addresses of a plan into the Cluster, which is a copy of the one in the facts. If the plan is not
// ready, it only takes note of those that the Cluster has given up.
func Fill(cluster *clusterv1.Cluster, f Facts, p Plan) {
	all, t := stored.ClaimedBy(cluster), f.Template
	entry, served := all[t.Name]
	if !p.IsReady() {
		if has := f.values(); served {
			entry.IPs = slices.DeleteFunc(entry.IPs, func(ip netip.Addr) bool { return !slices.Contains(ipsIn(has), ip) })
			record(cluster, all, t.Name, entry, has)
		}
		return
	}

	next := stored.Claimed{IPs: p.claimed, Given: p.given, Variable: entry.Variable, Endpoint: entry.Endpoint}
	if variable := pathOf(t); f.hasVariable() && len(p.values) > 0 {
		has := variable.values(cluster)
		if len(has) < len(p.values) && f.mayFillVariable(entry) || len(has) < len(variable.texts(cluster)) {
			variable.set(cluster, p.values, isList(t))
		}
		if len(variable.values(cluster)) > 0 {
			next.Variable = variable.String()
		}
	}
	if want, is := t.Spec.ControlPlaneEndpoint, &cluster.Spec.ControlPlaneEndpoint; want != nil && len(p.values) > 0 {
		is.Host, is.Port, next.Endpoint = cmp.Or(is.Host, strings.TrimSpace(p.values[0])), cmp.Or(is.Port, want.Port), true
	}
	record(cluster, all, t.Name, next, p.values)
}

func record(cluster *clusterv1.Cluster, all map[string]stored.Claimed, template string, entry stored.Claimed, values []string) {
	var ips []string
	for _, ip := range ipsIn(values) {
		ips = append(ips, ip.String())
	}
	all[template] = entry
	e := metapatch.For(cluster)
	e.Annotations.Set(ippoolv1.AddressesAnnotation(template), strings.Join(ips, ","))
	e.Annotations.Set(ippoolv1.ClaimedAnnotation, stored.EncodeClaimed(cluster.Name, all))
	e.Done().ApplyTo(cluster)
}

// IsServed reports whether the Cluster has been given its addresses from the template.
func IsServed(cluster metav1.Object, template string) bool {
	_, served := stored.ClaimedBy(cluster)[template]
	return served
}
