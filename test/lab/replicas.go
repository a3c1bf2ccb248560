package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// ManagerNamespace is the namespace of the IPPool manager in config/default.
const ManagerNamespace = "capi-ippool-system"

// Replica is a running IPPool manager.
type Replica struct {
	*process
	ports ports
}

// PID returns the manager's process ID.
func (r *Replica) PID() int {
	return r.cmd.Process.Pid
}

// Kill ends the manager without warning.
func (r *Replica) Kill() error {
	return r.kill()
}

// Abandon ends a manager that may have exited by itself, as a leader does that has lost its lease.
func (r *Replica) Abandon() {
	r.killed = true
	_ = r.kill()
}

// DiagnosticsAddress returns the address that serves the manager's metrics.
func (r *Replica) DiagnosticsAddress() string {
	return address(r.ports.diagnostics)
}

// Metrics returns what the manager exports, by name.
func (r *Replica) Metrics(ctx context.Context) (map[string]*dto.MetricFamily, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.DiagnosticsAddress()+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(resp.Body)
}

// runManager starts a manager as the ServiceAccount of config/default, and waits until it is ready.
func (m *ManagementCluster) runManager(ctx context.Context, name, binary string, on ports, flags []string) (*Replica, error) {
	p, err := startProcess(m.dir, name, binary, []string{"KUBECONFIG=" + m.path("manager.kubeconfig"), "GORACE=halt_on_error=1"}, slices.Concat([]string{
		"--webhook-host=" + loopback, "--webhook-port=" + strconv.Itoa(on.webhook), "--webhook-cert-dir=" + m.dir, "--health-addr=" + address(on.health),
	}, flags, []string{"--diagnostics-address=" + address(on.diagnostics)})...)
	if err != nil {
		return nil, err
	}
	if err := p.awaitReady(ctx, on.health, on.webhook); err != nil {
		return nil, errors.Join(err, p.kill())
	}
	return &Replica{process: p, ports: on}, nil
}

var labFlags = []string{"--insecure-diagnostics"}

// StartManager runs the IPPool manager, with more flags if given.
func (m *ManagementCluster) StartManager(ctx context.Context, flags ...string) error {
	return m.StartBinary(ctx, m.tools.Manager, slices.Concat(labFlags, flags)...)
}

// StartBinary runs some build of the manager, with the flags given and those that keep it on loopback.
func (m *ManagementCluster) StartBinary(ctx context.Context, binary string, flags ...string) (err error) {
	if m.Manager != nil {
		return errors.New("the manager is already running")
	}
	m.Manager, err = m.runManager(ctx, "ippool", binary, m.managerPorts, flags)
	return err
}

// KillManager ends the IPPool manager without warning, if it runs.
func (m *ManagementCluster) KillManager() error {
	manager := m.Manager
	if m.Manager = nil; manager == nil {
		return nil
	}
	return manager.kill()
}

// StartAside runs one more manager, which the API server does not call.
func (m *ManagementCluster) StartAside(ctx context.Context, flags ...string) (*Replica, error) {
	return m.runManager(ctx, "ippool-aside", m.tools.Manager, newPorts(), slices.Concat(labFlags, flags))
}

// Replicas is several managers in place of the one, behind a stand-in for their Service.
type Replicas struct {
	All     []*Replica
	service *httptest.Server
	calls   atomic.Int64
}

// StartReplicas runs managers that elect a leader. The single manager must not be running.
func (m *ManagementCluster) StartReplicas(ctx context.Context, count int, flags ...string) (*Replicas, error) {
	pair, err := tls.LoadX509KeyPair(m.path("tls.crt"), m.path("tls.key"))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address(m.managerPorts.webhook))
	if err != nil {
		return nil, err
	}
	r, trusted := &Replicas{}, x509.NewCertPool()
	trusted.AppendCertsFromPEM(m.certificate)
	r.service = &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}, Config: &http.Server{ReadHeaderTimeout: startTimeout, Handler: &httputil.ReverseProxy{
		Rewrite:   func(req *httputil.ProxyRequest) { req.SetURL(&url.URL{Scheme: "https", Host: loopback}) },
		Transport: &http.Transport{DialContext: r.dialNext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: trusted}},
		ErrorLog:  log.New(io.Discard, "", 0),
	}}}
	for i := range count {
		replica, err := m.runManager(ctx, fmt.Sprint("ippool-", i), m.tools.Manager, newPorts(), slices.Concat(labFlags, []string{"--leader-elect"}, flags))
		if err != nil {
			return nil, errors.Join(err, r.Stop())
		}
		r.All = append(r.All, replica)
	}
	r.service.StartTLS()
	return r, nil
}

// dialNext has the replicas that answer take turns, call by call.
func (r *Replicas) dialNext(_ context.Context, network, _ string) (conn net.Conn, err error) {
	turn := int(r.calls.Add(1))
	for i := range r.All {
		if conn, err = net.Dial(network, address(r.All[(turn+i)%len(r.All)].ports.webhook)); err == nil {
			break
		}
	}
	return conn, err
}

// Leader returns the replica that says that it leads.
func (r *Replicas) Leader(ctx context.Context) (*Replica, error) {
	for _, replica := range r.All {
		metrics, err := replica.Metrics(ctx)
		if err == nil && slices.ContainsFunc(metrics["leader_election_master_status"].GetMetric(), func(m *dto.Metric) bool { return m.GetGauge().GetValue() == 1 }) {
			return replica, nil
		}
	}
	return nil, errors.New("no replica leads")
}

// Stop ends the replicas that have not been killed.
func (r *Replicas) Stop() error {
	var errs []error
	for _, replica := range r.All {
		errs = append(errs, replica.kill())
	}
	r.service.Close()
	return errors.Join(errs...)
}
