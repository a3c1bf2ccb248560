package topology

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// FollowClass makes a class an owner of a template, or takes that back. clusterctl leaves what a class owns on the source
// for as long as it leaves the class. A class that is paused or being deleted changes nothing.
func FollowClass(template *metav1.ObjectMeta, class *clusterv1.ClusterClass, owns bool) {
	if stored.IsPaused(class) || stored.IsDeleting(class) {
		return
	}
	isClass := func(o metav1.OwnerReference) bool {
		return o.Kind == clusterv1.ClusterClassKind && o.Name == class.Name
	}
	template.OwnerReferences = slices.DeleteFunc(template.OwnerReferences, func(o metav1.OwnerReference) bool {
		return isClass(o) && (!owns || o.UID != class.UID)
	})
	if owns && !slices.ContainsFunc(template.OwnerReferences, isClass) {
		template.OwnerReferences = append(template.OwnerReferences, metav1.OwnerReference{
			APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterClassKind, Name: class.Name, UID: class.UID,
		})
	}
}
