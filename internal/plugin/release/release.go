// Package release decides which pools and ranges may be let go, and which marks go with them. It has no client.
package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Unmark returns the edit that takes every mark and pause of the manager's off an object. The operator's own keys
// stay. So does the record of a redirect, without which the webhook would refuse the writes of the claim's maker,
// and so does what a Cluster has from its IPAddressClaimTemplates.
func Unmark(obj metav1.Object) objectmeta.Edit {
	kept := []string{
		ippoolv1.NetworkLabel, ippoolv1.AddressAnnotation, ippoolv1.AllowMoveAnnotation, ippoolv1.AllowUpdateAnnotation, ippoolv1.RedirectedFromAnnotation,
		ippoolv1.ClaimsAnnotation, ippoolv1.ClaimedAnnotation, ippoolv1.ClaimTemplateLabel,
		ippoolv1.SkipAnnotation, ippoolv1.RetainedForLabel, ippoolv1.InSliceLabel,
	}
	// Unpaused, the Cluster would be built with its placeholders.
	if stored.IsHeld(obj) {
		kept = append(kept, ippoolv1.HeldAnnotation, clusterv1.PausedAnnotation)
	}
	isOurs := func(key string) bool {
		return strings.HasPrefix(key, ippoolv1.ManagedValue+"/") && !slices.Contains(kept, key)
	}
	e := objectmeta.For(obj)
	for keys, current := range map[*objectmeta.Keys]map[string]string{&e.Labels: obj.GetLabels(), &e.Annotations: obj.GetAnnotations()} {
		for key, value := range current {
			if isOurs(key) || value == ippoolv1.ManagedValue && !slices.Contains(kept, key) {
				keys.Remove(key)
			}
		}
	}
	out := e.Done()
	if slices.ContainsFunc(obj.GetFinalizers(), isOurs) {
		out.Finalizers = new(slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), isOurs))
	}
	return out
}

// heldByMove reports whether releasing the pool could let two management clusters allocate from it.
// A pause that an IPPool merely asks for is no such hold.
func heldByMove(f facts.Facts) bool {
	x := facts.NewIndex(f)
	return x.Marker.Standby || slices.ContainsFunc(x.Namespaces, func(ns *facts.Namespace) bool {
		h := ns.StoredHold
		return ns.Ledger.IsForeign() || ns.HasFencedClaims() || h != nil && !h.Ending && (ns.IsMoving() || len(move.MissingInNamespace(ns, h)) > 0)
	})
}

// StillAsked says what would put the pause back on a pool if an operator overrode its hold, or returns nothing.
func StillAsked(f facts.Facts) string {
	x := facts.NewIndex(f)
	for _, ns := range x.Namespaces {
		switch clusters := ns.MovingClusters(); {
		case !move.AsksForHold(x, ns):
		case len(clusters) > 0:
			return "clusterctl has paused Cluster " + ns.Name + "/" + clusters[0]
		default:
			return "IPPool " + ns.Name + "/" + ns.IPPool.Name + " is paused or being moved"
		}
	}
	return ""
}

// KeptField is a field of a Cluster that its manifest may lack, because admission puts it back.
type KeptField struct {
	Name string
	// Value is in JSON, as a manifest can have it.
	Value string
}

// KeptFields returns those of a Cluster, in order.
func KeptFields(cluster *clusterv1.Cluster) (fields []KeptField) {
	for _, entry := range stored.ClaimedBy(cluster) {
		for _, variable := range entry.Variables() {
			if path := topology.ParsePath(variable); path != nil && path.IsSet(cluster) {
				fields = append(fields, KeptField{"variable " + variable, path.JSON(cluster)})
			}
		}
		if endpoint := cluster.Spec.ControlPlaneEndpoint; entry.Endpoint {
			fields = append(fields, KeptField{"spec.controlPlaneEndpoint", fmt.Sprintf(`{"host":%q,"port":%d}`, endpoint.Host, endpoint.Port)})
		}
	}
	slices.SortFunc(fields, func(a, b KeptField) int { return cmp.Compare(a.Name, b.Name) })
	return fields
}
