package claims

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Source is the pool that a template's claims go to in one namespace.
type Source struct {
	Pool *provider.Pool
	// IPPool is nil if the template names the concrete pool.
	IPPool *ippoolv1.IPPool
}

// ExplainWait says why claims have no address yet.
func (s Source) ExplainWait(cluster *clusterv1.Cluster, names []string) error {
	wait := func(reason, format string, args ...any) error {
		return message.Problemf(reason, "These claims have no address yet: %s. %s", message.List(names), fmt.Sprintf(format, args...))
	}
	if s.Pool == nil {
		return wait(ippoolv1.WaitingForAddressReason, "Their events say why.")
	}
	title := s.Pool.Ref().Title()
	var ready metav1.Condition
	if s.IPPool != nil {
		ready = ptr.Deref(meta.FindStatusCondition(s.IPPool.Status.Conditions, ippoolv1.ReadyCondition), ready)
	}
	switch {
	case s.Pool.Cluster == cluster.Name && stored.IsHeld(cluster):
		return wait(ippoolv1.InvalidTemplateReason, "%s pauses with this Cluster, which is paused until it has its addresses. Take them from a pool that names another Cluster or none.", title)
	case stored.IsPaused(s.Pool):
		return wait(ippoolv1.WaitingForAddressReason, "%s is paused. Their events say how to resume.", title)
	case ready.Reason == ippoolv1.ExhaustedReason, s.IPPool == nil && ptr.Deref(s.Pool.Free, 1) == 0:
		return wait(ippoolv1.ExhaustedReason, "%s has no free address. Add addresses to it, or delete claims that are not in use.", title)
	case ready.Reason == ippoolv1.WaitingForPinReason:
		return wait(ready.Reason, "%.900s", ready.Message)
	case ready.Status == metav1.ConditionFalse, ready.Reason == ippoolv1.ClaimFailedReason:
		return wait(ippoolv1.WaitingForAddressReason, "IPPool %s says: %.900s", s.IPPool.Name, ready.Message)
	default:
		return wait(ippoolv1.WaitingForAddressReason, "If this lasts, see their events, and check that the provider of %s is running.", title)
	}
}
