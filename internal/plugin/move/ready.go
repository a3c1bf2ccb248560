package move

import (
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

// IsMarked reports whether the manager has seen to a namespace's pools, so that a pause finds nothing that it would block for.
func IsMarked(source *observe.Snapshot, namespace string) bool {
	return len(check.Without(check.Pools(check.Side{Snapshot: source}, nil, namespace), func(_ check.Verdict, f check.Finding) bool {
		return f.Reason != check.NotProtectedReason
	})) == 0
}

// LetsThrough reports whether a paused IPPool is ready for clusterctl. The error says why it never will be.
func LetsThrough(ippool *ippoolv1.IPPool) (bool, error) {
	movable := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.MovableCondition)
	if why := conditions.WouldBlock(ippool); why != "" {
		return false, fmt.Errorf("IPPool %s blocks the move: %s", ippool.Name, why)
	}
	if failure := conditions.RefusedWrite(ippool); failure != nil || movable == nil {
		return false, nil
	}
	if movable.Reason == ippoolv1.MoveBlockedReason {
		return false, fmt.Errorf("IPPool %s blocks the move: %s", ippool.Name, movable.Message)
	}
	l, err := ledger.Decode(ippool.Annotations[ippoolv1.LedgerAnnotation])
	isFrozen := err == nil && l.Held || movable.Reason == ippoolv1.NotWrappedReason
	return isFrozen && !stored.BlocksMove(ippool) && ippool.Labels[ippoolv1.MoveAbortedLabel] != ippoolv1.MoveAborting, nil
}

// Right is something that the caller must be allowed to do.
type Right struct {
	OnTarget bool
	authorizationv1.ResourceAttributes
}

// Rights returns what clusterctl and the command itself need, besides the right to list.
func (p Plan) Rights() (rights []Right) {
	known := sets.New[Right]()
	add := func(onTarget bool, resource schema.GroupResource, namespace string, verbs ...string) {
		for _, verb := range verbs {
			right := Right{onTarget, authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace}}
			if !known.Has(right) {
				known.Insert(right)
				rights = append(rights, right)
			}
		}
	}
	ippools := ippoolv1.GroupVersion.WithResource("ippools").GroupResource()
	for _, wrapper := range p.Wrappers {
		add(false, ippools, wrapper.Namespace, "create", "patch", "delete")
		add(true, ippools, wrapper.Namespace, "create", "patch")
	}
	for _, leg := range p.Legs() {
		for _, o := range slices.Concat(leg.Objects, leg.Credentials) {
			resource := o.Kind.Resource.GroupResource()
			add(false, resource, o.Namespace, "get")
			add(true, resource, o.Namespace, "create")
			if o.Namespace != "" {
				add(true, resource, o.Namespace, "get", "update", "patch")
				add(false, resource, o.Namespace, "patch")
			}
			if o.Namespace == leg.Namespace {
				add(false, resource, o.Namespace, "delete")
			}
			if o.Namespace != "" && !slices.Contains(p.onTarget, o.Namespace) {
				add(true, corev1.Resource("namespaces"), "", "create")
			}
		}
	}
	return rights
}
