package claims

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Grant returns what a plan that is ready gives the Cluster.
func Grant(f Facts, p Plan) fill.Grant {
	g := fill.Grant{Target: fill.OfClaims(f.Template), Values: fill.OfIPs(p.values), Addresses: textsOf(p.values), Claimed: p.claimed, Given: p.given}
	if g.Endpoint != nil {
		g.Endpoint = &ippoolv1.ControlPlaneEndpoint{Port: cmp.Or(f.Served.Port, g.Endpoint.Port)}
	}
	return g
}

// ForgetGivenUp is for a plan that is not ready. It takes the IPs that the Cluster no longer has off its record.
func ForgetGivenUp(cluster *clusterv1.Cluster, f Facts) {
	if entry, served := stored.ClaimedBy(cluster)[f.Template.Name]; served {
		has := f.values()
		entry.IPs = slices.DeleteFunc(entry.IPs, func(ip netip.Addr) bool { return !slices.Contains(ipsIn(has), ip) })
		fill.OfClaims(f.Template).Record(cluster, entry, textsOf(has))
	}
}

func textsOf(values []string) (texts []string) {
	for _, ip := range ipsIn(values) {
		texts = append(texts, ip.String())
	}
	return texts
}

// Note says what a Cluster with a list of its own does not get by itself, or returns nothing.
func Note(f Facts, p Plan) string {
	if has := max(len(p.values), len(ipsIn(p.values))); p.given && has < countOf(f.Template) {
		return fmt.Sprintf("The Cluster has a list of its own, with %d of %d addresses. Add free IPs of the pool to it, and they are claimed.", has, countOf(f.Template))
	}
	return ""
}

// Uses reports whether the Cluster has the IP from the template, or as its endpoint.
func Uses(cluster *clusterv1.Cluster, template string, ip netip.Addr) bool {
	has := append(message.Names(cluster.Annotations[ippoolv1.AddressesAnnotation(template)]), cluster.Spec.ControlPlaneEndpoint.Host)
	return slices.Contains(ipsIn(has), ip)
}
