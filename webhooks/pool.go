package webhooks

import (
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// The pool fence selects by our label. controllers/webhookconfig extends it to the kinds in --pool-groups.
// +kubebuilder:webhook:name=fence-pool.ippool.cluster.x-k8s.io,path=/fence-pool,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=*,verbs=create;update,admissionReviewVersions=v1

func poolFence(catalog *provider.Catalog) admission.Handler {
	return fence("this is a copy of a wrapped pool, or has been part of a move, so its marker was kept: if it is paused, its IPPool's Paused condition says what it waits for",
		func(o objects) objectmeta.Edit {
			kind := o.new.GroupVersionKind().GroupKind()
			if !catalog.Accepts(kind) {
				return objectmeta.Edit{}
			}
			ref := provider.Ref{Group: kind.Group, Kind: kind.Kind, Name: o.new.GetName()}
			if edit := move.FencePool(ref, o.stored(), o.new); !edit.IsEmpty() || !objectmeta.IsGitOps(o.fieldManager) {
				return edit
			}
			// A hold shares the pause that an operator has set before it, which is not in Git.
			return move.KeepHold(ref, o.stored(), o.new)
		})
}
