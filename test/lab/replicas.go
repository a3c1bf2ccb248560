package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"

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

var labFlags = []string{"--insecure-diagnostics", "--feature-gates=ClusterTopology=true"}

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
	All      []*Replica
	listener net.Listener
	relays   sync.WaitGroup
}

// StartReplicas runs managers that elect a leader. The single manager must not be running.
func (m *ManagementCluster) StartReplicas(ctx context.Context, count int, flags ...string) (*Replicas, error) {
	listener, err := net.Listen("tcp", address(m.managerPorts.webhook))
	if err != nil {
		return nil, err
	}
	r := &Replicas{listener: listener}
	for i := range count {
		replica, err := m.runManager(ctx, fmt.Sprint("ippool-", i), m.tools.Manager, newPorts(), slices.Concat(labFlags, []string{"--leader-elect"}, flags))
		if err != nil {
			return nil, errors.Join(err, r.Stop())
		}
		r.All = append(r.All, replica)
	}
	r.relays.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.relays.Go(func() { r.relay(conn) })
		}
	})
	return r, nil
}

// relay connects a caller to the first replica that answers.
func (r *Replicas) relay(caller net.Conn) {
	defer caller.Close()
	for _, replica := range r.All {
		if server, err := net.Dial("tcp", address(replica.ports.webhook)); err == nil {
			r.relays.Go(func() { _, _ = io.Copy(server, caller); _ = server.Close() })
			_, _ = io.Copy(caller, server)
			return
		}
	}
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
	errs := []error{r.listener.Close()}
	for _, replica := range r.All {
		errs = append(errs, replica.kill())
	}
	r.relays.Wait()
	return errors.Join(errs...)
}
