package template

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// claimSource is the pool that a template's claims go to in one namespace.
type claimSource struct {
	pool *provider.Pool
	// ippool is nil if the template names the concrete pool.
	ippool *ippoolv1.IPPool
}

// poolFor follows a template's poolRef as the redirect would for a claim of the Cluster. What is missing is a *stamp.Problem.
func (s *shared) poolFor(ctx context.Context, t *claimtemplate.Template, namespace, cluster string) (source claimSource, err error) {
	ref := t.Spec.PoolRef
	if provider.NamesIPPool(ref) {
		key, ippool := client.ObjectKey{Namespace: namespace, Name: provider.IPPoolName(ref, cluster)}, &ippoolv1.IPPool{}
		switch err := s.client.Get(ctx, key, ippool, client.UnsafeDisableDeepCopy); {
		case client.IgnoreNotFound(err) != nil:
			return source, err
		case err == nil && !stored.IsDeleting(ippool):
		case provider.NamesTemplate(ref):
			return source, stamp.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s has yet to be stamped. If this lasts, check that the Cluster's class names IPPoolTemplate %s.", key.Name, ref.Name)
		default:
			return source, stamp.Problemf(ippoolv1.PoolNotFoundReason, "IPPool %s does not exist in namespace %s. Create it, or correct spec.poolRef.", key.Name, namespace)
		}
		chain, err := observe.RedirectsIn(ctx, s.client, s.Pools, namespace).Follow(ippool)
		if err != nil {
			return source, err
		}
		source.ippool = chain[len(chain)-1]
		ref = observe.NamedPool(source.ippool)
	}
	kind, err := s.Catalog.Pool(ctx, schema.GroupKind{Group: ref.APIGroup, Kind: ref.Kind})
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		return source, stamp.Problemf(reasonOfKind(refErr), "Its pool cannot be used: %s.", refErr.Detail)
	} else if err != nil {
		return source, err
	}
	if source.pool, err = s.Pools.Get(ctx, kind, kind.Scoped(namespace), ref.Name); apierrors.IsNotFound(err) {
		reason := ippoolv1.PoolNotFoundReason
		if source.ippool != nil && isStamped(source.ippool) {
			reason = ippoolv1.IPPoolNotReadyReason
		}
		err = stamp.Problemf(reason, "%s %s does not exist. Create it, or correct spec.poolRef.", ref.Kind, ref.Name)
	}
	return source, err
}

// explainWait says why claims have no address yet.
func (s claimSource) explainWait(cluster *clusterv1.Cluster, claims []string) error {
	wait := func(reason, format string, args ...any) error {
		return stamp.Problemf(reason, "These claims have no address yet: %s. %s", prose.List(claims), fmt.Sprintf(format, args...))
	}
	if s.pool == nil {
		return wait(ippoolv1.WaitingForAddressReason, "Their events say why.")
	}
	title := s.pool.GroupKind.Kind + " " + s.pool.GetName()
	var ready metav1.Condition
	if s.ippool != nil {
		ready = ptr.Deref(meta.FindStatusCondition(s.ippool.Status.Conditions, ippoolv1.ReadyCondition), ready)
	}
	switch {
	case s.pool.Cluster == cluster.Name && claimtemplate.IsHeld(cluster):
		return wait(ippoolv1.InvalidTemplateReason, "%s pauses with this Cluster, which is paused until it has its addresses. Take them from a pool that names another Cluster or none.", title)
	case stored.IsPaused(s.pool):
		return wait(ippoolv1.WaitingForAddressReason, "%s is paused. Their events say how to resume.", title)
	case ready.Reason == ippoolv1.ExhaustedReason, s.ippool == nil && ptr.Deref(s.pool.Free, 1) == 0:
		return wait(ippoolv1.ExhaustedReason, "%s has no free address. Add addresses to it, or delete claims that are not in use.", title)
	case ready.Reason == ippoolv1.WaitingForPinReason:
		return wait(ready.Reason, "%.900s", ready.Message)
	case ready.Status == metav1.ConditionFalse, ready.Reason == ippoolv1.ClaimFailedReason:
		return wait(ippoolv1.WaitingForAddressReason, "IPPool %s says: %.900s", s.ippool.Name, ready.Message)
	default:
		return wait(ippoolv1.WaitingForAddressReason, "If this lasts, see their events, and check that the provider of %s is running.", title)
	}
}
