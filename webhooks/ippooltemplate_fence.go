package webhooks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=fence-template.ippool.cluster.x-k8s.io,path=/fence-template,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippooltemplates,verbs=update,admissionReviewVersions=v1

// templateFence keeps a template's reservations when a manifest is applied over it. Only an edit of the list shortens it.
func templateFence() admission.Handler {
	return fence("the reservations in "+ippoolv1.ReservedAnnotation+" were kept, since their IPs may be in use: to free one, run kubectl ippool unreserve",
		func(o objects) objectmeta.Edit {
			list, listed := o.new.GetAnnotations()[ippoolv1.ReservedAnnotation]
			if o.old == nil || listed && !isReapplied(o.new) {
				return objectmeta.Edit{}
			}
			before, _ := iprange.ParseList(o.old.GetAnnotations()[ippoolv1.ReservedAnnotation])
			// The validation refuses a list that cannot be read.
			after, err := iprange.ParseList(list)
			if err != nil || len(before.Without(after)) == 0 {
				return objectmeta.Edit{}
			}
			return objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.ReservedAnnotation: new(before.Union(after).String())}}
		})
}

// isReapplied reports whether the list comes from a manifest, whose author need not have seen the stored one.
// An object that was read and edited has a UID.
func isReapplied(template metav1.Object) bool {
	clientSide := objectmeta.OwnersOf(template, corev1.LastAppliedConfigAnnotation)
	return template.GetUID() == "" || slices.ContainsFunc(objectmeta.OwnersOf(template, ippoolv1.ReservedAnnotation), func(e metav1.ManagedFieldsEntry) bool {
		return e.Operation == metav1.ManagedFieldsOperationApply ||
			slices.ContainsFunc(clientSide, func(applied metav1.ManagedFieldsEntry) bool { return applied.Manager == e.Manager }) ||
			objectmeta.AppliesManifests(e.Manager)
	})
}
