// The IPPool manager runs the controller and the admission webhooks.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	goruntime "runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/pflag"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsv1 "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/flags"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/cluster"
	"github.com/cluster-api-ippool/ippool/controllers/ipaddressclaimtemplate"
	"github.com/cluster-api-ippool/ippool/controllers/ippool"
	"github.com/cluster-api-ippool/ippool/controllers/ippooltemplate"
	"github.com/cluster-api-ippool/ippool/controllers/ipreservation"
	"github.com/cluster-api-ippool/ippool/controllers/strandedclaim"
	"github.com/cluster-api-ippool/ippool/controllers/webhookconfig"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/slicestore"
	"github.com/cluster-api-ippool/ippool/internal/util/compat"
	"github.com/cluster-api-ippool/ippool/internal/util/version"
	"github.com/cluster-api-ippool/ippool/webhooks"
)

// The diagnostics endpoint authenticates and authorizes its callers.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// gcPercent trades CPU for memory. The heap is mostly caches, and Go's default would leave as much again unused.
const gcPercent = 33

// options is the command line. Flags that Cluster API's managers have carry the same names and defaults.
type options struct {
	logs       *logsv1.LoggingConfiguration
	common     flags.ManagerOptions
	webhook    webhook.Options
	scope      stored.Scope
	poolGroups []string

	ippoolConcurrency, clusterConcurrency int
	leaseNamespace                        string
	version                               bool

	leaderElect                               bool
	leaseDuration, renewDeadline, retryPeriod time.Duration
	healthAddr, profilerAddress               string
	contentionProfiling                       bool
	syncPeriod, shutdownDelay                 time.Duration
	qps                                       float32
	burst                                     int
}

func addFlags(fs *pflag.FlagSet) *options {
	o := &options{logs: logs.NewOptions()}
	o.logs.Verbosity = 2
	logsv1.AddFlags(o.logs, fs)
	flags.AddManagerOptions(fs, &o.common)
	utilruntime.Must(feature.MutableGates.OverrideDefault(feature.ClusterTopology, true))
	feature.MutableGates.AddFlag(fs)

	fs.BoolVar(&o.leaderElect, "leader-elect", false, "Elect a leader, so that one replica runs the controller. All replicas serve the webhooks.")
	fs.DurationVar(&o.leaseDuration, "leader-elect-lease-duration", 15*time.Second, "How long the other replicas wait before they take over from a silent leader.")
	fs.DurationVar(&o.renewDeadline, "leader-elect-renew-deadline", 10*time.Second, "How long the leader tries to renew its lease before it exits.")
	fs.DurationVar(&o.retryPeriod, "leader-elect-retry-period", 2*time.Second, "The time between attempts to take or renew the lease.")
	fs.StringVar(&o.leaseNamespace, "leader-elect-resource-namespace", "", "The manager's own namespace, for its leases and its ConfigMap. The default is the pod's, or that of the kubeconfig's context.")
	fs.StringVar(&o.scope.Namespace, "namespace", "", "The only namespace whose IPPools, templates and Clusters to take on. The default is all of them.")
	fs.StringVar(&o.scope.WatchFilter, "watch-filter", "", "Take on only the IPPools, templates and Clusters whose "+clusterv1.WatchLabel+" label has this value.")
	fs.IntVar(&o.ippoolConcurrency, "ippool-concurrency", 10, "The number of pools to reconcile at once.")
	fs.IntVar(&o.clusterConcurrency, "cluster-concurrency", 10, "The number of Clusters to give pools and addresses to at once.")
	fs.BoolVar(&o.version, "version", false, "Print the version and exit.")
	fs.StringSliceVar(&o.poolGroups, "pool-groups", nil, "Pools that may be wrapped, besides those in ipam.cluster.x-k8s.io and ipam.metal3.io: an API group, or one kind as Kind.group.")
	fs.StringVar(&o.profilerAddress, "profiler-address", "", "The address to serve pprof on, such as localhost:6060.")
	fs.BoolVar(&o.contentionProfiling, "contention-profiling", false, "Profile blocking as well.")
	fs.DurationVar(&o.syncPeriod, "sync-period", 10*time.Minute, "The time after which every pool is reconciled again.")
	fs.Float32Var(&o.qps, "kube-api-qps", 100, "The most requests per second to the API server.")
	fs.IntVar(&o.burst, "kube-api-burst", 200, "The most requests to the API server in one burst.")
	fs.StringVar(&o.webhook.Host, "webhook-host", "", "The address that the webhook server listens on. The default is all of them.")
	fs.IntVar(&o.webhook.Port, "webhook-port", 9443, "The port of the webhook server.")
	fs.StringVar(&o.webhook.CertDir, "webhook-cert-dir", "/tmp/k8s-webhook-server/serving-certs/", "The directory with the webhook server's certificate and key.")
	fs.StringVar(&o.webhook.CertName, "webhook-cert-name", "tls.crt", "The file name of the webhook server's certificate.")
	fs.StringVar(&o.webhook.KeyName, "webhook-key-name", "tls.key", "The file name of the webhook server's key.")
	fs.DurationVar(&o.shutdownDelay, "shutdown-delay-duration", 10*time.Second, "How long the manager goes on after SIGTERM, so that the API server can turn to another replica.")
	fs.StringVar(&o.healthAddr, "health-addr", ":9440", "The address to serve /healthz and /readyz on.")
	return o
}

