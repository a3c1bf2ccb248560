package standin

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// reconcileNodePool makes an InClusterIPPool of an infrastructure cluster's spec.ipv4Config, as Proxmox's provider does.
func (p infrastructureProvider) reconcileNodePool(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	infra := newObject(clusterKind)
	err := p.Get(ctx, req.NamespacedName, infra)
	config, _, _ := unstructured.NestedMap(infra.Object, "spec", "ipv4Config")
	if config == nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	cluster, err := util.GetOwnerCluster(ctx, p, metav1.ObjectMeta{Namespace: req.Namespace, OwnerReferences: infra.GetOwnerReferences()})
	if cluster == nil || annotations.IsPaused(cluster, infra) || !cluster.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	pool := newObject(ipam.WithKind("InClusterIPPool"))
	pool.SetNamespace(req.Namespace)
	pool.SetName(cluster.Name + "-v4-icip")
	_, err = controllerutil.CreateOrUpdate(ctx, p, pool, func() error {
		delete(config, "metric")
		pool.Object["spec"] = config
		return controllerutil.SetControllerReference(infra, pool, p.Scheme())
	})
	return ctrl.Result{}, err
}
