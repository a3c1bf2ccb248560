package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// +kubebuilder:webhook:name=validate-template.ippool.cluster.x-k8s.io,path=/validate-template,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippooltemplates,verbs=create;update,admissionReviewVersions=v1

// templateValidator refuses a template that its author may not write, or whose pools could never be created.
type templateValidator struct {
	*access
	live      client.Reader
	pools     *provider.Pools
	inventory *network.Inventory
	// enabled is the ClusterTopology feature gate.
	enabled bool
}

func (v *templateValidator) validate(ctx context.Context, old, t *ippoolv1.IPPoolTemplate) (admission.Warnings, error) {
	refuse := func(errs ...*field.Error) error {
		return apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolTemplateKind).GroupKind(), t.Name, errs)
	}
	if old == nil && !v.enabled {
		return nil, refuse(field.Forbidden(field.NewPath("spec"), "templates need the feature gate: run the IPPool manager with --feature-gates=ClusterTopology=true"))
	}
	parsed, errs := stamp.Parse(t)
	if old != nil && len(errs) == 0 {
		was, _ := stamp.Parse(old)
		errs = parsed.CheckUpdate(was, v.slicesOf(t))
	}
	if len(errs) > 0 {
		return nil, refuse(errs...)
	}
	if parsed.HasOutputs() {
		isNew := old == nil || !slices.Equal(old.Spec.Outputs, t.Spec.Outputs)
		warnings, errs, err := checkClasses(ctx, v.live, t, fill.OfOutputs(t), field.NewPath("spec", "outputs"), isNew)
		if errs = append(errs, checkRoom(parsed)...); err == nil && len(errs) > 0 && (old != nil || !stored.IsCopy(t)) {
			err = refuse(errs...)
		}
		return warnings, cmp.Or(v.checkAuthor(ctx, t), err)
	}

	kind, err := v.catalog.NamespacedPool(ctx, t.Spec.Provider.GroupKind())
	warnings, wrongKind, err := checkKind(field.NewPath("spec", "provider"), err)
	if err != nil {
		return nil, err
	}
	if wrongKind != nil && old == nil {
		return nil, refuse(wrongKind)
	}
	if err := v.checkAuthor(ctx, t); err != nil {
		return nil, err
	}
	if kind.Empty() || old != nil && equality.Semantic.DeepEqual(old.Spec, t.Spec) {
		return warnings, nil
	}

	warnings, errs = v.dryRun(ctx, parsed, kind)
	errs = append(errs, checkRoom(parsed)...)
	if err := parsed.CheckGateway(parsed.Base(), nil); err != nil && len(t.Spec.Variables) == 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "provider", "spec", "gateway"), field.OmitValueType{}, err.Error()))
	}
	if old != nil {
		warnings = append(warnings, v.exclusionsInUse(ctx, old, parsed)...)
	}
	if t.Spec.Carve == nil && len(t.Spec.Variables) == 0 && len(parsed.Layout(parsed.Base().Spec).Addresses) > 0 {
		warnings = append(warnings, "spec.provider.spec gives every Cluster the same addresses: unless each has a network of its own, use spec.carve")
	}
	if old == nil && stored.IsCopy(t) && len(errs) > 0 {
		return append(warnings, errs.ToAggregate().Error()), nil
	} else if len(errs) > 0 {
		return nil, refuse(errs...)
	}
	return warnings, nil
}

// slicesOf returns the addresses of the template's pools and IPSlices.
func (v *templateValidator) slicesOf(t *ippoolv1.IPPoolTemplate) iprange.Set {
	var all iprange.Set
	for _, pool := range slices.AppendSeq(v.inventory.Slices(), v.pools.All()) {
		if stored.TemplateOf(pool) == client.ObjectKeyFromObject(t) {
			all = append(all, pool.Addresses...)
		}
	}
	return iprange.Of(all...)
}

// exclusionsInUse warns of the newly excluded IPs that claims on the template's pools have.
func (v *templateValidator) exclusionsInUse(ctx context.Context, old *ippoolv1.IPPoolTemplate, t *stamp.Template) admission.Warnings {
	was, _ := stamp.Parse(old)
	added := t.Layout(t.Base().Spec).Excluded.Without(was.Layout(was.Base().Spec).Excluded)
	var inUse iprange.Set
	for pool := range v.pools.All() {
		if !pool.Addresses.Overlaps(added) {
			continue
		}
		if stored.TemplateOf(pool) == client.ObjectKeyFromObject(t) {
			ips, err := observe.InUse(ctx, v.live, pool.Ref().PoolRef(), pool.GetNamespace())
			if err != nil {
				return admission.Warnings{"spec.provider.spec.excludedAddresses was not checked for IPs in use: " + message.Clip(err.Error(), 400)}
			}
			inUse = inUse.Union(ips.Intersect(added))
		}
	}
	if len(inUse) == 0 {
		return nil
	}
	return admission.Warnings{"spec.provider.spec.excludedAddresses: " + message.List(inUse.Strings()) +
		" is in use, and is excluded only once its claim is gone: kubectl ippool who names the Machine to replace"}
}

