package observe

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/metadata"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/managedfields"
)

// Only metadata is read.
// +kubebuilder:rbac:groups=cluster.x-k8s.io;infrastructure.cluster.x-k8s.io;controlplane.cluster.x-k8s.io;bootstrap.cluster.x-k8s.io;addons.cluster.x-k8s.io,resources=*,verbs=get;list

// carriedFor is how long an owner that moves with its Cluster is trusted to go on doing so.
const carriedFor = 10 * time.Minute

// alwaysMoved are the kinds that clusterctl moves with all that they own, whatever their labels.
var alwaysMoved = []schema.GroupKind{
	{Group: clusterv1.GroupVersion.Group, Kind: clusterv1.ClusterKind},
	{Group: clusterv1.GroupVersion.Group, Kind: clusterv1.ClusterClassKind},
	{Group: "addons.cluster.x-k8s.io", Kind: "ClusterResourceSet"},
}

// builtIn are the only kinds without a CRD that clusterctl lists.
var builtIn = map[schema.GroupKind]string{{Kind: "ConfigMap"}: "configmaps", {Kind: "Secret"}: "secrets"}

// ownerWalker follows owner references as clusterctl does. Owners can be of any kind, so it reads them
// when it needs them and remembers the answer, where a watch would cache every object of those kinds.
type ownerWalker struct {
	catalog  *provider.Catalog
	metadata metadata.Interface
	lists    *ownerLists
	known    *cache.Expiring
	// epoch goes up when a CRD's labels change, which outdates every verdict.
	epoch atomic.Int64
}

// ownerKey has the namespace because a reference from another one finds no owner, whatever its UID.
type ownerKey struct {
	namespace string
	owner     types.UID
	epoch     int64
	// deleting is true for a dependent that is being deleted. That is often because its owner has gone.
	deleting bool
}

// verdict is what an owner means for its dependents.
type verdict struct {
	facts.Owners
	// byLabel is true if that depends on a label of some owner's, which can go at any time.
	byLabel bool
}

// walk returns the worst that any of obj's owners means for it.
func (w *ownerWalker) walk(ctx context.Context, obj metav1.Object, below ...types.UID) verdict {
	var worst verdict
	for _, ref := range obj.GetOwnerReferences() {
		key := ownerKey{namespace: obj.GetNamespace(), owner: ref.UID, epoch: w.epoch.Load(), deleting: obj.GetDeletionTimestamp() != nil}
		remembered, _ := w.known.Get(key)
		owners, ok := remembered.(verdict)
		if !ok {
			owners = w.through(ctx, obj, ref, below)
			ttl := RecheckInterval / 2
			if owners.Fate == facts.Carried && !owners.byLabel && !key.deleting {
				ttl = carriedFor
			}
			w.known.Set(key, owners, ttl)
		}
		labelledAt, byLabel := managedfields.Later(worst.LabelledAt, owners.LabelledAt), worst.byLabel || owners.byLabel
		if owners.Fate > worst.Fate {
			worst = owners
		}
		worst.LabelledAt, worst.byLabel = labelledAt, byLabel
	}
	return worst
}

// through returns what one owner means for the objects that it owns.
func (w *ownerWalker) through(ctx context.Context, dependent metav1.Object, ref metav1.OwnerReference, below []types.UID) verdict {
	stays := verdict{Owners: facts.Owners{Fate: facts.StaysBehind, Culprit: ref.Kind + " " + ref.Name}}
	unknown := verdict{Owners: facts.Owners{Fate: facts.Unknown, Culprit: stays.Culprit}}

	kind, err := w.kindOf(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	if err != nil {
		return unknown
	}
	if !kind.Discoverable || slices.Contains(below, ref.UID) {
		return stays
	}
	namespace := kind.Scoped(dependent.GetNamespace())
	below = append(slices.Clone(below), ref.UID)
	// A list is good enough to say that all is well. Anything else is checked.
	carries := kind.MovesHierarchy || slices.Contains(alwaysMoved, kind.GroupKind)
	if listed, found := w.lists.find(ctx, dependent, kind.Resource, namespace, ref.UID); found && dependent.GetDeletionTimestamp() == nil {
		if above := w.walk(ctx, listed, below...); above.Fate == facts.Carried || above.Fate == facts.NeedsLabel && carries {
			return above.becomes(facts.Carried, kind, nil)
		}
	}
	owner, err := w.metadata.Resource(kind.Resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && owner.UID != ref.UID:
		return stays
	case err != nil:
		return unknown
	}

	above := w.walk(ctx, owner, below...)
	switch {
	case above.Fate > facts.Carried:
		return above
	case above.Fate == facts.Carried, carries:
		return above.becomes(facts.Carried, kind, nil)
	case metav1.HasLabel(owner.ObjectMeta, clusterctlv1.ClusterctlMoveHierarchyLabel):
		return above.becomes(facts.Carried, kind, owner)
	case kind.Moves:
		return above.becomes(facts.NeedsLabel, kind, nil)
	case metav1.HasLabel(owner.ObjectMeta, clusterctlv1.ClusterctlMoveLabel):
		return above.becomes(facts.NeedsLabel, kind, owner)
	default:
		return stays
	}
}

// becomes returns the verdict one owner further down, which also depends on that owner's kind, and on its labels if it is given.
func (f verdict) becomes(next facts.Movability, kind provider.Kind, labelled *metav1.PartialObjectMetadata) verdict {
	f.Fate, f.LabelledAt = next, managedfields.Later(f.LabelledAt, kind.LabelledAt)
	if labelled != nil {
		f.LabelledAt, f.byLabel = managedfields.Later(f.LabelledAt, managedfields.LabelledAt(labelled)), true
	}
	return f
}

func (w *ownerWalker) kindOf(ctx context.Context, name schema.GroupKind) (provider.Kind, error) {
	if resource, ok := builtIn[name]; ok {
		return provider.Kind{GroupKind: name, Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}, Discoverable: true}, nil
	}
	kind, _, err := w.catalog.Lookup(ctx, name)
	return kind, err
}
