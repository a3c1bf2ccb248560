package observe

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

func TestAKindWhoseCRDGoesDuringASnapshotHasNoObjects(t *testing.T) {
	g, scheme, crd := NewWithT(t), runtime.NewScheme(), crdOf(ippoolv1.GroupVersion.WithKind("IPSlice"))
	g.Expect(ippoolv1.AddToScheme(scheme)).To(Succeed())
	g.Expect(apiextensionsv1.AddToScheme(scheme)).To(Succeed())
	for _, answer := range []error{apierrors.NewNotFound(schema.GroupResource{}, ""), &meta.NoKindMatchError{}} {
		server := fake.NewClientBuilder().WithScheme(scheme).WithObjects(crd.DeepCopy()).WithInterceptorFuncs(interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return answer },
		}).Build()
		store := &snapshotStore{reader: server, catalog: provider.FixedCatalog([]apiextensionsv1.CustomResourceDefinition{crd}, nil)}

		g.Expect(store.fetch(t.Context(), &ippoolv1.IPSliceList{}, "")).NotTo(Succeed())
		g.Expect(server.Delete(t.Context(), &crd)).To(Succeed())
		g.Expect(store.fetch(t.Context(), &ippoolv1.IPSliceList{}, "")).To(Succeed())
	}
}
