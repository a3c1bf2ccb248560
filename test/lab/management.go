package lab

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cluster-api-ippool/ippool/test/lab/node"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// ManagementCluster is a running management cluster, in the process that started it.
type ManagementCluster struct {
	*Cluster
	tools Tools
	dir   string
	// hasNode is true if pods run, and the IPPool manager is left for a spec to install.
	hasNode bool

	env         *envtest.Environment
	logs        []*os.File
	certificate []byte
	providers   []*process
	collector   *process
	stopStandIn func() error

	// Manager is the IPPool manager, while it runs.
	Manager      *Replica
	managerPorts ports
}

type ports struct{ webhook, health, diagnostics int }

func newPorts() ports {
	return ports{webhook: freePort(), health: freePort(), diagnostics: freePort()}
}

func newManagementCluster(tools Tools, dir string) *ManagementCluster {
	return &ManagementCluster{tools: tools, dir: dir, managerPorts: newPorts()}
}

func (m *ManagementCluster) start(ctx context.Context, c components, clusterAPIFlags ...string) error {
	if err := m.startAPIServer(); err != nil {
		return err
	}
	core, ipam := newPorts(), newPorts()
	for _, step := range []func() error{
		func() error { return m.install(ctx, c.clusterAPI, core.webhook) },
		func() error { return m.install(ctx, c.inCluster, ipam.webhook) },
		func() error { return m.install(ctx, c.ippool, m.managerPorts.webhook) },
		func() error { return m.install(ctx, c.standIn, 0) },
		func() error {
			return m.startProvider(ctx, "cluster-api", m.tools.ClusterAPI, core,
				append(clusterAPIFlags, "--health-addr="+address(core.health), "--diagnostics-address=0", "--feature-gates=ClusterTopology=true")...)
		},
		func() error {
			return m.startProvider(ctx, "in-cluster", m.tools.InCluster, ipam,
				"--health-probe-bind-address="+address(ipam.health), m.tools.InClusterFlag)
		},
		func() error { return m.startMetal3(ctx) },
		m.startControllerManager,
		func() error {
			if m.hasNode {
				return nil
			}
			if err := m.writeManagerKubeconfig(ctx, c.ippool); err != nil {
				return err
			}
			return m.StartManager(ctx)
		},
		func() (err error) { m.stopStandIn, err = standin.Start(m.Config, scheme); return err },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (m *ManagementCluster) path(name string) string {
	return filepath.Join(m.dir, name)
}

// WebhookAddress returns the address at which the API server calls the IPPool manager.
func (m *ManagementCluster) WebhookAddress() string {
	return address(m.managerPorts.webhook)
}

// writeCertificate makes the one certificate that all of the cluster's webhook servers use.
func (m *ManagementCluster) writeCertificate() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return err
	}
	m.certificate = certificate
	return errors.Join(os.WriteFile(m.path("tls.crt"), certificate, 0o600), os.WriteFile(m.path("tls.key"), key, 0o600))
}

