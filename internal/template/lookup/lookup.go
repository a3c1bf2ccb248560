// Package lookup reads what templates and Clusters name, for the controllers and the webhooks alike.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	if t.HasOutputs() {
		return t, provider.SliceKind, nil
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

// Spans returns all pools and IPSlices.
func (r Reader) Spans() []*provider.Pool {
	return slices.AppendSeq(r.Inventory.Slices(), r.Pools.All())
}

// FetchSpans reads them from the API server.
func (r Reader) FetchSpans(ctx context.Context, live client.Reader) ([]*provider.Pool, error) {
	var list ippoolv1.IPSliceList
	pools, err := r.Pools.FetchAll(ctx)
	if err := cmp.Or(err, live.List(ctx, &list)); err != nil {
		return nil, fmt.Errorf("looking for the addresses that are taken: %w", err)
	}
	for i := range list.Items {
		pools = append(pools, provider.ReadSlice(&list.Items[i]))
	}
	return pools, nil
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

// PoolScopeWarning tells the author of a template for other namespaces that each needs a pool of that name. It may return nothing.
func (r Reader) PoolScopeWarning(ctx context.Context, t *claims.Template) string {
	ref := t.Spec.PoolRef
	if kind, _, _ := r.Catalog.Lookup(ctx, provider.RefTo(ref).GroupKind()); t.Spec.AllowedNamespaces == nil || kind.ClusterScoped || provider.NamesTemplate(ref) {
		return ""
	}
	return fmt.Sprintf("spec.poolRef names %s %s in each Cluster's own namespace, and not in this one. Create it in each, "+
		"or name a cluster-scoped pool such as a GlobalInClusterIPPool.", ref.Kind, ref.Name)
}

// ClustersOf returns a class's Clusters, which belong to the cache. It needs Cluster API's index of Clusters by class.
func (r Reader) ClustersOf(ctx context.Context, class client.Object) ([]clusterv1.Cluster, error) {
	var clusters clusterv1.ClusterList
	err := r.Cache.List(ctx, &clusters, client.MatchingFields{index.ClusterClassRefPath: client.ObjectKeyFromObject(class).String()}, client.UnsafeDisableDeepCopy)
	return clusters.Items, err
}

// OutlivesCluster reports whether the pool was stamped for a Cluster that is gone, and is not retained. Its name is for the next Cluster's pool.
func OutlivesCluster(ctx context.Context, from client.Reader, pool metav1.Object) bool {
	owner, cluster := objectmeta.ClusterOwner(pool), &clusterv1.Cluster{}
	if !stored.IsStamped(pool) || stored.IsRetained(pool) {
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
