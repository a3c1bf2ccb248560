package stamp

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

const appliedVersion = 1

// applied is the format of the applied annotation.
type applied struct {
	Version int `json:"version"`
	Desired
}

// Encode returns the value of the applied annotation.
func (d Desired) Encode() string {
	data, _ := json.Marshal(applied{Version: appliedVersion, Desired: d})
	return string(data)
}

// DecodeApplied reads the applied annotation. One that cannot be read counts as empty,
// so that every difference waits for the operator.
func DecodeApplied(value string) Desired {
	var a applied
	if json.Unmarshal([]byte(value), &a) != nil || a.Version != appliedVersion {
		return Desired{}
	}
	if json.ConvertMapNumbers(a.Spec, 0) != nil {
		return Desired{}
	}
	return a.Desired
}

// Live is a stamped pool as it is.
type Live struct {
	Spec   Spec
	Labels map[string]string
	// Applied is what its template last gave it. It tells an edit to the template from an operator's edit to the pool,
	// which is left alone.
	Applied Desired
	// InUse has the IPs that claims have. A provider refuses to exclude those.
	InUse iprange.Set
}

// Policy says which edits may reach a live pool's spec.
type Policy int

// The policies. Labels are added under all of them.
const (
	AddOnly Policy = iota
	AnyEdit
	NoEdit
)

// Update is what a live pool is to become.
type Update struct {
	Live
	// Grow is the number of addresses to carve and append.
	Grow int64
	// Pending describes the edits that the policy keeps back.
	Pending []string
	// StillInUse has the IPs that are to be excluded once they are released.
	StillInUse iprange.Set
}

// Compare applies to a live pool those edits that the policy allows. No policy takes an address out of a slice.
func (t *Template) Compare(live Live, want Desired, policy Policy) Update {
	u := Update{Live: Live{
		Spec: live.Spec.clone(), Labels: cloneLabels(live.Labels), InUse: live.InUse,
		Applied: Desired{Spec: live.Applied.Spec.clone(), Labels: cloneLabels(live.Applied.Labels), Count: live.Applied.Count},
	}}
	for _, name := range sets.List(sets.KeySet(want.Spec).Union(sets.KeySet(live.Applied.Spec))) {
		t.compareField(&u, name, want.Spec, policy)
	}
	for _, key := range sets.List(sets.KeySet(want.Labels).Union(sets.KeySet(live.Applied.Labels))) {
		u.compareLabel(key, want.Labels, policy)
	}

	have := t.Layout(live.Spec).Addresses.Count()
	switch {
	case t.Spec.Carve == nil:
	case want.Count > have && policy == NoEdit:
		u.Pending = append(u.Pending, fmt.Sprintf("the slice has %d addresses and is to have %d", have, want.Count))
	case want.Count > have:
		u.Grow = want.Count - have
	case want.Count < live.Applied.Count && policy != AnyEdit:
		u.Pending = append(u.Pending, fmt.Sprintf("the count went from %d to %d, but a slice never shrinks", live.Applied.Count, want.Count))
	default:
		u.Applied.Count = want.Count
	}
	return u
}

func (t *Template) compareField(u *Update, name string, want Spec, policy Policy) {
	switch {
	case same(want[name], u.Applied.Spec[name]), same(want[name], u.Spec[name]):
	case name == addressesField && policy != NoEdit && t.onlyAddsAddresses(u.Live, want):
		u.Spec = u.Spec.WithAddresses(t.Layout(want).Addresses.Without(t.Layout(u.Spec).Addresses))
	case name == excludedField && policy != NoEdit && t.listsRanges(want, u.Spec):
		if !t.compareExclusions(u, want, policy) {
			return
		}
	case policy == AnyEdit:
		copyKey(u.Spec, want, name)
	default:
		u.Pending = append(u.Pending, fmt.Sprintf("spec.%s is %s and is to be %s", name, show(u.Spec[name]), show(want[name])))
		return
	}
	copyKey(u.Applied.Spec, want, name)
}

