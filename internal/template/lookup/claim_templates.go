package lookup

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// ClaimTemplate reads a template that a Cluster names. If the Cluster cannot use it, the error is a *message.Problem.
func ClaimTemplate(ctx context.Context, from client.Reader, key client.ObjectKey, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) (*claims.Template, error) {
	t, namespace := &claims.Template{}, &corev1.Namespace{}
	if err := from.Get(ctx, key, t); apierrors.IsNotFound(err) {
		return nil, message.Problemf(ippoolv1.TemplateNotFoundReason, "It does not exist in namespace %s. Create it, or correct the annotation %s.", key.Namespace, ippoolv1.ClaimsAnnotation)
	} else if err != nil {
		return nil, err
	}
	if key.Namespace != cluster.Namespace {
		if err := from.Get(ctx, client.ObjectKey{Name: cluster.Namespace}, namespace); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return t, claims.CheckUse(t, cluster, class, namespace.Labels)
}

// ClassOf returns a Cluster's class, or nil if it has none or that does not exist. It must not be modified.
func ClassOf(ctx context.Context, from client.Reader, cluster *clusterv1.Cluster) (*clusterv1.ClusterClass, error) {
	if cluster.Spec.Topology.ClassRef.Name == "" {
		return nil, nil
	}
	class := &clusterv1.ClusterClass{}
	if err := from.Get(ctx, cluster.GetClassKey(), class, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return class, nil
}

// ClassesNaming returns the classes that list a template, in order. They must not be modified.
func ClassesNaming(ctx context.Context, from client.Reader, t *claims.Template) ([]clusterv1.ClusterClass, error) {
	var classes clusterv1.ClusterClassList
	err := from.List(ctx, &classes, client.InNamespace(t.Namespace), client.UnsafeDisableDeepCopy)
	slices.SortFunc(classes.Items, func(a, b clusterv1.ClusterClass) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(classes.Items, func(class clusterv1.ClusterClass) bool {
		names, _ := topology.ClaimTemplates(&class)
		return !slices.Contains(names, t.Name)
	}), err
}

// BoundIP returns the IP in a claim's IPAddress, or the invalid IP. A copy of a claim has no status for a while,
// and most providers give the address the claim's name.
func BoundIP(ctx context.Context, from client.Reader, claim *ipamv1.IPAddressClaim) (netip.Addr, error) {
	address := &ipamv1.IPAddress{}
	err := from.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: cmp.Or(claim.Status.AddressRef.Name, claim.Name)}, address, client.UnsafeDisableDeepCopy)
	if owner := provider.ClaimUID(address); err != nil || address.Spec.ClaimRef.Name != claim.Name || address.Spec.PoolRef != claim.Spec.PoolRef || owner != "" && owner != claim.UID {
		return netip.Addr{}, client.IgnoreNotFound(err)
	}
	return iprange.ParseAddress(address.Spec.Address), nil
}
