package recovery

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Verb is what a step does to its object.
type Verb string

// The verbs.
const (
	// Remove deletes an object so that no controller releases or destroys what it stands for. The deletion must be locked on the version that Edit gives.
	Remove  Verb = "remove"
	Unpause Verb = "unpause"
	// Copy creates an object of the source on the target, without its owners and its status.
	Copy Verb = "copy"
	// EndHold unpauses a pool that is the target's own, and that the copies have stopped.
	EndHold Verb = "end the hold on"
	// BlockDeletions makes the source refuse the deletions of a clusterctl that is still running. It is a way's first
	// step or none. The others may be taken only as Recover returns them once the source is seen to refuse.
	BlockDeletions Verb = "block clusterctl's deletions by a label on"
	AllowDeletions Verb = "allow clusterctl's deletions by unlabelling"
	// Unannotate takes off the delete-for-move of an earlier move, with which clusterctl would get past the block.
	Unannotate Verb = "take delete-for-move off"
)

// Step is one change to one object.
type Step struct {
	Verb     Verb
	OnTarget bool
	Object   graph.Object
}

// Edit returns the step's change to the object's metadata. A Cluster is unpaused in its spec instead.
func (s Step) Edit() objectmeta.Edit {
	switch s.Verb {
	case BlockDeletions:
		return objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.MoveAbortedLabel: new(ippoolv1.MoveAborting)}}
	case AllowDeletions:
		return objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.MoveAbortedLabel: nil}}
	case Unannotate:
		return objectmeta.Edit{Annotations: objectmeta.Changes{clusterctlv1.DeleteForMoveAnnotation: nil}}
	case Unpause, EndHold:
		return objectmeta.Edit{Annotations: objectmeta.Changes{clusterv1.PausedAnnotation: nil}}
	default:
		edit := disarm(s.Object)
		if s.OnTarget {
			edit.Annotations[clusterctlv1.DeleteForMoveAnnotation] = new(ippoolv1.RemovedCopy)
		}
		return edit
	}
}

// hostPausedAnnotation keeps Metal3's operator from deprovisioning a BareMetalHost.
const hostPausedAnnotation = "baremetalhost.metal3.io/paused"

// disarm returns the edit that comes before an object's deletion. A controller cleans up while its finalizer keeps
// a deleted object, as the Helm add-on provider does by uninstalling a release. Without finalizers the object is gone at once.
// The pause is for a controller that would put its finalizer back, or act on an object that is being deleted already.
func disarm(o graph.Object) objectmeta.Edit {
	edit := objectmeta.Edit{Annotations: objectmeta.Changes{clusterctlv1.DeleteForMoveAnnotation: new("")}, Finalizers: &[]string{}}
	pauses := []string{clusterv1.PausedAnnotation}
	if o.Kind.GroupKind == (schema.GroupKind{Group: "metal3.io", Kind: "BareMetalHost"}) {
		pauses = append(pauses, hostPausedAnnotation)
	}
	for _, key := range pauses {
		if !stored.HasAnnotation(&o, key) {
			edit.Annotations[key] = new(ippoolv1.PluginFieldManager)
		}
	}
	return edit
}

func steps(verb Verb, onTarget bool, objects graph.Objects) (all []Step) {
	for _, o := range objects {
		all = append(all, Step{Verb: verb, OnTarget: onTarget, Object: o})
	}
	return all
}
