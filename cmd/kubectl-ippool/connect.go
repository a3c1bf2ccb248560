package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

const dialTimeout = 10 * time.Second

var errNoIPPool = errors.New("the IPPool CRD is not installed in this cluster: install IPPool, or choose the management cluster with --context")

// cluster is a connection to a management cluster.
type cluster struct {
	client.Client
	config *rest.Config
	// namespace is empty for all of them.
	namespace string
	groups    []string
}

func (a *app) connect() (*cluster, error) {
	c, err := a.connectTo(a.kube)
	if err != nil || a.allNamespaces {
		return c, err
	}
	c.namespace, _, err = a.kube.ToRawKubeConfigLoader().Namespace()
	c.namespace = cleanName(c.namespace)
	return c, err
}

func (a *app) connectTo(flags *genericclioptions.ConfigFlags) (*cluster, error) {
	groups, err := provider.ParseGroups(a.poolGroups)
	if err != nil {
		return nil, usage("--pool-groups: %w", err)
	}
	// The flags' own loader would fall back on localhost:8080.
	if raw, err := flags.ToRawKubeConfigLoader().RawConfig(); err == nil && len(raw.Clusters) == 0 && *flags.APIServer == "" {
		if _, err := rest.InClusterConfig(); err != nil {
			return nil, errors.New("no kubeconfig names a cluster: set KUBECONFIG or --kubeconfig")
		}
	}
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Dial, config.WarningHandler = -1, (&net.Dialer{Timeout: dialTimeout}).DialContext, rest.NewWarningWriter(a.progress, rest.WarningWriterOptions{Deduplicate: true})
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(corev1.AddToScheme, admissionv1.AddToScheme, authorizationv1.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1.AddToScheme, clusterctlv1.AddToScheme, ipamv1.AddToScheme, ippoolv1.AddToScheme)
	if err := types.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c, err := client.New(config, client.Options{Scheme: scheme})
	return &cluster{Client: client.WithFieldOwner(c, ippoolv1.PluginFieldManager), config: config, groups: groups}, err
}

// snapshot reads the pools, in a cluster that must have Cluster API.
func (c *cluster) snapshot(ctx context.Context) (*observe.Snapshot, error) {
	return c.readWith(ctx, observe.TakeSnapshot)
}

func (c *cluster) readWith(ctx context.Context, take func(context.Context, *rest.Config, client.Client, string, []string) (*observe.Snapshot, error)) (*observe.Snapshot, error) {
	s, err := take(ctx, c.config, c, c.namespace, c.groups)
	if err == nil && !s.Has(provider.ClaimGroupKind) {
		err = fmt.Errorf("the IPAddressClaim CRD is not installed at %s: choose a Cluster API management cluster with --context", c.config.Host)
	}
	return s, err
}

func (a *app) snapshot(ctx context.Context) (*cluster, *observe.Snapshot, error) {
	c, err := a.connect()
	if err != nil {
		return nil, nil, err
	}
	a.showProgress("Reading the pools, claims and addresses")
	s, err := c.snapshot(ctx)
	if err == nil {
		err = c.checkNamespace(ctx)
	}
	return c, s, err
}

// checkNamespace keeps a misspelt namespace from passing for an empty one. Somebody who may not read namespaces gets no error.
func (c *cluster) checkNamespace(ctx context.Context) error {
	if c.namespace != "" && apierrors.IsNotFound(c.Get(ctx, client.ObjectKey{Name: c.namespace}, &corev1.Namespace{})) {
		return fmt.Errorf("namespace %q does not exist: name another with -n", c.namespace)
	}
	return nil
}

// named returns the pools that have one of the names, or whose IPPool has. Without names it returns all.
func (c *cluster) named(pools []observe.Sighting, typed []string) ([]observe.Sighting, error) {
	var names []string
	for _, name := range message.Names(strings.Join(typed, " ")) {
		names = append(names, cleanName(name))
	}
	hasName := func(pool observe.Sighting, name string) bool {
		return pool.Ref.Name == name || slices.ContainsFunc(pool.IPPools, func(p facts.IPPool) bool { return p.Name == name && (c.namespace == "" || p.Namespace == c.namespace) })
	}
	if len(typed) > 0 && len(names) == 0 {
		return nil, usage("the name is empty: give that of a pool or an IPPool, or none for all")
	}
	for _, name := range names {
		if !slices.ContainsFunc(pools, func(pool observe.Sighting) bool { return hasName(pool, name) }) {
			return nil, c.errNoPool(name)
		}
	}
	return slices.DeleteFunc(slices.Clone(pools), func(pool observe.Sighting) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return hasName(pool, name) })
	}), nil
}

func (c *cluster) errNoPool(name string) error {
	return fmt.Errorf("there is no IPPool or pool %q in %s: kubectl ippool status -A lists them", name, c.where())
}

// listIfAble lists objects that a command can do without: their CRD may be missing, or the caller may read only pools.
func (c *cluster) listIfAble(ctx context.Context, list client.ObjectList) error {
	if err := c.List(ctx, list, client.InNamespace(c.namespace)); !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

// where is the namespaces that a command covers, for a message.
func (c *cluster) where() string {
	if c.namespace == "" {
		return "any namespace"
	}
	return "namespace " + c.namespace
}

// cleanName takes a name as it is typed or pasted, also as cipp/NAME.
func cleanName(typed string) string {
	typed = strings.ToLower(strings.Trim(typed, " \t\r\n,"))
	if kind, name, ok := strings.Cut(typed, "/"); ok && (strings.Contains(kind, "ippool") || kind == "cipp" || kind == "cippt") {
		return name
	}
	return typed
}

// hasManager reports whether the manager is installed. Its CRD and its marks can outlast it.
func (c *cluster) hasManager(ctx context.Context) (bool, error) {
	webhooks, err := c.managerWebhooks(ctx)
	return len(webhooks) > 0, err
}

func (c *cluster) managerWebhooks(ctx context.Context) (all []admissionv1.MutatingWebhook, err error) {
	var configurations admissionv1.MutatingWebhookConfigurationList
	err = c.List(ctx, &configurations, client.MatchingLabels{clusterv1.ProviderNameLabel: "ipam-ippool"})
	for i := range configurations.Items {
		all = append(all, configurations.Items[i].Webhooks...)
	}
	return all, err
}

// explain adds the fix to the errors that any command can meet.
func explain(err error) error {
	switch _, network := errors.AsType[net.Error](err); {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the server does not accept your credentials: log in again (%w)", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you lack a right that this needs; ask an administrator for it: %w", err)
	case meta.IsNoMatchError(err):
		return errNoIPPool
	case network:
		return fmt.Errorf("cannot reach the server; check --kubeconfig and --context: %w", err)
	}
	return err
}
