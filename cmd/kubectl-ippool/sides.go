package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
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

// differsFrom refuses a target that is the source, by whatever address.
func (c *cluster) differsFrom(ctx context.Context, target *cluster) error {
	var here, there metav1.PartialObjectMetadataList
	for _, list := range []*metav1.PartialObjectMetadataList{&here, &there} {
		list.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
	}
	named := client.MatchingFields{"metadata.name": "clusters." + clusterv1.GroupVersion.Group}
	err := cmp.Or(c.List(ctx, &here, named), target.List(ctx, &there, named))
	if c.config.Host == target.config.Host || len(here.Items)*len(there.Items) > 0 && here.Items[0].UID == there.Items[0].UID {
		return usage("both kubeconfigs lead to one cluster: give --to-kubeconfig the other management cluster")
	}
	return err
}

// in returns the same connection for another namespace.
func (c *cluster) in(namespace string) *cluster {
	other := *c
	other.namespace = namespace
	return &other
}

// readSides reads both sides of a move of the source's namespace.
func readSides(ctx context.Context, source, target *cluster) (from, to recovery.Side, err error) {
	var here, there *observe.Snapshot
	var group errgroup.Group
	group.Go(func() (err error) { here, err = source.snapshot(ctx); return err })
	group.Go(func() (err error) { there, err = target.snapshot(ctx); return onTarget(err) })
	if err := group.Wait(); err != nil {
		return from, to, err
	}
	graphs, err := readGraphs(ctx, source.namespace, graphReader{source, here.CRDs}, graphReader{target, there.CRDs})
	if err != nil {
		return from, to, err
	}
	return recovery.Side{Listing: graphs[0].Listing(source.namespace, graphs[1]), Pools: here.Facts()},
		recovery.Side{Listing: graphs[1].Listing(source.namespace, graphs[0]), Pools: there.Facts()}, nil
}

func onTarget(err error) error {
	if err != nil {
		return fmt.Errorf("reading the target: %w", err)
	}
	return nil
}

// readForCheck reads what check needs of the source, and of the target unless that is nil.
// Only if thorough must the caller be allowed to list all that clusterctl does.
func readForCheck(ctx context.Context, source, target *cluster, thorough bool) (from check.Side, to *check.Side, err error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		if from.Snapshot, err = source.snapshot(ctx); err != nil {
			return err
		}
		var errs [2]error
		from.Clusters, errs[0] = source.claimants(ctx)
		from.ClaimTemplates, errs[1] = source.claimTemplates(ctx)
		return cmp.Or(source.checkNamespace(ctx), errs[0], errs[1], source.readInstallation(ctx, &from))
	})
	if target != nil {
		to = &check.Side{}
		group.Go(func() (err error) {
			if to.Snapshot, err = observe.TakeSnapshot(ctx, target.config, target, "", target.groups); err == nil {
				err = target.readInstallation(ctx, to)
			}
			return onTarget(err)
		})
	}
	if err := group.Wait(); err != nil {
		return from, to, err
	}
	readers := []graphReader{{source, from.CRDs}}
	if target != nil {
		readers = append(readers, graphReader{target, to.CRDs})
	}
	graphs, err := readGraphs(ctx, source.namespace, readers...)
	if err == nil {
		if from.Graph = graphs[0]; target != nil {
			to.Graph = graphs[1]
		}
	} else if apierrors.IsForbidden(err) && !thorough {
		err = nil
	}
	return from, to, err
}

// readInstallation reads a side's manager, providers and namespaces.
func (c *cluster) readInstallation(ctx context.Context, side *check.Side) (err error) {
	if side.Webhooks, err = c.managerWebhooks(ctx); err != nil {
		return err
	}
	var providers clusterctlv1.ProviderList
	var namespaces corev1.NamespaceList
	if err := cmp.Or(c.in("").listIfAble(ctx, &providers), c.in("").listIfAble(ctx, &namespaces)); err != nil {
		return err
	}
	side.Providers = providers.Items
	for i := range namespaces.Items {
		if side.Namespaces = append(side.Namespaces, namespaces.Items[i].Name); stored.IsDeleting(&namespaces.Items[i]) {
			side.Terminating = append(side.Terminating, namespaces.Items[i].Name)
		}
	}
	// Each new IPPool goes to the manager's webhook, and any answer of its own will do.
	probe := &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "probe-"}}
	probe.Spec.ProviderRef = ippoolv1.ProviderReference{APIVersion: ipamv1.GroupVersion.String(), Kind: "Probe", Name: "probe"}
	quiet := rest.CopyConfig(c.config)
	quiet.WarningHandler = rest.NoWarnings{}
	prober, err := client.New(quiet, client.Options{Scheme: c.Scheme(), Mapper: c.RESTMapper()})
	side.ManagerIsDown = err == nil && apierrors.IsInternalError(prober.Create(ctx, probe, client.DryRunAll))
	return err
}
