package ippool

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// A pool's credentials get clusterctl's move label. They are neither listed nor cached, and only their metadata is asked for.
// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get;patch

// observeNeeds reads the Secrets and ConfigMaps that the pool needs.
func (v *observer) observeNeeds(ctx context.Context, o *observation) {
	for _, need := range o.pool.Needs {
		obj, err := v.metadata.Resource(builtInResource(need.Kind)).Namespace(o.Ref.Namespace).Get(ctx, need.Name, metav1.GetOptions{})
		o.recheck = o.recheck || err != nil
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			o.Pool.Needs = append(o.Pool.Needs, plan.Need{Kind: need.Kind, ObjectMeta: metav1.ObjectMeta{Name: need.Name}, Owners: plan.Owners{Fate: plan.Unknown}})
		default:
			o.Pool.Needs = append(o.Pool.Needs, plan.Need{Kind: need.Kind, ObjectMeta: obj.ObjectMeta, Owners: v.owners.walk(ctx, obj).Owners, Shared: v.isShared(o.pool, need)})
		}
	}
}

func (v *observer) isShared(pool *provider.Pool, need provider.Need) bool {
	for other := range v.allPools {
		if other.Wrapped && slices.Contains(other.Needs, need) && other.GetNamespace() == pool.GetNamespace() && other.GetUID() != pool.GetUID() {
			return true
		}
	}
	return false
}

func (r *reconciler) writeNeed(ctx context.Context, e plan.NeedEdit) error {
	_, err := r.metadata.Resource(builtInResource(e.Need.Kind)).Namespace(e.Need.Namespace).Patch(ctx, e.Need.Name, types.MergePatchType,
		e.Edit.Patch(e.Need.UID, ""), metav1.PatchOptions{FieldManager: ippoolv1.FieldManager})
	if err != nil {
		return &writeError{namespace: e.Need.Namespace, what: e.Need.Kind + " " + e.Need.Name, err: err}
	}
	return nil
}

func builtInResource(kind string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: builtIn[schema.GroupKind{Kind: kind}]}
}
