// Package graph has a namespace's objects as clusterctl sees them: what it copies, what it deletes, and what it leaves. It has no client.
package graph

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Object is an object of any kind.
type Object struct {
	Kind provider.Kind
	metav1.ObjectMeta
	// Spec is set where clusterctl cannot write one spec over another, and for a ClusterClass.
	Spec string

	// Cluster is set for a Cluster, and Class if that has one.
	Cluster *facts.Cluster
	Class   types.NamespacedName
	// Provisioning is true for a Cluster or a Machine with which clusterctl would not start.
	Provisioning bool
	// Changing names a true condition of a Cluster that means that its Machines come and go.
	Changing string
	// Templates are those that a ClusterClass refers to.
	Templates []Identity

	// Shared is true for what clusterctl copies and does not delete: a cluster-scoped object, or a ClusterClass
	// that is in another namespace or that a Cluster in another namespace uses.
	Shared bool
	// LeftPaused is true for a ClusterClass that clusterctl has paused, and that has no Cluster which it has paused.
	LeftPaused bool
	// PartOf is set by Copied and Moving, to the Cluster among the object's owners and theirs.
	PartOf string
}

// Identity is what an object has in common with its copy.
type Identity struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// The kinds of Cluster API that clusterctl treats in a way of their own.
var (
	ClusterKind = clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind).GroupKind()
	ClassKind   = clusterv1.GroupVersion.WithKind(clusterv1.ClusterClassKind).GroupKind()
	MachineKind = clusterv1.GroupVersion.WithKind("Machine").GroupKind()
)

// Identity returns the kind, the namespace and the name.
func (o Object) Identity() Identity {
	return Identity{o.Kind.GroupKind, o.Namespace, o.Name}
}

// ClassIdentity is that of a Cluster's class.
func (o Object) ClassIdentity() Identity {
	return Identity{ClassKind, o.Class.Namespace, o.Class.Name}
}

// String returns the kind and the name.
func (o Object) String() string {
	return o.Kind.Kind + " " + o.Name
}

// IsClass reports whether the object is a ClusterClass.
func (o Object) IsClass() bool {
	return o.Kind.GroupKind == ClassKind
}

// PausedByClusterctl reports whether the object is a Cluster or a ClusterClass that clusterctl has paused.
func (o Object) PausedByClusterctl() bool {
	if o.Cluster != nil {
		return o.Cluster.PausedByClusterctl
	}
	return o.IsClass() && slices.ContainsFunc(objectmeta.OwnersOf(&o, clusterv1.PausedAnnotation), objectmeta.IsClusterctl)
}

// IsCopyOfCluster reports whether the object is a Cluster that has yet to be unpaused on the target of its move.
// clusterctl pauses only Clusters that are provisioned, and copies no status.
func (o Object) IsCopyOfCluster() bool {
	return o.Cluster != nil && o.Cluster.PausedByClusterctl && o.Provisioning
}

// Objects is a list of them.
type Objects []Object

// Where returns those that pass a test.
func (all Objects) Where(test func(Object) bool) Objects {
	return slices.DeleteFunc(slices.Clone(all), func(o Object) bool { return !test(o) })
}

// Any reports whether one passes a test.
func (all Objects) Any(test func(Object) bool) bool {
	return slices.ContainsFunc(all, test)
}

// ByIdentity returns an index of them.
func (all Objects) ByIdentity() map[Identity]Object {
	index := make(map[Identity]Object, len(all))
	for _, o := range all {
		index[o.Identity()] = o
	}
	return index
}

// Titles returns the kind and the name of each.
func (all Objects) Titles() (titles []string) {
	for _, o := range all {
		titles = append(titles, o.String())
	}
	return titles
}
