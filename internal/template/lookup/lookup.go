// Package lookup reads what templates and Clusters name, for the controllers and the webhooks alike.
package lookup

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/index"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Reader finds what templates and Clusters name, in the manager's caches.
type Reader struct {
	Cache     client.Reader
	Catalog   *provider.Catalog
	Pools     *provider.Pools
	Inventory *observe.Inventory
}

// Parse returns a template and its kind, or a *message.Problem if nothing can be stamped from it.
func (r Reader) Parse(ctx context.Context, template *ippoolv1.IPPoolTemplate) (*stamp.Template, provider.Kind, error) {
	t, invalid := stamp.Parse(template)
	if len(invalid) > 0 {
		return nil, provider.Kind{}, message.Problemf(ippoolv1.InvalidTemplateReason, "%.2000s.", invalid.ToAggregate())
	}
	kind, err := r.Catalog.NamespacedPool(ctx, template.Spec.Provider.GroupKind())
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		return nil, kind, message.Problemf(reasonOfKind(refErr), "spec.provider.%v.", refErr)
	}
	return t, kind, err
}

func reasonOfKind(err *provider.RefError) string {
	if err.NotInstalled {
		return ippoolv1.KindNotInstalledReason
	}
	return ippoolv1.InvalidTemplateReason
}

// Allows reports whether the Clusters of a namespace may use a template.
func (r Reader) Allows(ctx context.Context, template *ippoolv1.IPPoolTemplate, namespace string) (bool, error) {
	if namespace == template.Namespace || template.Spec.AllowedNamespaces == nil {
		return namespace == template.Namespace, nil
	}
	ns := &corev1.Namespace{}
	if err := r.Cache.Get(ctx, client.ObjectKey{Name: namespace}, ns, client.UnsafeDisableDeepCopy); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(template.Spec.AllowedNamespaces)
	return err == nil && selector.Matches(labels.Set(ns.Labels)), nil
}

// PoolFor follows a template's poolRef as the redirect would for a claim of the Cluster. What is missing is a *message.Problem.
func (r Reader) PoolFor(ctx context.Context, t *claims.Template, namespace, cluster string) (source claims.Source, err error) {
	ref := t.Spec.PoolRef
	if provider.NamesIPPool(ref) {
		key, ippool := client.ObjectKey{Namespace: namespace, Name: provider.IPPoolName(ref, cluster)}, &ippoolv1.IPPool{}
		switch err := r.Cache.Get(ctx, key, ippool, client.UnsafeDisableDeepCopy); {
		case client.IgnoreNotFound(err) != nil:
			return source, err
		case err == nil && !stored.IsDeleting(ippool):
		case provider.NamesTemplate(ref):
			return source, message.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s has yet to be stamped. If this lasts, check that the Cluster's class names IPPoolTemplate %s.", key.Name, ref.Name)
		default:
			return source, message.Problemf(ippoolv1.PoolNotFoundReason, "IPPool %s does not exist in namespace %s. Create it, or correct spec.poolRef.", key.Name, namespace)
		}
		chain, err := observe.RedirectsIn(ctx, r.Cache, r.Pools, namespace).Follow(ippool)
		if err != nil {
			return source, err
		}
		source.IPPool = chain[len(chain)-1]
		ref = provider.NamedPool(source.IPPool)
	}
	kind, err := r.Catalog.Pool(ctx, provider.RefTo(ref).GroupKind())
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		return source, message.Problemf(reasonOfKind(refErr), "Its pool cannot be used: %s.", refErr.Detail)
	} else if err != nil {
		return source, err
	}
	if source.Pool, err = r.Pools.Get(ctx, kind, kind.Scoped(namespace), ref.Name); apierrors.IsNotFound(err) {
		reason := ippoolv1.PoolNotFoundReason
		if source.IPPool != nil && stored.IsStamped(source.IPPool) {
			reason = ippoolv1.IPPoolNotReadyReason
		}
		err = message.Problemf(reason, "%s %s does not exist. Create it, or correct spec.poolRef.", ref.Kind, ref.Name)
	}
	return source, err
}

// ClustersOf returns a class's Clusters, which belong to the cache. It needs Cluster API's index of Clusters by class.
func (r Reader) ClustersOf(ctx context.Context, class client.Object) ([]clusterv1.Cluster, error) {
	var clusters clusterv1.ClusterList
	err := r.Cache.List(ctx, &clusters, client.MatchingFields{index.ClusterClassRefPath: client.ObjectKeyFromObject(class).String()}, client.UnsafeDisableDeepCopy)
	return clusters.Items, err
}

// OutlivesCluster reports whether the pool was stamped for a Cluster that is gone. Its name is for the next Cluster's pool.
func OutlivesCluster(ctx context.Context, from client.Reader, pool metav1.Object) bool {
	owner, cluster := objectmeta.ClusterOwner(pool), &clusterv1.Cluster{}
	if !stored.IsStamped(pool) {
		return false
	}
	err := from.Get(ctx, client.ObjectKey{Namespace: pool.GetNamespace(), Name: pool.GetLabels()[clusterv1.ClusterNameLabel]}, cluster, client.UnsafeDisableDeepCopy)
	return apierrors.IsNotFound(err) || err == nil && owner != nil && owner.UID != cluster.UID
}

// Uncarved returns those of some addresses that may go into a new slice on a network: the ones that are neither in
// a pool, as taken has them, nor reserved, nor in use.
func (r Reader) Uncarved(network string, from, taken iprange.Set) iprange.Set {
	free := from.Without(taken).Without(r.Inventory.ReservationsOn(network).In(from).IPs())
	return free.Without(r.Inventory.On(network).Taken(free))
}

// Site returns the token that stands for this management cluster.
func (r Reader) Site(ctx context.Context) (string, error) {
	system := &corev1.Namespace{}
	if err := r.Cache.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, system, client.UnsafeDisableDeepCopy); err != nil {
		return "", fmt.Errorf("reading the namespace that identifies this management cluster: %w", err)
	}
	return stored.Token(string(system.UID)), nil
}