func main() {
	o := addFlags(pflag.CommandLine)
	pflag.CommandLine.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine)
	pflag.Parse()
	if o.version {
		fmt.Println("ippool-manager", version.String())
		return
	}

	if err := run(ctrl.SetupSignalHandler(), o); err != nil {
		klog.ErrorS(err, "The manager cannot run")
		klog.Flush()
		os.Exit(1)
	}
}

func run(stopping context.Context, o *options) error {
	if err := logsv1.ValidateAndApply(o.logs, nil); err != nil {
		return err
	}
	ctrl.SetLogger(klog.Background())
	if pflag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: the manager takes flags only, and a list with spaces needs quotes", pflag.Arg(0))
	}
	groups, err := provider.ParseGroups(o.poolGroups)
	if err != nil {
		return fmt.Errorf("--pool-groups: %w", err)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if o.contentionProfiling {
		goruntime.SetBlockProfileRate(1)
	}

	// The caches and the controllers go on as well, since the webhooks depend on them.
	ctx, stop := context.WithCancel(context.WithoutCancel(stopping))
	defer stop()
	context.AfterFunc(stopping, func() { time.AfterFunc(o.shutdownDelay, stop) })

	mgr, err := newManager(stopping, o)
	if err != nil {
		return err
	}
	catalog, err := provider.NewCatalog(ctx, mgr, groups)
	if err != nil {
		return err
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	pools := provider.NewPools(dynamicClient, mgr.GetAPIReader(), mgr.GetCache(), catalog)
	inventory, err := observe.WatchInventory(ctx, mgr.GetCache(), pools)
	if err != nil {
		return err
	}
	var fences webhookconfig.Webhooks
	if len(groups) > 0 {
		if fences, err = webhookconfig.Setup(mgr, catalog); err != nil {
			return err
		}
	}
	if err := setUp(ctx, mgr, o, lookup.Reader{Cache: mgr.GetCache(), Catalog: catalog, Pools: pools, Inventory: inventory}, fences); err != nil {
		return err
	}

	serving := mgr.GetWebhookServer().StartedChecker()
	synced := func(req *http.Request) error {
		if !mgr.GetCache().WaitForCacheSync(req.Context()) || !inventory.Synced() {
			return errors.New("the caches have not synced")
		}
		return nil
	}
	if err := errors.Join(mgr.AddHealthzCheck("webhook", serving), mgr.AddReadyzCheck("webhook", serving), mgr.AddReadyzCheck("caches", synced)); err != nil {
		return err
	}
	klog.InfoS("Starting the manager", "version", version.String())
	return mgr.Start(ctx)
}

// setUp adds the controllers and the webhooks.
func setUp(ctx context.Context, mgr ctrl.Manager, o *options, reader lookup.Reader, fences webhookconfig.Webhooks) error {
	templates, store := feature.Gates.Enabled(feature.ClusterTopology), slicestore.New(o.leaseNamespace, mgr.GetAPIReader(), mgr.GetClient())
	err := errors.Join(
		mgr.Add(reader.Pools),
		ippool.Setup(ctx, mgr, ippool.Options{
			Catalog: reader.Catalog, Pools: reader.Pools, Inventory: reader.Inventory,
			Scope: o.scope, Concurrency: o.ippoolConcurrency, Webhooks: fences,
		}),
		cluster.Setup(ctx, mgr, cluster.Options{Reader: reader, Slices: store, Scope: o.scope, StampsPools: templates, Concurrency: o.clusterConcurrency}),
		strandedclaim.Setup(mgr),
		ipreservation.Setup(mgr, reader.Inventory),
		ipaddressclaimtemplate.Setup(mgr, reader, o.scope),
		webhooks.Setup(mgr, webhooks.Options{Catalog: reader.Catalog, Pools: reader.Pools, Inventory: reader.Inventory, Scope: o.scope, Namespace: o.leaseNamespace, Templates: templates}),
	)
	if err != nil || !templates {
		return err
	}
	return ippooltemplate.Setup(ctx, mgr, ippooltemplate.Options{Reader: reader, Slices: store, Scope: o.scope})
}

func newManager(stopping context.Context, o *options) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(
		corev1.AddToScheme, admissionv1.AddToScheme, authorizationv1.AddToScheme, coordinationv1.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1.AddToScheme, ipamv1.AddToScheme, ippoolv1.AddToScheme)
	if err := types.AddToScheme(scheme); err != nil {
		return nil, err
	}
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the management cluster; outside a cluster, set KUBECONFIG: %w", err)
	}
	restConfig.QPS, restConfig.Burst, restConfig.UserAgent = o.qps, o.burst, ippoolv1.FieldManager
	server, err := discovery.NewDiscoveryClientForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	if err := compat.Check(server); err != nil {
		return nil, err
	}

	tlsOptions, metrics, err := flags.GetManagerOptions(o.common)
	if err != nil {
		return nil, fmt.Errorf("reading the TLS flags: %w", err)
	}
	o.webhook.TLSOpts = tlsOptions
	cacheOptions := observe.CacheOptions()
	cacheOptions.SyncPeriod = &o.syncPeriod
	if o.leaseNamespace == "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath = flag.Lookup("kubeconfig").Value.String()
		if o.leaseNamespace, _, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).Namespace(); err != nil {
			return nil, fmt.Errorf("finding the manager's namespace; set --leader-elect-resource-namespace: %w", err)
		}
	}

	return ctrl.NewManager(restConfig, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         cacheOptions,
		Controller:                    config.Controller{UsePriorityQueue: new(feature.Gates.Enabled(feature.PriorityQueue))},
		Metrics:                       *metrics,
		WebhookServer:                 webhooks.Draining(webhook.NewServer(o.webhook), stopping.Done()),
		HealthProbeBindAddress:        o.healthAddr,
		PprofBindAddress:              o.profilerAddress,
		LeaderElection:                o.leaderElect,
		LeaderElectionID:              leaseName(o.scope),
		LeaderElectionNamespace:       o.leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &o.leaseDuration,
		RenewDeadline:                 &o.renewDeadline,
		RetryPeriod:                   &o.retryPeriod,
	})
}

// leaseName gives each scope a leader of its own.
func leaseName(scope stored.Scope) string {
	if scope == (stored.Scope{}) {
		return "ippool-manager"
	}
	return fmt.Sprintf("ippool-manager-%.4x", sha256.Sum256([]byte(scope.Namespace+"/"+scope.WatchFilter)))
}
