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

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Only metadata is read. Owners of other kinds need the optional role for owners.
// +kubebuilder:rbac:groups=cluster.x-k8s.io;infrastructure.cluster.x-k8s.io;controlplane.cluster.x-k8s.io,resources=*,verbs=get;list

// carriedFor is how long an owner that moves with its Cluster is trusted to go on doing so.
const carriedFor = 10 * time.Minute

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
		labelledAt, byLabel := objectmeta.Later(worst.LabelledAt, owners.LabelledAt), worst.byLabel || owners.byLabel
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
	if listed, found := w.lists.find(ctx, dependent, kind.Resource, namespace, ref.UID); found && dependent.GetDeletionTimestamp() == nil {
		if above := w.walk(ctx, listed, below...); above.Fate.Through(kind, nil) == facts.Carried {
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
	switch fate := above.Fate.Through(kind, owner.Labels); {
	case above.Fate > facts.Carried:
		return above
	case fate == facts.StaysBehind:
		return stays
	case fate == above.Fate.Through(kind, nil):
		return above.becomes(fate, kind, nil)
	default:
		return above.becomes(fate, kind, owner)
	}
}

// becomes returns the verdict one owner further down, which also depends on that owner's kind, and on its labels if it is given.
func (f verdict) becomes(next facts.Movability, kind provider.Kind, labelled *metav1.PartialObjectMetadata) verdict {
	f.Fate, f.LabelledAt = next, objectmeta.Later(f.LabelledAt, kind.LabelledAt)
	if labelled != nil {
		f.LabelledAt, f.byLabel = objectmeta.Later(f.LabelledAt, objectmeta.LabelledAt(labelled)), true
	}
	return f
}

func (w *ownerWalker) kindOf(ctx context.Context, name schema.GroupKind) (provider.Kind, error) {
	if builtIn[name] != "" {
		return BuiltInKind(name.Kind), nil
	}
	kind, _, err := w.catalog.Lookup(ctx, name)
	return kind, err
}
