// Package standin is a stand-in for an infrastructure provider, since no real one can run without its cloud.
// It makes claims as the vSphere provider does, and reports Nodes that do not exist.
package standin

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	// CRDs defines the stand-in kinds.
	//go:embed crds.yaml
	CRDs []byte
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
)

var machineKind = schema.GroupVersionKind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1", Kind: "StandInMachine"}

// Machines returns the manifest of a MachineDeployment whose machine template names a pool.
func Machines(pool ipamv1.IPPoolReference) []byte {
	return bytes.Replace(machines, []byte("{apiGroup: cluster.x-k8s.io, kind: IPPool, name: system-pool}"),
		fmt.Appendf(nil, "{apiGroup: %q, kind: %q, name: %q}", pool.APIGroup, pool.Kind, pool.Name), 1)
}

// Start runs the provider in this process until stop is called.
func Start(restConfig *rest.Config, scheme *runtime.Scheme) (stop func() error, err error) {
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, err
	}
	// It reads from the API server, so that it never acts on a Cluster that has since been paused.
	live, err := client.New(restConfig, client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	r := &reconciler{Client: live}
	err = ctrl.NewControllerManagedBy(mgr).For(newMachine()).
		Watches(&ipamv1.IPAddressClaim{}, handler.EnqueueRequestForOwner(scheme, mgr.GetRESTMapper(), newMachine())).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(util.MachineToInfrastructureMapFunc(machineKind))).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.machinesOf)).
		Complete(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	return func() error { cancel(); return <-done }, nil
}

func newMachine() *unstructured.Unstructured {
	machine := &unstructured.Unstructured{}
	machine.SetGroupVersionKind(machineKind)
	return machine
}

type standInMachine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		AddressesFromPools []ipamv1.IPPoolReference `json:"addressesFromPools"`
	} `json:"spec"`
}

type reconciler struct {
	client.Client
}

func (r *reconciler) machinesOf(ctx context.Context, cluster client.Object) []ctrl.Request {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(machineKind)
	if err := r.List(ctx, list, client.InNamespace(cluster.GetNamespace())); err != nil {
		return nil
	}
	var requests []ctrl.Request
	for i := range list.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

// Reconcile claims a machine's addresses, and declares it running once it has them all.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	obj, infra := newMachine(), standInMachine{}
	if err := r.Get(ctx, req.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &infra); err != nil {
		return ctrl.Result{}, err
	}
	machine, err := util.GetOwnerMachine(ctx, r, infra.ObjectMeta)
	if err != nil || machine == nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	cluster, err := util.GetClusterByName(ctx, r, machine.Namespace, machine.Spec.ClusterName)
	if err != nil || annotations.IsPaused(cluster, obj) || !machine.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	var served []bool
	for i, pool := range infra.Spec.AddressesFromPools {
		claim := &ipamv1.IPAddressClaim{ObjectMeta: metav1.ObjectMeta{Namespace: infra.Namespace, Name: fmt.Sprintf("%s-%d", infra.Name, i)}}
		if _, err := controllerutil.CreateOrPatch(ctx, r, claim, func() error {
			metav1.SetMetaDataLabel(&claim.ObjectMeta, clusterv1.ClusterNameLabel, cluster.Name)
			claim.Spec.PoolRef = pool
			return controllerutil.SetOwnerReference(obj, claim, r.Scheme())
		}); err != nil {
			return ctrl.Result{}, err
		}
		served = append(served, claim.Status.AddressRef.Name != "")
	}
	if slices.Contains(served, false) || machine.Status.NodeRef.IsDefined() {
		return ctrl.Result{}, nil
	}

	if err := r.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
		`{"spec":{"providerID":"standin://%s"},"status":{"initialization":{"provisioned":true}}}`, infra.Name))); err != nil {
		return ctrl.Result{}, err
	}
	// There is no workload cluster in which Cluster API could find the Node, and clusterctl insists on one.
	return ctrl.Result{}, r.Status().Patch(ctx, machine, client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
		`{"status":{"nodeRef":{"name":%q}}}`, infra.Name)))
}
