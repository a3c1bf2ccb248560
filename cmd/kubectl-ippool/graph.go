package main

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// graphReader lists what clusterctl would in one management cluster.
type graphReader struct {
	*cluster
	crds []apiextensionsv1.CustomResourceDefinition
}

// readGraphs returns a graph for each reader that covers a namespace, or all if it is empty.
func readGraphs(ctx context.Context, namespace string, readers ...graphReader) ([]*graph.Graph, error) {
	objects, namespaces := make([]graph.Objects, len(readers)), sets.New(namespace)
	isCluster := func(kind provider.Kind) bool { return kind.GroupKind == graph.ClusterKind }
	for i, r := range readers {
		clusters, err := r.list(ctx, isCluster, metav1.NamespaceAll)
		if err != nil {
			return nil, err
		}
		objects[i] = clusters
		for _, cluster := range clusters {
			if cluster.Namespace == namespace && cluster.Class.Name != "" {
				namespaces.Insert(cluster.Class.Namespace)
			}
		}
	}
	var graphs []*graph.Graph
	for i, r := range readers {
		rest, err := r.list(ctx, func(kind provider.Kind) bool { return !isCluster(kind) }, sets.List(namespaces)...)
		if err != nil {
			return nil, err
		}
		graphs = append(graphs, graph.New(append(objects[i], rest...)))
	}
	return graphs, nil
}

// list returns the objects of some kinds that are cluster-scoped or in one of the namespaces.
func (r graphReader) list(ctx context.Context, want func(provider.Kind) bool, namespaces ...string) (graph.Objects, error) {
	kinds := []provider.Kind{observe.BuiltInKind("Secret"), observe.BuiltInKind("ConfigMap")}
	for i := range r.crds {
		if kind, served := provider.KindOf(&r.crds[i]); served && kind.Discoverable && kind.Group != clusterctlv1.GroupVersion.Group {
			kinds = append(kinds, kind)
		}
	}
	const requests = 8
	var group errgroup.Group
	group.SetLimit(requests)
	lists := make([]graph.Objects, len(kinds)*len(namespaces))
	for i, kind := range kinds {
		for j, namespace := range namespaces {
			if want(kind) && (j == 0 || !kind.ClusterScoped) {
				group.Go(func() (err error) {
					lists[i*len(namespaces)+j], err = r.listKind(ctx, kind, kind.Scoped(namespace))
					return err
				})
			}
		}
	}
	err := group.Wait()
	return slices.Concat(lists...), err
}

// listKind reads no more than the metadata where that will do, as it does for Secrets.
func (r graphReader) listKind(ctx context.Context, kind provider.Kind, namespace string) (objects graph.Objects, err error) {
	var list client.ObjectList = &metav1.PartialObjectMetadataList{}
	if graph.NeedsMore(kind.GroupKind) {
		list = &unstructured.UnstructuredList{}
	}
	list.GetObjectKind().SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Kind + "List"))
	if err := r.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if metadata, ok := item.(*metav1.PartialObjectMetadata); ok {
			objects = append(objects, graph.Object{Kind: kind, ObjectMeta: metadata.ObjectMeta})
			return nil
		}
		o, err := graph.ObjectOf(kind, item.(*unstructured.Unstructured))
		objects = append(objects, o)
		return err
	})
	return objects, err
}
