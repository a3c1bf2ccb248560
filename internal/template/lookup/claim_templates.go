package lookup

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	t := &claims.Template{}
	if err := from.Get(ctx, key, t); apierrors.IsNotFound(err) {
		return nil, message.Problemf(ippoolv1.TemplateNotFoundReason, "It does not exist in namespace %s. Create it, or correct the annotation %s.", key.Namespace, ippoolv1.ClaimsAnnotation)
	} else if err != nil {
		return nil, err
	}
	if err := CheckNamespace(ctx, from, t, t.Spec.AllowedNamespaces, cluster.Namespace); err != nil {
		return t, err
	}
	return t, claims.CheckUse(t, cluster, class)
}

// CheckNamespace returns a *message.Problem unless a template's allowedNamespaces let the Clusters of a namespace use it.
func CheckNamespace(ctx context.Context, from client.Reader, template client.Object, allowed *metav1.LabelSelector, namespace string) error {
	if namespace == template.GetNamespace() {
		return nil
	}
	ns := &corev1.Namespace{}
	if err := from.Get(ctx, client.ObjectKey{Name: namespace}, ns, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	if selector, err := metav1.LabelSelectorAsSelector(allowed); err != nil || !selector.Matches(labels.Set(ns.Labels)) {
		return message.Problemf(ippoolv1.NamespaceNotAllowedReason, "Its spec.allowedNamespaces does not select namespace %s. Ask its owner to allow that.", namespace)
	}
	return nil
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

// ClassesNaming returns the classes that list a template of either kind, in order. They must not be modified.
func ClassesNaming(ctx context.Context, from client.Reader, template client.Object) ([]clusterv1.ClusterClass, error) {
	var classes clusterv1.ClusterClassList
	err := from.List(ctx, &classes, client.InNamespace(template.GetNamespace()), client.UnsafeDisableDeepCopy)
	slices.SortFunc(classes.Items, func(a, b clusterv1.ClusterClass) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(classes.Items, func(class clusterv1.ClusterClass) bool {
		names, _ := topology.PoolTemplates(&class)
		if _, forClaims := template.(*claims.Template); forClaims {
			names, _ = topology.ClaimTemplates(&class)
		}
		return !slices.Contains(names, template.GetName())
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
