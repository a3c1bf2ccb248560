// Package listed makes objects as clusterctl lists them, for unit tests.
package listed

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// Object returns one from KIND/NAMESPACE/NAME. Its owners are given in the same way, which is also its UID.
func Object(id string, owners ...string) graph.Object {
	parts := strings.Split(id, "/")
	o := graph.Object{Kind: provider.Kind{GroupKind: schema.GroupKind{Group: clusterv1.GroupVersion.Group, Kind: parts[0]}}, ObjectMeta: metav1.ObjectMeta{Namespace: parts[1], Name: parts[2]}}
	if o.UID = types.UID(id); o.Kind.GroupKind == graph.ClusterKind {
		o.Cluster = &facts.Cluster{Namespace: o.Namespace, Name: o.Name}
	}
	for _, owner := range owners {
		parts := strings.Split(owner, "/")
		o.OwnerReferences = append(o.OwnerReferences, metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: parts[0], Name: parts[2], UID: types.UID(owner)})
	}
	return o
}

// Tenant returns the Cluster prod of a namespace, whose class is the one named shared in another.
func Tenant(namespace, classNamespace string) graph.Object {
	o := Object("Cluster/" + namespace + "/prod")
	o.Class = types.NamespacedName{Namespace: classNamespace, Name: "shared"}
	return o
}
