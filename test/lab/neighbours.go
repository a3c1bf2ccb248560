package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/wait"
)

// addProvider installs the components in a tool's directory, and runs its manager.
func (m *ManagementCluster) addProvider(ctx context.Context, name, dir string, flags ...string) error {
	objects, err := componentsIn(dir)
	if err != nil {
		return err
	}
	on := newPorts()
	if err := m.install(ctx, objects, on.webhook); err != nil {
		return err
	}
	return m.startProvider(ctx, name, dir, on, append(flags, "--health-addr="+address(on.health), "--diagnostics-address=0")...)
}

func (m *ManagementCluster) startMetal3(ctx context.Context) error {
	if m.tools.Metal3 == "" {
		return nil
	}
	return m.addProvider(ctx, "metal3", m.tools.Metal3)
}

// StartVSphere runs vSphere's provider until the cluster stops. The vCenter simulator accepts any credentials.
func (m *ManagementCluster) StartVSphere(ctx context.Context) error {
	credentials := m.path("vsphere-credentials.yaml")
	if err := os.WriteFile(credentials, []byte("{username: lab, password: lab}"), 0o600); err != nil {
		return err
	}
	return m.addProvider(ctx, "vsphere", m.tools.VSphere, "--leader-elect=false", "--credentials-file="+credentials)
}

// StartKubeadm runs the kubeadm control plane and bootstrap providers until the cluster stops.
// They dial a Cluster's endpoint, which must therefore be on loopback.
func (m *ManagementCluster) StartKubeadm(ctx context.Context) error {
	for _, name := range []string{"bootstrap", "controlplane"} {
		if err := m.addProvider(ctx, "kubeadm-"+name, filepath.Join(m.tools.ClusterAPI, name), "--feature-gates=ClusterTopology=true"); err != nil {
			return err
		}
	}
	return nil
}

// StartOperator returns an API server on which only the Cluster API operator runs, and the function that stops both.
func StartOperator(ctx context.Context, dir string) (*Cluster, func() error, error) {
	tools, err := FindTools()
	if err != nil {
		return nil, nil, err
	}
	m := newManagementCluster(tools, dir)
	if err = m.startAPIServer(); err == nil {
		err = m.addProvider(ctx, "operator", tools.Operator)
	}
	if err != nil {
		return nil, nil, errors.Join(err, m.Stop())
	}
	return m.Cluster, m.Stop, nil
}

// Server is a program that listens on loopback.
type Server struct {
	Address string
	process *process
}

// Stop ends the server, and reports if it had ended by itself.
func (s Server) Stop() error {
	return s.process.kill()
}

// StartVCenter runs the vCenter simulator, with its log in dir.
func (t Tools) StartVCenter(ctx context.Context, dir string) (Server, error) {
	port := freePort()
	return startServer(ctx, dir, t.VCenter, port, address(port))
}

// StartPrometheus runs Prometheus with the prometheus.yaml in dir, and with its data and log there.
func (t Tools) StartPrometheus(ctx context.Context, dir string) (Server, error) {
	port := freePort()
	return startServer(ctx, dir, t.Prometheus, port,
		"--web.listen-address="+address(port), "--config.file="+filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path="+filepath.Join(dir, "data"))
}

func startServer(ctx context.Context, dir, binary string, port int, args ...string) (Server, error) {
	p, err := startProcess(dir, filepath.Base(binary), binary, []string{"TMPDIR=" + dir}, args...)
	if err != nil {
		return Server{}, err
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) { return listens(ctx, port), p.died() })
	if err != nil {
		return Server{}, errors.Join(fmt.Errorf("waiting for %s: %w", binary, err), p.kill())
	}
	return Server{Address: address(port), process: p}, nil
}
