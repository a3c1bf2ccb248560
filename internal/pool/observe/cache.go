package observe

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// CacheOptions returns the options of the cache that the controllers expect. It has all namespaces whatever the
// manager's scope, since a pool that has marks is looked after wherever it is.
func CacheOptions() cache.Options {
	return cache.Options{DefaultTransform: Trim, NewInformer: newInformer}
}

// Trim drops what is large and never read. It changes the object in place, and may be given one twice.
func Trim(in any) (any, error) {
	switch obj := in.(type) {
	case *clusterv1.Cluster:
		if !objectmeta.MayConflict(obj) {
			obj.ManagedFields = slices.DeleteFunc(obj.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !objectmeta.IsClusterctlPause(entry) })
		}
		obj.Status = clusterv1.ClusterStatus{
			Conditions: slices.Clone(slices.DeleteFunc(obj.Status.Conditions, func(c metav1.Condition) bool { return c.Type != ippoolv1.IPPoolsReadyCondition })),
		}
	case *ippoolv1.IPPool:
		obj.ManagedFields = slices.Clone(slices.DeleteFunc(obj.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !stored.IsForeignLedgerOwner(entry) }))
	case *clusterv1.Machine:
		var addresses clusterv1.MachineAddresses
		for _, a := range obj.Status.Addresses {
			if _, err := iprange.ParseIP(a.Address); err == nil {
				addresses = append(addresses, clusterv1.MachineAddress{Address: a.Address})
			}
		}
		*obj = clusterv1.Machine{
			ObjectMeta: metav1.ObjectMeta{Namespace: shared(obj.Namespace), Name: obj.Name, UID: obj.UID, ResourceVersion: obj.ResourceVersion},
			Spec:       clusterv1.MachineSpec{ClusterName: shared(obj.Spec.ClusterName)}, Status: clusterv1.MachineStatus{Addresses: addresses},
		}
	case *apiextensionsv1.CustomResourceDefinition:
		obj.ManagedFields = slices.DeleteFunc(obj.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !objectmeta.OwnsClusterctlLabel(entry) })
		obj.Annotations = nil
		for i := range obj.Spec.Versions {
			obj.Spec.Versions[i].Schema = nil
		}
	case *ipamv1.IPAddressClaim:
		trimMeta(&obj.ObjectMeta)
		obj.TypeMeta, obj.Spec.PoolRef = metav1.TypeMeta{}, sharedRef(obj.Spec.PoolRef)
		if provider.FailureOf(obj) == "" {
			obj.Status.Conditions = nil
		}
		obj.Status.Deprecated = nil
		obj.OwnerReferences = trimOwners(obj.OwnerReferences)
	case *ipamv1.IPAddress:
		delete(obj.Labels, clusterv1.ClusterNameLabel)
		delete(obj.Labels, ippoolv1.IPLabel)
		trimMeta(&obj.ObjectMeta)
		obj.TypeMeta = metav1.TypeMeta{}
		obj.Spec = ipamv1.IPAddressSpec{ClaimRef: obj.Spec.ClaimRef, PoolRef: sharedRef(obj.Spec.PoolRef), Address: obj.Spec.Address}
		obj.OwnerReferences = trimOwners(obj.OwnerReferences)
		// Of the two owners that every address has, only the claim's UID is read.
		for i, owner := range obj.OwnerReferences {
			switch owner.Kind {
			case provider.ClaimKind:
				obj.OwnerReferences[i] = metav1.OwnerReference{Kind: owner.Kind, UID: owner.UID}
			case obj.Spec.PoolRef.Kind:
				obj.OwnerReferences[i] = metav1.OwnerReference{Kind: owner.Kind}
			}
		}
	case metav1.Object:
		obj.SetManagedFields(nil)
	}
	return in, nil
}

func trimOwners(owners []metav1.OwnerReference) []metav1.OwnerReference {
	for i, owner := range owners {
		owners[i] = metav1.OwnerReference{APIVersion: shared(owner.APIVersion), Kind: shared(owner.Kind), Name: owner.Name, UID: owner.UID}
	}
	return owners
}

// trimMeta is for claims and addresses, which make up most of the manager's memory.
func trimMeta(obj *metav1.ObjectMeta) {
	obj.Finalizers, obj.Namespace = nil, shared(obj.Namespace)
	if !stored.AnnotatedForMove(obj) {
		obj.ManagedFields = nil
	}
	delete(obj.Annotations, corev1.LastAppliedConfigAnnotation)
	if len(obj.Labels) == 0 {
		obj.Labels = nil
	}
	if len(obj.Annotations) == 0 {
		obj.Annotations = nil
	}
}

// shared returns one copy of a text that many objects have.
func shared(text string) string {
	return unique.Make(text).Value()
}

func sharedRef(ref ipamv1.IPPoolReference) ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: shared(ref.APIGroup), Kind: shared(ref.Kind), Name: shared(ref.Name)}
}

// ClusterOf returns the facts about a Cluster.
func ClusterOf(cluster *clusterv1.Cluster) facts.Cluster {
	paused := ptr.Deref(cluster.Spec.Paused, false)
	return facts.Cluster{
		Namespace: cluster.Namespace, Name: cluster.Name,
		Paused:             paused || annotations.HasPaused(cluster),
		Held:               !paused && stored.PausedByUs(cluster),
		PausedByClusterctl: paused && slices.ContainsFunc(cluster.ManagedFields, objectmeta.IsClusterctlPause),
		Deleting:           !cluster.DeletionTimestamp.IsZero(),
		DeletedForMove:     metav1.HasAnnotation(cluster.ObjectMeta, clusterctlv1.DeleteForMoveAnnotation),
		PausedAt:           objectmeta.LastWrite(cluster, objectmeta.IsClusterctlPause),
	}
}
