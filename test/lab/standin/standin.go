// Package standin has stand-ins for the providers that cannot run without their cloud or their IPAM system.
package standin

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	// Cluster is the manifest of a provisioned Cluster named ClusterName.
	//go:embed cluster.yaml
	Cluster []byte
	//go:embed machines.yaml
	machines []byte
)

const (
	// ClusterName is the name of the Cluster in the manifests.
	ClusterName = "prod"
	// MachineCount is the number of Machines that the manifest of Machines gives.
	MachineCount = 3
	// KubernetesVersion is the version that every control plane reports.
	KubernetesVersion = "v1.34.3"
)

// Machines returns the manifest of a MachineDeployment whose machine template names a pool.
func Machines(pool ipamv1.IPPoolReference) []byte {
	return bytes.Replace(machines, []byte("{apiGroup: cluster.x-k8s.io, kind: IPPool, name: system-pool}"),
		fmt.Appendf(nil, "{apiGroup: %q, kind: %q, name: %q}", pool.APIGroup, pool.Kind, pool.Name), 1)
}

// Start runs the providers in this process until stop is called.
func Start(restConfig *rest.Config, scheme *runtime.Scheme) (stop func() error, err error) {
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, err
	}
	// They read from the API server, so that they never act on a Cluster that has since been paused.
	live, err := client.New(restConfig, client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(infrastructureProvider{Client: live}.setup(mgr), lazyProvider{Client: live}.setup(mgr)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	return func() error { cancel(); return <-done }, nil
}
