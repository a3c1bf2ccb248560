package claims

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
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
		// A variable that is new to a live Cluster can roll its machines. If an operator sets it, it is the Cluster's own.
		has, kept := valuesOf(variable, cluster), entry.Variable == variable.String()
		if len(has) < len(p.values) && (kept || IsNew(f.Cluster)) || len(has) < len(variable.Texts(cluster)) {
			variable.SetTexts(cluster, p.values, isList(t))
		} else if served && !kept && len(has) > 0 {
			next.Given = true
		}
		if len(valuesOf(variable, cluster)) > 0 {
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
	e := objectmeta.For(cluster)
	e.Annotations.Set(ippoolv1.AddressesAnnotation(template), strings.Join(ips, ","))
	e.Annotations.Set(ippoolv1.ClaimedAnnotation, stored.EncodeClaimed(cluster.Name, all))
	e.Done().ApplyTo(cluster)
}

// Note says what a Cluster that is served does not get by itself, or returns nothing.
func Note(cluster *clusterv1.Cluster, t *Template) string {
	f := Facts{Cluster: cluster, Template: t}
	switch entry, served := stored.ClaimedBy(cluster)[t.Name]; {
	case !served:
		return ""
	case f.hasVariable() && len(valuesOf(pathOf(t), cluster)) == 0:
		return fmt.Sprintf("The Cluster was built without the variable %s, and is not given it, because that can roll its machines. To use its addresses, set it to %s.", pathOf(t), message.List(f.values()))
	case entry.Given && len(f.values()) < countOf(t):
		return fmt.Sprintf("The Cluster has a list of its own, with %d of %d addresses. Add free IPs of the pool to it, and they are claimed.", len(f.values()), countOf(t))
	}
	return ""
}

// IsServed reports whether the Cluster has been given its addresses from the template.
func IsServed(cluster metav1.Object, template string) bool {
	_, served := stored.ClaimedBy(cluster)[template]
	return served
}
