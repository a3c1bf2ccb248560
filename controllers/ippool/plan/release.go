package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Release returns the edit that takes every mark and pause of the manager's off an object. The operator's own keys
// stay. So does the record of a redirect, without which the webhook would refuse the writes of the claim's maker.
func Release(obj metav1.Object) Edit {
	kept := []string{ippoolv1.NetworkLabel, ippoolv1.AddressAnnotation, ippoolv1.AllowMoveAnnotation, ippoolv1.AllowUpdateAnnotation, ippoolv1.RedirectedFromAnnotation}
	isOurs := func(key string) bool {
		return strings.HasPrefix(key, ippoolv1.ManagedValue+"/") && !slices.Contains(kept, key)
	}
	e := edit(obj)
	for _, keys := range []*keyEditor{&e.labels, &e.annotations} {
		for key, value := range keys.current {
			if isOurs(key) || value == ippoolv1.ManagedValue {
				keys.remove(key)
			}
		}
	}
	out := e.done()
	if slices.ContainsFunc(obj.GetFinalizers(), isOurs) {
		out.Finalizers = new(slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), isOurs))
	}
	return out
}

// HeldByMove reports whether releasing the pool could let two management clusters allocate from it.
// A pause that an IPPool merely asks for is no such hold.
func HeldByMove(f Facts) bool {
	v := survey(f)
	arriving := slices.ContainsFunc(v.spaces, func(s *space) bool { return s.record.state >= unreadable || len(s.fenced()) > 0 })
	return arriving || v.marker.Standby || slices.ContainsFunc(v.marker.Holds, func(h hold) bool {
		s := v.byName[h.Namespace]
		return !h.Ending && (s.moving() || len(v.missingOfNamespace(&h)) > 0)
	})
}

// StillAsked says what would put the pause back on a pool if an operator took the way out, or returns nothing.
func StillAsked(f Facts) string {
	v := survey(f)
	for _, s := range v.spaces {
		switch clusters := s.movingClusters(); {
		case !v.asksForHold(s):
		case len(clusters) > 0:
			return "clusterctl has paused Cluster " + s.name + "/" + clusters[0]
		default:
			return "IPPool " + s.name + "/" + s.ippool.Name + " is paused or being moved"
		}
	}
	return ""
}