// WithExclusions returns what was applied before, with the template's own exclusions added.
func (t *Template) WithExclusions(applied Desired) Desired {
	applied.Spec = applied.Spec.withRanges(excludedField, t.Layout(t.Base().Spec).Excluded.Without(t.Layout(applied.Spec).Excluded))
	return applied
}

// listsRanges reports whether the kind's exclusions can be read.
func (t *Template) listsRanges(want, live Spec) bool {
	return len(t.Layout(want).Excluded)+len(t.Layout(live).Excluded) > 0
}

// compareExclusions takes free IPs out of use at once, and puts IPs back into use only if the policy allows it.
// It keeps the exclusions that were made by hand, and reports whether the pool is then as the template asks.
func (t *Template) compareExclusions(u *Update, want Spec, policy Policy) bool {
	wanted, applied, live := t.Layout(want).Excluded, t.Layout(u.Applied.Spec).Excluded, t.Layout(u.Spec).Excluded
	added, lifted := wanted.Without(applied).Without(live), applied.Without(wanted).Intersect(live)
	if len(lifted) > 0 && policy == AnyEdit {
		delete(u.Spec, excludedField)
		u.Spec, lifted = u.Spec.withRanges(excludedField, live.Without(lifted)), nil
	}
	u.Spec, u.StillInUse = u.Spec.withRanges(excludedField, added.Without(u.InUse)), added.Intersect(u.InUse)
	u.Applied.Spec = u.Applied.Spec.withRanges(excludedField, added.Without(u.InUse))
	if len(lifted) > 0 {
		u.Pending = append(u.Pending, fmt.Sprintf("spec.%s has %s and is to lose that", excludedField, message.List(lifted.Strings())))
	}
	return len(lifted)+len(u.StillInUse) == 0
}

func (t *Template) onlyAddsAddresses(live Live, want Spec) bool {
	before := t.Layout(live.Applied.Spec).Addresses
	if len(before) == 0 {
		before = t.Layout(live.Spec).Addresses
	}
	return len(before) > 0 && len(before.Without(t.Layout(want).Addresses)) == 0
}

func (u *Update) compareLabel(key string, want map[string]string, policy Policy) {
	_, has := u.Labels[key]
	switch is, was, wanted := showLabel(u.Labels, key), showLabel(u.Applied.Labels, key), showLabel(want, key); {
	case !has, policy == AnyEdit && wanted != was:
		copyKey(u.Labels, want, key)
	case wanted != was && wanted != is:
		u.Pending = append(u.Pending, fmt.Sprintf("the label %s is %s and is to be %s", key, is, wanted))
		return
	}
	copyKey(u.Applied.Labels, want, key)
}

func copyKey[M ~map[string]V, V any](to, from M, key string) {
	if value, ok := from[key]; ok {
		to[key] = value
	} else {
		delete(to, key)
	}
}

func cloneLabels(labels map[string]string) map[string]string {
	out := make(map[string]string, len(labels))
	maps.Copy(out, labels)
	return out
}

// same compares JSON values. Providers drop empty ones, so those count as unset.
func same(a, b any) bool {
	isEmpty := func(value any) bool {
		return slices.Contains([]string{"unset", `""`, "0", "false", "[]", "{}"}, show(value))
	}
	return reflect.DeepEqual(a, b) || isEmpty(a) && isEmpty(b)
}

func show(value any) string {
	if value == nil {
		return "unset"
	}
	data, _ := json.Marshal(value)
	return fmt.Sprintf("%.200s", data)
}

func showLabel(labels map[string]string, key string) string {
	if value, ok := labels[key]; ok {
		return show(value)
	}
	return show(nil)
}

// LiveOf reads a stamped pool.
func LiveOf(pool *provider.Pool) Live {
	spec, _ := pool.Object["spec"].(map[string]any)
	return Live{Spec: spec, Labels: pool.GetLabels(), Applied: DecodeApplied(pool.GetAnnotations()[ippoolv1.AppliedAnnotation])}
}
