package webhooks

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/move"
)

// The API server calls webhooks in the order of the generated list, which is by name. So the claim fence comes
// before the redirect, and sees only the labels that a claim came with.
// The pool fence selects by our label. fence_registration.go extends it to the kinds in --pool-groups.

// +kubebuilder:webhook:name=fence-claim.ippool.cluster.x-k8s.io,path=/fence-claim,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io,versions=v1beta2,resources=ipaddressclaims,verbs=create;update,admissionReviewVersions=v1
// +kubebuilder:webhook:name=fence-ippool.ippool.cluster.x-k8s.io,path=/fence-ippool,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=update,admissionReviewVersions=v1
// +kubebuilder:webhook:name=fence-pool.ippool.cluster.x-k8s.io,path=/fence-pool,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=*,verbs=create;update,admissionReviewVersions=v1
// The record's fence fails open, since it would otherwise put the manager in the way of every claim that a move deletes.
// +kubebuilder:webhook:name=fence-record.ippool.cluster.x-k8s.io,path=/fence-record,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddressclaims;ipclaims,verbs=update,admissionReviewVersions=v1

// syncers are the field managers of GitOps controllers. A hold shares the pause that an operator has set before it,
// and these remove what is not in Git. The pool fence's match condition has the same list.
var syncers = []string{"kustomize-controller", "helm-controller", "argocd-controller"}

func poolFence(catalog *provider.Catalog) admission.Handler {
	return fence("this is a copy of a wrapped pool, or has been part of a move, so its marker was kept: if it is paused, its IPPool's Paused condition says what it waits for",
		func(o objects) metapatch.Edit {
			kind := o.new.GroupVersionKind().GroupKind()
			if !catalog.Accepts(kind) {
				return metapatch.Edit{}
			}
			ref := facts.Ref{Group: kind.Group, Kind: kind.Kind, Name: o.new.GetName()}
			if edit := move.FencePool(ref, o.stored(), o.new); !edit.IsEmpty() || !slices.Contains(syncers, o.fieldManager) {
				return edit
			}
			return move.KeepHold(ref, o.stored(), o.new)
		})
}

func claimFence() admission.Handler {
	return fence("this is a copy of a claim: it stays paused until its address is here, "+
		"or until its cluster.x-k8s.io/paused annotation alone is removed",
		func(o objects) metapatch.Edit { return move.FenceClaim(refTo(poolRefOf(o.new)), o.stored(), o.new) })
}

func recordFence() admission.Handler {
	return fence("the claim's record of its IP was kept", func(o objects) metapatch.Edit { return move.KeepRecord(o.stored(), o.new) })
}

func ippoolFence() admission.Handler {
	return fence("the ledger annotation was kept: the manager needs it for moves",
		func(o objects) metapatch.Edit { return move.FenceIPPool(o.stored(), o.new) })
}

// fence admits every request, with the rule's edit. The warning is for people, so clusterctl is spared it.
func fence(warning string, rule func(objects) metapatch.Edit) admission.HandlerFunc {
	return func(_ context.Context, req admission.Request) admission.Response {
		o, err := decode(req)
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		edit := rule(o)
		if edit.IsEmpty() {
			return admission.Allowed("")
		}
		edit.ApplyTo(o.new)
		if strings.HasPrefix(o.fieldManager, "kubectl") {
			return o.patched(req).WithWarnings(warning)
		}
		return o.patched(req)
	}
}