func (m *ManagementCluster) startAPIServer() error {
	errs := []error{os.MkdirAll(m.path("etcd"), 0o700), os.MkdirAll(m.path("apiserver"), 0o700), m.writeCertificate()}
	binary := func(name string, env ...string) (string, *os.File) {
		path, tetherErr := tether(m.dir, name, filepath.Join(m.tools.Kubernetes, name), env...)
		log, logErr := openLog(m.dir, name)
		m.logs, errs = append(m.logs, log), append(errs, tetherErr, logErr)
		return path, log
	}
	etcd := &envtest.Etcd{URL: &url.URL{Scheme: "http", Host: address(freePort())}, DataDir: m.path("etcd")}
	etcd.Path, etcd.Err = binary("etcd")
	etcd.Configure().Set("listen-peer-urls", "http://"+address(freePort()))
	server := &envtest.APIServer{CertDir: m.path("apiserver")}
	// It is the busiest process, and with fewer collections leaves more of a small machine to the others.
	server.Path, server.Err = binary("kube-apiserver", "GOGC=300")
	server.Address, server.Port = loopback, strconv.Itoa(freePort())
	server.Configure().Set("advertise-address", loopback).Set("endpoint-reconciler-type", "none").
		Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	// conda-forge's etcd is too old for the API server to size its lists, so priority and fairness gives each the most seats.
	// With the default limit, such a list waits for all of the manager's other requests, and those may wait for its webhooks.
	server.Configure().Set("max-requests-inflight", "4000").Set("max-mutating-requests-inflight", "2000")
	if m.hasNode {
		server.Address, server.Port = node.Address, "443"
		// With aggregator routing, it calls a webhook at one of the Service's pods.
		server.Configure().Set("advertise-address", node.Address).Set("service-cluster-ip-range", node.ServiceRange).
			Enable("enable-aggregator-routing").Disable("disable-admission-plugins")
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	env := &envtest.Environment{
		ControlPlane: envtest.ControlPlane{Etcd: etcd, APIServer: server}, Scheme: scheme, UseExistingCluster: new(false),
		ControlPlaneStartTimeout: startTimeout, ControlPlaneStopTimeout: startTimeout,
	}
	if _, err := env.Start(); err != nil {
		return fmt.Errorf("starting etcd and kube-apiserver: %w", err)
	}
	m.env = env
	err := os.WriteFile(m.path("kubeconfig"), env.KubeConfig, 0o600)
	if err == nil {
		m.Cluster, err = Connect(m.path("kubeconfig"))
	}
	return err
}

// startProvider runs a provider's unmodified manager, as an administrator.
func (m *ManagementCluster) startProvider(ctx context.Context, name, dir string, on ports, args ...string) error {
	p, err := startProcess(m.dir, name, filepath.Join(dir, "manager"), []string{"KUBECONFIG=" + m.Kubeconfig},
		append(args, "--webhook-port="+strconv.Itoa(on.webhook), "--webhook-cert-dir="+m.dir)...)
	if err != nil {
		return err
	}
	m.providers = append(m.providers, p)
	return p.awaitReady(ctx, on.health, on.webhook)
}

func (m *ManagementCluster) startControllerManager() error {
	if !m.tools.HasControllerManager() {
		return nil
	}
	flags := []string{"--controllers=garbagecollector,namespace,clusterrole-aggregation"}
	if m.hasNode {
		flags = []string{"--root-ca-file=" + m.path("ca.crt")}
	}
	err := errors.Join(os.WriteFile(m.path("ca.crt"), m.Config.CAData, 0o600),
		m.run("kube-controller-manager", filepath.Join(m.tools.Kubernetes, "kube-controller-manager"), nil,
			append(flags, "--kubeconfig="+m.Kubeconfig, "--leader-elect=false", "--secure-port=0")...))
	m.collector = m.providers[len(m.providers)-1]
	return err
}

// run starts a process that ends with the cluster.
func (m *ManagementCluster) run(name, binary string, env []string, args ...string) error {
	p, err := startProcess(m.dir, name, binary, env, args...)
	if err == nil {
		m.providers = append(m.providers, p)
	}
	return err
}

// StallGarbageCollector stops kube-controller-manager, which must be running, until resume is called.
func (m *ManagementCluster) StallGarbageCollector() (resume func() error, err error) {
	return func() error { return m.collector.cmd.Process.Signal(syscall.SIGCONT) }, m.collector.cmd.Process.Signal(syscall.SIGSTOP)
}

// writeManagerKubeconfig gives the IPPool manager the identity that config/default gives it, and no more.
func (m *ManagementCluster) writeManagerKubeconfig(ctx context.Context, objects []unstructured.Unstructured) error {
	i := slices.IndexFunc(objects, func(obj unstructured.Unstructured) bool { return obj.GetKind() == "ServiceAccount" })
	if i < 0 {
		return errors.New("config/default has no ServiceAccount")
	}
	_, err := m.As(ctx, client.ObjectKeyFromObject(&objects[i]), m.path("manager.kubeconfig"))
	return err
}

// Stop ends the cluster's processes.
func (m *ManagementCluster) Stop() error {
	var errs []error
	if m.stopStandIn != nil {
		errs = append(errs, m.stopStandIn())
	}
	errs = append(errs, m.KillManager())
	for _, p := range m.providers {
		errs = append(errs, p.kill())
	}
	if m.env != nil {
		errs = append(errs, m.env.Stop())
	}
	for _, log := range m.logs {
		_ = log.Close()
	}
	return errors.Join(errs...)
}
