package claims

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Keep puts back what an update drops of a Cluster's addresses and of its hold. A value that the update brings stays.
// If the update moves the Cluster to another class, newClass is that one, and gets no variable that it does not define.
func Keep(old, cluster *clusterv1.Cluster, newClass *clusterv1.ClusterClass) {
	e, replaced := objectmeta.For(cluster), false
	claimed := stored.ClaimedBy(old)
	for _, name := range slices.Sorted(maps.Keys(claimed)) {
		key, entry := ippoolv1.AddressesAnnotation(name), claimed[name]
		replaced = replaced || stored.HasAnnotation(old, key) && !stored.HasAnnotation(cluster, key)
		e.Annotations.Restore(old.Annotations, key)
		if p := topology.ParsePath(entry.Variable); p != nil && cluster.Spec.Topology.IsDefined() && len(valuesOf(p, cluster)) == 0 && (newClass == nil || defines(newClass, p)) {
			p.Restore(cluster, old)
		}
		if was, is := old.Spec.ControlPlaneEndpoint, &cluster.Spec.ControlPlaneEndpoint; entry.Endpoint {
			is.Host, is.Port = cmp.Or(is.Host, was.Host), cmp.Or(is.Port, was.Port)
		}
	}
	// An update that takes off the record alone is an operator's, who wants missing claims to be made again.
	if replaced {
		e.Annotations.Restore(old.Annotations, ippoolv1.ClaimedAnnotation)
	}
	// clusterctl replaces all annotations, and a second run of it would copy the Cluster without them.
	if stored.AnnotatedForMove(cluster) && !stored.AnnotatedForMove(old) {
		e.Annotations.Restore(old.Annotations, ippoolv1.ClaimsAnnotation)
	}
	e.Done().ApplyTo(cluster)
	if IsHeld(old) && !stored.IsDeleting(old) {
		Hold(cluster, nil, nil)
	} else if IsHeld(cluster) && !IsHeld(old) {
		// The update is from a manifest that was saved during the hold.
		Unpause(cluster)
	}
}

// ForgetOriginal takes the addresses off a Cluster that was made from the manifest of one with another name.
func ForgetOriginal(cluster *clusterv1.Cluster) {
	if stored.HasAnnotation(cluster, ippoolv1.ClaimedAnnotation) && len(stored.ClaimedBy(cluster)) == 0 {
		maps.DeleteFunc(cluster.Annotations, func(key, _ string) bool {
			return key == ippoolv1.ClaimedAnnotation || strings.HasPrefix(key, ippoolv1.AddressesAnnotationPrefix)
		})
	}
}

func defines(class *clusterv1.ClusterClass, p topology.Path) bool {
	_, err := LookUp(&Template{Spec: ippoolv1.IPAddressClaimTemplateSpec{Variable: p.String()}}, class)
	_, listErr := LookUp(&Template{Spec: ippoolv1.IPAddressClaimTemplateSpec{Variable: p.String(), Count: new(int32(1))}}, class)
	return err == nil || listErr == nil
}

// Uses reports whether the Cluster has the IP from the template, or as its endpoint.
func Uses(cluster *clusterv1.Cluster, template string, ip netip.Addr) bool {
	has := append(message.Names(cluster.Annotations[ippoolv1.AddressesAnnotation(template)]), cluster.Spec.ControlPlaneEndpoint.Host)
	return slices.Contains(ipsIn(has), ip)
}
