package provider

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// PoolFence is the webhook that pauses the copy of a pool. Each kind in --pool-groups has one whose name ends in it.
const PoolFence = "fence-pool.ippool.cluster.x-k8s.io"

// IsFencedBy reports whether the API server calls the pool fence for the kind.
func (k Kind) IsFencedBy(webhooks []admissionv1.MutatingWebhook) bool {
	has := func(list []string, value string) bool {
		return slices.Contains(list, value) || slices.Contains(list, "*")
	}
	return slices.ContainsFunc(webhooks, func(w admissionv1.MutatingWebhook) bool {
		return strings.HasSuffix(w.Name, PoolFence) && slices.ContainsFunc(w.Rules, func(r admissionv1.RuleWithOperations) bool {
			return has(r.APIGroups, k.Group) && has(r.Resources, k.Resource.Resource)
		})
	})
}

// FenceCommand returns the command that lets the manager behind the webhooks add the fence for more kinds.
func FenceCommand(webhooks []admissionv1.MutatingWebhook) string {
	namespace := "capi-ippool-system"
	if len(webhooks) > 0 && webhooks[0].ClientConfig.Service != nil {
		namespace = webhooks[0].ClientConfig.Service.Namespace
	}
	return "kubectl create clusterrolebinding capi-ippool-pool-groups --clusterrole capi-ippool-pool-groups --serviceaccount " + namespace + ":capi-ippool-manager"
}
