package observe

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// snapshotStore is a store that lists each kind once: in its namespace, and in all if a cluster-scoped pool calls for that.
type snapshotStore struct {
	reader    client.Client
	catalog   *provider.Catalog
	namespace string
	pools     map[provider.Ref]*provider.Pool
	lists     map[listKey]map[listSlot][]runtime.Object
}

type listKey struct {
	list reflect.Type
	all  bool
}

// listSlot is the arguments of a call to list.
type listSlot struct{ namespace, key string }

func (m *snapshotStore) pool(_ context.Context, kind provider.Kind, ref provider.Ref) (*provider.Pool, error) {
	if pool := m.pools[ref]; pool != nil {
		return pool, nil
	}
	return nil, apierrors.NewNotFound(kind.Resource.GroupResource(), ref.Name)
}

func (*snapshotStore) isLive() bool { return false }

func (m *snapshotStore) List(ctx context.Context, list client.ObjectList, namespace, key string) error {
	id, scope := listKey{list: reflect.TypeOf(list), all: m.namespace == "" || namespace != m.namespace}, m.namespace
	// What has been read of all namespaces need not be read of one.
	if id.all = id.all || m.lists[listKey{list: id.list, all: true}] != nil; id.all {
		scope = ""
	}
	if m.lists[id] == nil {
		all := list.DeepCopyObject().(client.ObjectList)
		if err := m.fetch(ctx, all, scope); err != nil {
			return err
		}
		slots := map[listSlot][]runtime.Object{}
		_ = meta.EachListItem(all, func(item runtime.Object) error {
			obj := item.(client.Object)
			for _, slot := range []listSlot{{}, {namespace: obj.GetNamespace()}, {key: IndexKey(obj)}, {namespace: obj.GetNamespace(), key: IndexKey(obj)}} {
				slots[slot] = append(slots[slot], item)
			}
			return nil
		})
		m.lists[id] = slots
	}
	return meta.SetList(list, m.lists[id][listSlot{namespace: namespace, key: key}])
}

// fetch leaves the list empty if its kind is not installed. A kind that is, but not at our version, is an error.
func (m *snapshotStore) fetch(ctx context.Context, list client.ObjectList, namespace string) error {
	kind, err := m.reader.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	crd, installed, err := m.catalog.Lookup(ctx, kind.GroupKind())
	if err != nil || !installed {
		return err
	}
	err = m.catalog.WithNative(m.reader).List(ctx, list, client.InNamespace(namespace))
	// In an uninstall, a CRD that is being deleted can go at any moment.
	if (meta.IsNoMatchError(err) || apierrors.IsNotFound(err)) &&
		apierrors.IsNotFound(m.reader.Get(ctx, client.ObjectKey{Name: crd.CRDName()}, &apiextensionsv1.CustomResourceDefinition{})) {
		return nil
	}
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster does not serve %s at %s: upgrade Cluster API to v1.11 or later", kind.Kind, kind.GroupVersion())
	}
	return err
}
