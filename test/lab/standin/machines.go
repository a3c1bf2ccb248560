package standin

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// infrastructureProvider makes claims as the vSphere provider does, and reports Nodes that do not exist.
type infrastructureProvider struct {
	client.Client
}

func (p infrastructureProvider) setup(mgr ctrl.Manager) error {
	claimant := func(kind schema.GroupVersionKind) *ctrl.Builder {
		return ctrl.NewControllerManagedBy(mgr).For(newObject(kind)).
			Watches(&ipamv1.IPAddressClaim{}, handler.EnqueueRequestForOwner(mgr.GetScheme(), mgr.GetRESTMapper(), newObject(kind))).
			Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(neighbours(mgr.GetCache(), kind)))
	}
	return errors.Join(
		claimant(machineKind).
			Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(util.MachineToInfrastructureMapFunc(machineKind))).
			Complete(reconcile.Func(p.reconcileMachine)),
		claimant(machinePoolKind).
			Watches(&clusterv1.MachinePool{}, handler.EnqueueRequestsFromMapFunc(neighbours(mgr.GetCache(), machinePoolKind))).
			Complete(reconcile.Func(p.reconcileMachinePool)),
		ctrl.NewControllerManagedBy(mgr).Named("node-pool").For(newObject(clusterKind)).Complete(reconcile.Func(p.reconcileNodePool)),
		p.declare(mgr, clusterKind, `{"initialization":{"provisioned":true}}`),
		p.declare(mgr, controlPlaneKind, `{"version":"`+KubernetesVersion+`","initialization":{"controlPlaneInitialized":true}}`),
		p.declare(mgr, configKind, `{"dataSecretName":"none","initialization":{"dataSecretCreated":true}}`),
	)
}

// neighbours maps an object to all of a kind in its namespace.
func neighbours(reader client.Reader, kind schema.GroupVersionKind) handler.MapFunc {
	return func(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		if err := reader.List(ctx, list, client.InNamespace(obj.GetNamespace())); err != nil {
			return nil
		}
		for i := range list.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
		return requests
	}
}

// declare gives a status to each object of a kind that has none, as those that are made from templates do not.
func (p infrastructureProvider) declare(mgr ctrl.Manager, kind schema.GroupVersionKind, status string) error {
	return ctrl.NewControllerManagedBy(mgr).For(newObject(kind)).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		obj := newObject(kind)
		if err := mgr.GetCache().Get(ctx, req.NamespacedName, obj); err != nil || obj.Object["status"] != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		return ctrl.Result{}, p.Patch(ctx, obj, mergePatch(`{"status":%s}`, status))
	}))
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// reconcileMachine claims a machine's addresses, and declares it running once it has them all.
func (p infrastructureProvider) reconcileMachine(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	infra := newObject(machineKind)
	if err := p.Get(ctx, req.NamespacedName, infra); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	machine, err := util.GetOwnerMachine(ctx, p, metav1.ObjectMeta{Namespace: req.Namespace, OwnerReferences: infra.GetOwnerReferences()})
	if err != nil || machine == nil || !machine.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if served, err := p.claim(ctx, infra, req.Name, machine.Spec.ClusterName); err != nil || !served || machine.Status.NodeRef.IsDefined() {
		return ctrl.Result{}, err
	}
	if err := p.Patch(ctx, infra, mergePatch(`{"spec":{"providerID":"standin://%s"},"status":{"initialization":{"provisioned":true}}}`, req.Name)); err != nil {
		return ctrl.Result{}, err
	}
	// There is no workload cluster in which Cluster API could find the Node, and clusterctl insists on one.
	return ctrl.Result{}, p.Status().Patch(ctx, machine, mergePatch(`{"status":{"nodeRef":{"name":%q}}}`, req.Name))
}

// reconcileMachinePool claims addresses for each replica. Cluster API makes no Machines for them without a workload cluster.
func (p infrastructureProvider) reconcileMachinePool(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	infra := newObject(machinePoolKind)
	if err := p.Get(ctx, req.NamespacedName, infra); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	pool, err := util.GetOwnerMachinePool(ctx, p, metav1.ObjectMeta{Namespace: req.Namespace, OwnerReferences: infra.GetOwnerReferences()})
	if err != nil || pool == nil || !pool.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for replica := range ptr.Deref(pool.Spec.Replicas, 1) {
		if _, err := p.claim(ctx, infra, fmt.Sprint(req.Name, "-", replica), pool.Spec.ClusterName); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, nil
}

// claim writes one machine's claims, poolRef included, and reports whether all have an address.
func (p infrastructureProvider) claim(ctx context.Context, owner *unstructured.Unstructured, machine, clusterName string) (served bool, err error) {
	var infra struct {
		Spec struct {
			AddressesFromPools []ipamv1.IPPoolReference `json:"addressesFromPools"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(owner.Object, &infra); err != nil {
		return false, err
	}
	cluster, err := util.GetClusterByName(ctx, p, owner.GetNamespace(), clusterName)
	if err != nil || annotations.IsPaused(cluster, owner) {
		return false, client.IgnoreNotFound(err)
	}
	served = true
	for i, pool := range infra.Spec.AddressesFromPools {
		claim := &ipamv1.IPAddressClaim{ObjectMeta: metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: fmt.Sprintf("%s-%d", machine, i)}}
		if _, err := controllerutil.CreateOrPatch(ctx, p, claim, func() error {
			metav1.SetMetaDataLabel(&claim.ObjectMeta, clusterv1.ClusterNameLabel, cluster.Name)
			claim.Spec.PoolRef = pool
			return controllerutil.SetOwnerReference(owner, claim, p.Scheme())
		}); err != nil {
			return false, err
		}
		served = served && claim.Status.AddressRef.Name != ""
	}
	return served, nil
}
