package observe

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

func crdOf(kind schema.GroupVersionKind) apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind.Kind) + "s"
	crd := apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: kind.Version, Storage: true}},
	}}
	crd.Name = plural + "." + kind.Group
	crd.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue}}
	return crd
}

// onlyCRD stands in for the caches of a management cluster that has one CRD and nothing else.
type onlyCRD struct {
	cache.Informers
	crd *apiextensionsv1.CustomResourceDefinition
}

func (c onlyCRD) GetInformer(ctx context.Context, obj client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	source := cachetesting.NewFakeControllerSource()
	if _, isCRD := obj.(*apiextensionsv1.CustomResourceDefinition); isCRD {
		source.Add(c.crd.DeepCopy())
	}
	informer := toolscache.NewSharedIndexInformer(source, obj, 0, nil)
	go informer.RunWithContext(ctx)
	return informer, nil
}

func TestTheInventoryWaitsForThePoolsUnlessTheyCannotBeListed(t *testing.T) {
	pool := objects.Pool("a", "pool", "", "10.0.0.1")
	crd := crdOf(pool.GroupVersionKind())

	for answer, wantPools := range map[error]int{nil: 1, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no right")): 0} {
		g, answers, caches := NewWithT(t), make(chan error, 1), onlyCRD{crd: &crd}
		server := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), pool.DeepCopy())
		server.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			err := <-answers
			return err != nil, nil, err
		})
		pools := provider.NewPools(server, nil, caches, provider.FixedCatalog([]apiextensionsv1.CustomResourceDefinition{crd}, nil))
		inventory, err := WatchInventory(t.Context(), caches, pools)
		g.Expect(err).NotTo(HaveOccurred())
		go func() { _ = pools.Start(t.Context()) }()

		answers <- apierrors.NewServiceUnavailable("for a moment")
		g.Consistently(inventory.Synced, "300ms").Should(BeFalse())
		answers <- answer
		g.Eventually(inventory.Synced, "20s").Should(BeTrue())
		g.Expect(slices.Collect(pools.All())).To(HaveLen(wantPools))
	}
}