func (v *templateValidator) checkAuthor(ctx context.Context, t *ippoolv1.IPPoolTemplate) error {
	req, err := admission.RequestFromContext(ctx)
	if err != nil {
		return err
	}
	create, subject := right{verb: "create", kind: t.Spec.Provider.GroupKind(), namespace: req.Namespace}, "spec.provider: writing an IPPoolTemplate"
	if len(t.Spec.Outputs) > 0 {
		create.kind, subject = provider.SliceKind.GroupKind, "spec.outputs: writing an IPPoolTemplate"
	}
	if t.Spec.AllowedNamespaces != nil {
		create.namespace, subject = "", "spec.allowedNamespaces: writing an IPPoolTemplate for other namespaces"
	}
	return v.check(ctx, req, create, subject)
}

// dryRun has the API server and the provider's own webhook check a sample of the template's pools.
func (v *templateValidator) dryRun(ctx context.Context, t *stamp.Template, kind provider.Kind) (admission.Warnings, field.ErrorList) {
	spec, open := t.Sample()
	pool := stamp.NewPool(kind, t.Namespace, ippoolv1.StampedName("sample"+rand.String(5), t.Name), spec)
	pool.SetLabels(t.Spec.Metadata.Labels)
	err := v.client.Create(ctx, pool.DeepCopy(), client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil, nil
	case !answered, !isVerdict(status):
		return admission.Warnings{"spec.provider.spec was not checked: " + message.Clip(err.Error(), 400)}, nil
	case len(open) > 0 && concernsOnly(status, open) && v.isRefusedAlike(ctx, pool, status):
		return admission.Warnings{"spec.provider.spec was checked only in part, since variables set " + message.List(open)}, nil
	}
	detail := strings.ReplaceAll(err.Error(), fmt.Sprintf(" %q", pool.GetName()), "")
	if len(open) > 0 {
		detail += " (see the paths in spec.variables too)"
	}
	return nil, field.ErrorList{field.Invalid(field.NewPath("spec", "provider", "spec"), field.OmitValueType{}, "a pool made from it is refused: "+detail)}
}

// isVerdict reports whether an error is about the pool, and not about the manager's rights or a webhook that is down.
// The API server's own refusals have details, and a webhook's denial has none.
func isVerdict(err *apierrors.StatusError) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) && err.Status().Details == nil
}

// isRefusedAlike reports whether the pool gets the same answer if unknown fields are ignored, and so has none.
func (v *templateValidator) isRefusedAlike(ctx context.Context, pool *unstructured.Unstructured, strict *apierrors.StatusError) bool {
	lenient, refused := errors.AsType[*apierrors.StatusError](v.client.Create(ctx, pool, client.DryRunAll, client.FieldValidation(metav1.FieldValidationIgnore)))
	return refused && lenient.Status().Code == strict.Status().Code && (apierrors.IsInvalid(strict) || equality.Semantic.DeepEqual(lenient.Status(), strict.Status()))
}

// concernsOnly reports whether every cause of an error can be put down to a field that a variable is yet to set.
func concernsOnly(err *apierrors.StatusError, open []string) bool {
	details := err.Status().Details
	return details == nil || !slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool {
		// A CRD's rules are not run once its schema has failed, which gives a cause without a field.
		return cause.Field != "<nil>" && !slices.ContainsFunc(open, func(path string) bool {
			return strings.HasPrefix(cause.Field, path) || strings.HasPrefix(path, cause.Field)
		})
	})
}

// checkRoom refuses a range that no Cluster could get a slice of, unless variables may change that.
func checkRoom(t *stamp.Template) field.ErrorList {
	from := t.DefaultFrom()
	if len(from) == 0 || len(t.Spec.Variables) > 0 {
		return nil
	}
	path, base := field.NewPath("spec", "carve"), t.Base()
	layout := t.Layout(base.Spec)
	layout.Excluded = nil
	usable := carve.Usable(from, layout)
	if stray := from.Without(usable).Without(iprange.Single(layout.Gateway)); len(stray) > 0 {
		return field.ErrorList{field.Invalid(path.Child("from"), field.OmitValueType{}, fmt.Sprintf(
			"%s is outside the subnet of the gateway %s/%d: correct the range or the prefix, or move it to spec.carve.subnets", message.List(stray.Strings()), layout.Gateway, layout.Prefix))}
	}
	if t.Spec.Carve.AddressCountVariable == "" && len(t.Spec.Carve.Subnets) == 0 && len(t.Shape().Slice(usable, layout, base.Count)) == 0 {
		piece := fmt.Sprintf("/%d subnet", layout.Prefix)
		if t.HasOutputs() {
			piece = "range"
		}
		return field.ErrorList{field.Invalid(path.Child("addressCount"), base.Count, "spec.carve.from has no "+piece+" with that many addresses: ask for fewer, or widen the range")}
	}
	return nil
}
