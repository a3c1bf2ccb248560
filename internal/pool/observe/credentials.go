package observe

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// observeCredentials reads the metadata of the Secrets and ConfigMaps that the pool needs. The manager may do so only
// with the optional role for credentials.
func (v *Observer) observeCredentials(ctx context.Context, o *Observation) {
	for _, need := range o.Concrete.Needs {
		obj, err := v.Metadata.Resource(BuiltInKind(need.Kind).Resource).Namespace(o.Ref.Namespace).Get(ctx, need.Name, metav1.GetOptions{})
		o.Recheck = o.Recheck || err != nil
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			o.Pool.Needs = append(o.Pool.Needs, facts.Credential{Kind: need.Kind, ObjectMeta: metav1.ObjectMeta{Name: need.Name}, Owners: facts.Owners{Fate: facts.Unknown}})
		default:
			o.Pool.Needs = append(o.Pool.Needs, facts.Credential{Kind: need.Kind, ObjectMeta: obj.ObjectMeta, Owners: v.owners.walk(ctx, obj).Owners, Shared: v.isShared(o.Concrete, need)})
		}
	}
}

func (v *Observer) isShared(pool *provider.Pool, need provider.Need) bool {
	for other := range v.allPools {
		if other.Wrapped && slices.Contains(other.Needs, need) && other.GetNamespace() == pool.GetNamespace() && other.GetUID() != pool.GetUID() {
			return true
		}
	}
	return false
}

// BuiltInKind describes Secrets or ConfigMaps.
func BuiltInKind(name string) provider.Kind {
	kind := schema.GroupKind{Kind: name}
	return provider.Kind{GroupKind: kind, Resource: schema.GroupVersionResource{Version: "v1", Resource: builtIn[kind]}, Discoverable: true}
}
