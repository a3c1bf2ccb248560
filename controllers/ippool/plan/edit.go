package plan

import (
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Edit is a change to an object's metadata. As JSON it is the metadata of a merge patch.
type Edit struct {
	Labels      Changes `json:"labels,omitempty"`
	Annotations Changes `json:"annotations,omitempty"`
	// Finalizers, if not nil, replaces the list.
	Finalizers *[]string `json:"finalizers,omitempty"`
}

// Changes has the new value of each key that changes, or nil for a key to remove.
type Changes map[string]*string

// IsEmpty reports whether the edit changes nothing.
func (e Edit) IsEmpty() bool {
	return len(e.Labels) == 0 && len(e.Annotations) == 0 && e.Finalizers == nil
}

// Patch returns a merge patch that applies only to the object with that UID, and at that version if given.
func (e Edit) Patch(uid types.UID, resourceVersion string) []byte {
	type metadata struct {
		Edit
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion,omitempty"`
	}
	data, _ := json.Marshal(struct { //nolint:errchkjson // Strings always marshal.
		Metadata metadata `json:"metadata"`
	}{metadata{Edit: e, UID: uid, ResourceVersion: resourceVersion}})
	return data
}

// ApplyTo makes the edit on obj. It replaces the maps that it changes, so they may be shared.
func (e Edit) ApplyTo(obj metav1.Object) {
	obj.SetLabels(e.Labels.applied(obj.GetLabels()))
	obj.SetAnnotations(e.Annotations.applied(obj.GetAnnotations()))
	if e.Finalizers != nil {
		obj.SetFinalizers(*e.Finalizers)
	}
}

func (c Changes) applied(current map[string]string) map[string]string {
	if len(c) == 0 {
		return current
	}
	out := make(map[string]string, len(current)+len(c))
	maps.Copy(out, current)
	for key, value := range c {
		if value == nil {
			delete(out, key)
		} else {
			out[key] = *value
		}
	}
	return out
}

// editor collects the differences between an object's metadata and what it should be.
type editor struct {
	labels, annotations keyEditor
}

func edit(obj metav1.Object) editor {
	return editor{labels: keyEditor{current: obj.GetLabels()}, annotations: keyEditor{current: obj.GetAnnotations()}}
}

func (e *editor) done() Edit {
	return Edit{Labels: e.labels.changes, Annotations: e.annotations.changes}
}

type keyEditor struct {
	current map[string]string
	changes Changes
}

// set gives key a value, or removes the key if the value is empty.
func (k *keyEditor) set(key, value string) {
	if value == "" {
		k.remove(key)
	} else {
		k.put(key, value)
	}
}

func (k *keyEditor) put(key, value string) {
	if have, ok := k.current[key]; !ok || have != value {
		k.record(key, new(value))
	}
}

func (k *keyEditor) remove(key string) {
	if _, ok := k.current[key]; ok {
		k.record(key, nil)
	}
}

// share adds or removes a key that others may set too. One that somebody else set is left as it is.
func (k *keyEditor) share(key string, want bool) {
	have, ok := k.current[key]
	switch {
	case want && !ok:
		k.put(key, ippoolv1.ManagedValue)
	case !want && have == ippoolv1.ManagedValue:
		k.remove(key)
	}
}

func (k *keyEditor) record(key string, value *string) {
	if k.changes == nil {
		k.changes = Changes{}
	}
	k.changes[key] = value
}

func annotated(obj metav1.Object, key string) bool {
	_, ok := obj.GetAnnotations()[key]
	return ok
}

func isPaused(obj metav1.Object) bool {
	return annotated(obj, clusterv1.PausedAnnotation)
}

func pausedByUs(obj metav1.Object) bool {
	return obj.GetAnnotations()[clusterv1.PausedAnnotation] == ippoolv1.ManagedValue
}

func isDeleting(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil
}

// deletedForMove reports whether clusterctl, and nobody else, is deleting obj.
func deletedForMove(obj metav1.Object) bool {
	return isDeleting(obj) && annotated(obj, clusterctlv1.DeleteForMoveAnnotation)
}

// deletedForGood reports whether somebody other than clusterctl is deleting obj.
func deletedForGood(obj metav1.Object) bool {
	return isDeleting(obj) && !deletedForMove(obj)
}
