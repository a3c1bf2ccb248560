// Package stamp works out what a Cluster's pool is to be. It has no client and no clock.
package stamp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// The fields of a pool's spec that have its ranges, and the IPs in them that it must not hand out.
const (
	addressesField = "addresses"
	excludedField  = "excludedAddresses"
)

// Spec is a provider's pool spec, which is JSON of any shape.
type Spec map[string]any

// Template is an IPPoolTemplate that has been read and found sound.
type Template struct {
	*ippoolv1.IPPoolTemplate
	// From has the addresses of all subnets, and ToReserve is the reserved annotation.
	From, ToReserve iprange.Set
	// Ledger is what it carries to another management cluster. HasArrived is true while that is the source's.
	Ledger     stored.TemplateLedger
	HasArrived bool
	spec       Spec
	subnets    []subnet
}

// Parse reads a template, and reports all that is wrong with it.
func Parse(in *ippoolv1.IPPoolTemplate) (*Template, field.ErrorList) {
	t, spec := &Template{IPPoolTemplate: in, spec: Spec{}}, field.NewPath("spec")
	var errs field.ErrorList
	if len(in.Name) > validation.LabelValueMaxLength {
		errs = append(errs, field.TooLong(field.NewPath("metadata", "name"), in.Name, validation.LabelValueMaxLength))
	}
	var err error
	if t.ToReserve, err = iprange.ParseList(in.Annotations[ippoolv1.ReservedAnnotation]); err != nil {
		errs = append(errs, invalid(field.NewPath("metadata", "annotations").Key(ippoolv1.ReservedAnnotation), "%v", err))
	}
	var origin stored.Origin
	if t.Ledger, origin, err = stored.ReadTemplateLedger(in); err != nil {
		errs = append(errs, invalid(field.NewPath("metadata", "annotations").Key(ippoolv1.LedgerAnnotation), "%v", err))
	}
	t.HasArrived = origin == stored.Copy
	if raw := in.Spec.Provider.Spec.Raw; len(raw) > 0 && json.Unmarshal(raw, (*map[string]any)(&t.spec)) != nil || t.spec == nil {
		errs = append(errs, invalid(spec.Child("provider", "spec"), "must be an object with the fields of the pool's spec"))
	}
	errs = append(errs, checkLabels(in.Spec.Metadata.Labels, spec.Child("metadata", "labels"))...)
	errs = append(errs, metavalidation.ValidateLabelSelector(in.Spec.AllowedNamespaces, metavalidation.LabelSelectorValidationOptions{}, spec.Child("allowedNamespaces"))...)
	errs = append(errs, t.checkVariables(spec.Child("variables"))...)
	if in.Spec.Carve != nil {
		errs = append(errs, t.parseCarve(spec)...)
	}
	if t.HasOutputs() {
		errs = append(errs, t.parseOutputs(spec)...)
	}
	return t, errs
}

func invalid(path *field.Path, format string, args ...any) *field.Error {
	return field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(format, args...))
}

func checkLabels(labels map[string]string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		errs = append(errs, metavalidation.ValidateLabels(map[string]string{key: labels[key]}, path.Key(key))...)
		if key == clusterv1.ClusterNameLabel || strings.HasPrefix(key, ippoolv1.ManagedValue+"/") && key != ippoolv1.NetworkLabel {
			errs = append(errs, field.Forbidden(path.Key(key), "the manager sets this label: remove it"))
		}
	}
	return errs
}

func (t *Template) checkVariables(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	var seen []string
	for i, v := range t.Spec.Variables {
		errs = append(errs, topology.ParsePath(v.Name).Check(path.Index(i).Child("name"))...)
		pointer, at := strings.TrimSpace(v.Path), path.Index(i).Child("path")
		switch steps := strings.Split(pointer, "/"); {
		case len(steps) < 3 || steps[0] != "" || steps[1] != "spec" || slices.Contains(steps[2:], ""):
			errs = append(errs, invalid(at, "%q is no field under /spec: write a JSON pointer such as /spec/gateway", v.Path))
		case t.Spec.Carve != nil && steps[2] == addressesField:
			errs = append(errs, invalid(at, "carve sets /spec/addresses: remove this variable, or use carve.addressCountVariable"))
		case slices.Contains(seen, pointer) && !strings.HasSuffix(pointer, "/-"):
			errs = append(errs, invalid(at, "another variable sets %s already: remove one of the two", pointer))
		default:
			if _, err := t.spec.with(pointer, []byte("null")); err != nil {
				errs = append(errs, invalid(at, "%s does not fit spec.provider.spec: name a field of an object, or an item that a list has", pointer))
			}
		}
		seen = append(seen, pointer)
	}
	return errs
}

func (t *Template) parseCarve(spec *field.Path) field.ErrorList {
	carve := t.Spec.Carve
	errs := append(t.parseSubnets(spec.Child("carve")), t.checkGrowth(spec.Child("carve"))...)
	if _, set := t.spec[addressesField]; set {
		errs = append(errs, field.Forbidden(spec.Child("provider", "spec", addressesField), "carve sets this field: move its ranges to spec.carve.from"))
	}
	if carve.AddressCountVariable != "" {
		errs = append(errs, topology.ParsePath(carve.AddressCountVariable).Check(spec.Child("carve", "addressCountVariable"))...)
	}
	return errs
}

// Network returns the network of the template's pools.
func (t *Template) Network() string {
	return t.Spec.Metadata.Labels[ippoolv1.NetworkLabel]
}

// Layout returns where a pool with that spec lies in its network.
func (t *Template) Layout(spec Spec) provider.Layout {
	return provider.For(t.Spec.Provider.GroupKind()).Observe(&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any(spec)}}).Layout
}

// NewPool returns a concrete pool of a kind, at its storage version.
func NewPool(kind provider.Kind, namespace, name string, spec Spec) *unstructured.Unstructured {
	pool := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any(spec)}}
	pool.SetGroupVersionKind(kind.GroupVersionKind())
	pool.SetNamespace(namespace)
	pool.SetName(name)
	return pool
}
