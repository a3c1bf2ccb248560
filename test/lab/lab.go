// Package lab runs real management clusters as processes on this machine: etcd, kube-apiserver,
// kube-controller-manager, Cluster API, the in-cluster IPAM provider and the IPPool manager.
// The infrastructure provider is a stand-in, unless a spec starts vSphere's. The Makefile builds the tools and says where they are.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Lab is two running management clusters.
type Lab struct {
	Source, Target *ManagementCluster
	// Dir has the kubeconfigs and the log of every process. Stop removes it, unless KeepFiles is set.
	Dir       string
	KeepFiles bool
}

// Start returns two management clusters that are ready for use. If it fails, nothing is left running.
func Start(ctx context.Context) (*Lab, error) {
	quiet()
	tools, err := FindTools()
	if err != nil {
		return nil, err
	}
	components, err := loadComponents(ctx, tools)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ippool-lab-")
	if err != nil {
		return nil, err
	}
	l := &Lab{Dir: dir, Source: newManagementCluster(tools, filepath.Join(dir, "source")), Target: newManagementCluster(tools, filepath.Join(dir, "target"))}

	group, groupCtx := errgroup.WithContext(ctx)
	for _, m := range []*ManagementCluster{l.Source, l.Target} {
		group.Go(func() error { return m.start(groupCtx, components) })
	}
	if err := group.Wait(); err != nil {
		if l.KeepFiles = ctx.Err() == nil; l.KeepFiles {
			err = fmt.Errorf("%w (the logs are in %s)", err, dir)
		}
		return nil, errors.Join(err, l.Stop())
	}
	return l, nil
}

// StartOne returns a management cluster for a spec or a measurement that must have one to itself.
func StartOne(ctx context.Context, dir string) (*ManagementCluster, error) {
	return StartOneWith(ctx, dir)
}

// StartOneWith is StartOne with more flags for Cluster API's manager.
func StartOneWith(ctx context.Context, dir string, clusterAPIFlags ...string) (*ManagementCluster, error) {
	return startOne(ctx, dir, func(m *ManagementCluster, c components) error { return m.start(ctx, c, clusterAPIFlags...) })
}

func startOne(ctx context.Context, dir string, start func(*ManagementCluster, components) error) (*ManagementCluster, error) {
	quiet()
	tools, err := FindTools()
	if err != nil {
		return nil, err
	}
	components, err := loadComponents(ctx, tools)
	if err != nil {
		return nil, err
	}
	m := newManagementCluster(tools, dir)
	if err := start(m, components); err != nil {
		return nil, errors.Join(err, m.Stop())
	}
	return m, nil
}

// StartBare returns an API server on which nothing is installed, and the function that stops it.
func StartBare(dir string) (*Cluster, func() error, error) {
	tools, err := FindTools()
	if err != nil {
		return nil, nil, err
	}
	m := newManagementCluster(tools, dir)
	if err := m.startAPIServer(); err != nil {
		return nil, nil, errors.Join(err, m.Stop())
	}
	return m.Cluster, m.Stop, nil
}

// Stop ends every process. It reports those that had died, as the manager does when the race detector fires.
func (l *Lab) Stop() error {
	errs := make([]error, 2)
	var group errgroup.Group
	for i, m := range []*ManagementCluster{l.Source, l.Target} {
		group.Go(func() error { errs[i] = m.Stop(); return errs[i] })
	}
	if group.Wait() == nil && !l.KeepFiles {
		return os.RemoveAll(l.Dir)
	}
	return errors.Join(errs...)
}

// quiet silences the libraries' logs in this process. Every other process has a log file.
var quiet = sync.OnceFunc(func() {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
})

// Tools says where the binaries and manifests are.
type Tools struct {
	// Kubernetes, ClusterAPI, InCluster and ProviderCRDs are directories. Only the specs have the last.
	Kubernetes, ClusterAPI, InCluster, ProviderCRDs string
	Kustomize, Manager, Repository                  string
	// InClusterFlag turns the metrics of that version of the in-cluster provider off.
	InClusterFlag string
	// The rest is set only for the specs that need it. Metal3, VSphere and Operator are directories.
	// If Metal3 is set, every management cluster runs it.
	Metal3, VSphere, Operator       string
	Flux, VCenter, Helm, Prometheus string
	// These directories are for a node. Containerd has runc and the network plugins too.
	Containerd, CertManager, PauseImage string
	// OldRelease has the chart and the image of the release that the specs upgrade from.
	OldRelease string
}

// FindTools reads the environment that the Makefile sets.
func FindTools() (Tools, error) {
	var missing []string
	get := func(name string) string {
		if os.Getenv(name) == "" {
			missing = append(missing, name)
		}
		return os.Getenv(name)
	}
	t := Tools{
		Kubernetes: get("KUBEBUILDER_ASSETS"), ClusterAPI: get("LAB_CLUSTER_API"), InCluster: get("LAB_IN_CLUSTER"),
		Kustomize: get("LAB_KUSTOMIZE"), Manager: get("LAB_MANAGER"), Repository: get("LAB_REPOSITORY"), ProviderCRDs: os.Getenv("LAB_PROVIDER_CRDS"),
		InClusterFlag: get("LAB_IN_CLUSTER_FLAG"), Metal3: os.Getenv("LAB_METAL3"), VSphere: os.Getenv("LAB_VSPHERE"), Operator: os.Getenv("LAB_OPERATOR"),
		Flux: os.Getenv("LAB_FLUX"), VCenter: os.Getenv("LAB_VCENTER"), Helm: os.Getenv("LAB_HELM"), Prometheus: os.Getenv("LAB_PROMETHEUS"),
		Containerd: os.Getenv("LAB_CONTAINERD"), CertManager: os.Getenv("LAB_CERT_MANAGER"), PauseImage: os.Getenv("LAB_PAUSE_IMAGE"), OldRelease: os.Getenv("LAB_OLD_RELEASE"),
	}
	if len(missing) > 0 {
		return t, fmt.Errorf("%v not set: run this through make test, make demo or make lab", missing)
	}
	if slices.ContainsFunc([]string{"etcd", "kube-apiserver"}, func(name string) bool { return !t.has(name) }) {
		return t, fmt.Errorf("KUBEBUILDER_ASSETS: %s must have etcd and kube-apiserver; unset it to have them installed", t.Kubernetes)
	}
	return t, nil
}

// Clusterctl returns the path of clusterctl.
func (t Tools) Clusterctl() string {
	return filepath.Join(t.ClusterAPI, "clusterctl")
}

// Release returns the path of a file that make local-release has written.
func (t Tools) Release(name string) string {
	return filepath.Join(t.Repository, "bin", "release", name)
}

// HasControllerManager reports whether the clusters collect garbage and finish deleting namespaces.
func (t Tools) HasControllerManager() bool {
	return t.has("kube-controller-manager")
}

func (t Tools) has(binary string) bool {
	_, err := os.Stat(filepath.Join(t.Kubernetes, binary))
	return err == nil
}
