// Package objectmeta collects changes to an object's metadata as data, and reads from it who has written what.
package objectmeta

import (
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

// Editor collects the differences between an object's metadata and what it should be.
type Editor struct {
	Labels, Annotations Keys
}

// For returns an editor of obj, which it does not modify.
func For(obj metav1.Object) Editor {
	return Editor{Labels: Keys{current: obj.GetLabels()}, Annotations: Keys{current: obj.GetAnnotations()}}
}

// Done returns the differences.
func (e *Editor) Done() Edit {
	return Edit{Labels: e.Labels.changes, Annotations: e.Annotations.changes}
}

// Keys edits labels or annotations.
type Keys struct {
	current map[string]string
	changes Changes
}

// Set gives key a value, or removes the key if the value is empty.
func (k *Keys) Set(key, value string) {
	if value == "" {
		k.Remove(key)
	} else {
		k.Put(key, value)
	}
}

// Put gives key a value.
func (k *Keys) Put(key, value string) {
	if have, ok := k.current[key]; !ok || have != value {
		k.change(key, new(value))
	}
}

// Remove removes those of the keys that the object has.
func (k *Keys) Remove(keys ...string) {
	for _, key := range keys {
		if _, ok := k.current[key]; ok {
			k.change(key, nil)
		}
	}
}

// Share adds or removes a key that others may set too. One that somebody else set is left as it is.
func (k *Keys) Share(key string, want bool) {
	have, ok := k.current[key]
	switch {
	case want && !ok:
		k.Put(key, ippoolv1.ManagedValue)
	case !want && have == ippoolv1.ManagedValue:
		k.Remove(key)
	}
}

// Restore puts back those of the keys that old has and the object lacks.
func (k *Keys) Restore(old map[string]string, keys ...string) {
	for _, key := range keys {
		value, had := old[key]
		if _, has := k.current[key]; had && !has {
			k.Put(key, value)
		}
	}
}

func (k *Keys) change(key string, value *string) {
	if k.changes == nil {
		k.changes = Changes{}
	}
	k.changes[key] = value
}
