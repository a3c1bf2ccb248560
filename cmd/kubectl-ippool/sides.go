package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// addTarget gives a command the flags that name the target of a move.
func (a *app) addTarget(cmd *cobra.Command, kubeconfigHelp string) *genericclioptions.ConfigFlags {
	to := genericclioptions.NewConfigFlags(true)
	cmd.Flags().StringVar(to.KubeConfig, "to-kubeconfig", "", kubeconfigHelp)
	cmd.Flags().StringVar(to.Context, "to-kubeconfig-context", "", "The context of the target")
	return to
}

func isSet(to *genericclioptions.ConfigFlags) bool {
	return *to.KubeConfig != "" || *to.Context != ""
}

// connectTarget looks for the target's context in the source's kubeconfig if no other is given.
func (a *app) connectTarget(to *genericclioptions.ConfigFlags) (*cluster, error) {
	*to.KubeConfig = cmp.Or(*to.KubeConfig, *a.kube.KubeConfig)
	return a.connectTo(to)
}

// connectBoth connects to the source and to the target, and makes sure that they are two management clusters.
func (a *app) connectBoth(ctx context.Context, to *genericclioptions.ConfigFlags) (source, target *cluster, err error) {
	if !isSet(to) {
		return nil, nil, usage("--to-kubeconfig is missing: name the target of the move")
	}
	if source, err = a.connect(); err != nil {
		return nil, nil, err
	}
	if target, err = a.connectTarget(to); err != nil {
		return nil, nil, fmt.Errorf("reading the target: %w", err)
	}
	target.namespace = source.namespace
	return source, target, source.differsFrom(ctx, target)
}

// differsFrom refuses a target that is the source, by whatever address. Somebody who may not read namespaces is told only of the same address.
func (c *cluster) differsFrom(ctx context.Context, target *cluster) error {
	var here, there corev1.Namespace
	system := client.ObjectKey{Name: metav1.NamespaceSystem}
	err := cmp.Or(c.Get(ctx, system, &here), target.Get(ctx, system, &there))
	if c.config.Host == target.config.Host || err == nil && here.UID == there.UID {
		return usage("both kubeconfigs lead to one cluster: give --to-kubeconfig the other management cluster")
	} else if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// readSide reads what clusterctl would list in the namespace.
func (c *cluster) readSide(ctx context.Context, other *cluster) (recovery.Side, error) {
	side := recovery.Side{Namespace: c.namespace}
	snapshot, err := c.snapshot(ctx)
	if err != nil {
		return side, err
	}
	side.Pools = snapshot.Facts()
	kinds := []provider.Kind{observe.BuiltInKind("Secret"), observe.BuiltInKind("ConfigMap")}
	for i := range snapshot.CRDs {
		if kind, served := provider.KindOf(&snapshot.CRDs[i]); served && kind.Discoverable && !kind.ClusterScoped && kind.Group != clusterctlv1.GroupVersion.Group {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Kind + "List"))
		if err := c.List(ctx, list, client.InNamespace(c.namespace)); err != nil {
			return side, err
		}
		for i := range list.Items {
			side.Objects = append(side.Objects, recovery.Object{Kind: kind, ObjectMeta: list.Items[i].ObjectMeta})
		}
	}
	return side, c.readClusters(ctx, &side, other)
}

var classKind = provider.Kind{
	GroupKind: clusterv1.GroupVersion.WithKind(clusterv1.ClusterClassKind).GroupKind(), Resource: clusterv1.GroupVersion.WithResource("clusterclasses"),
}

// readClusters adds the Clusters' pauses to a side, and the classes that it shares with other namespaces.
// A Cluster that is only on the other side may have left its class paused here.
func (c *cluster) readClusters(ctx context.Context, side *recovery.Side, other *cluster) error {
	var clusters, elsewhere clusterv1.ClusterList
	if err := errors.Join(c.List(ctx, &clusters), other.List(ctx, &elsewhere, client.InNamespace(c.namespace))); err != nil {
		return err
	}
	find := func(kind string, key client.ObjectKey) int {
		return slices.IndexFunc(side.Objects, func(o recovery.Object) bool {
			return o.Kind.Group == clusterv1.GroupVersion.Group && o.Kind.Kind == kind && o.Namespace == key.Namespace && o.Name == key.Name
		})
	}
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		if j := find(clusterv1.ClusterKind, client.ObjectKeyFromObject(cluster)); j >= 0 {
			side.Objects[j].Cluster = new(observe.ClusterOf(cluster))
		}
	}
	for _, cluster := range append(clusters.Items, elsewhere.Items...) {
		key := cluster.GetClassKey()
		if !cluster.Spec.Topology.IsDefined() || key.Namespace == cluster.Namespace {
			continue
		}
		if j := find(clusterv1.ClusterClassKind, key); j >= 0 {
			side.Objects[j].Shared = true
		} else if class := (&clusterv1.ClusterClass{}); cluster.Namespace == c.namespace {
			if err := c.Get(ctx, key, class); err == nil {
				side.Objects = append(side.Objects, recovery.Object{Kind: classKind, ObjectMeta: class.ObjectMeta, Shared: true})
			} else if client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
