package webhooks

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/util/validation/field"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
)

// +kubebuilder:webhook:name=validate-claim-template.ippool.cluster.x-k8s.io,path=/validate-claim-template,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ipaddressclaimtemplates,verbs=create;update,admissionReviewVersions=v1

// claimTemplateValidator refuses an IPAddressClaimTemplate that its author may not write, or that does not fit a class.
type claimTemplateValidator struct {
	*access
	live client.Reader
}

func (v *claimTemplateValidator) template(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	t, old := &claims.Template{}, &claims.Template{}
	if err := cmp.Or(err, decodeBoth(req, t, old)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// The manager makes claims in the template's name, so its author must be allowed to make them.
	create, subject := right{verb: "create", kind: ipamv1.GroupVersion.WithKind(provider.ClaimKind).GroupKind(), namespace: req.Namespace}, "spec.poolRef: writing an IPAddressClaimTemplate"
	if t.Spec.AllowedNamespaces != nil {
		create.namespace, subject = "", "spec.allowedNamespaces: writing an IPAddressClaimTemplate for other namespaces"
	}
	if err := v.check(ctx, req, create, subject); err != nil {
		return respond(err)
	}

	var warnings admission.Warnings
	errs := claims.Validate(t)
	if ref := t.Spec.PoolRef; !provider.NamesIPPool(ref) {
		_, err := v.catalog.Pool(ctx, provider.RefTo(ref).GroupKind())
		if refErr, ok := errors.AsType[*provider.RefError](err); ok && refErr.NotInstalled {
			warnings = append(warnings, "spec.poolRef: "+refErr.Detail)
		} else if ok {
			errs = append(errs, field.Invalid(field.NewPath("spec", "poolRef"), field.OmitValueType{}, refErr.Detail))
		} else if err != nil {
			return respond(err)
		}
	}
	if len(errs) == 0 {
		var more admission.Warnings
		if more, errs, err = checkClasses(ctx, v.live, t, fill.OfClaims(t), field.NewPath("spec", "variable"), o.old == nil || old.Spec.Variable != t.Spec.Variable); err != nil {
			return respond(err)
		}
		warnings = append(warnings, more...)
	}
	if text := (lookup.Reader{Catalog: v.catalog}).PoolScopeWarning(ctx, t); text != "" {
		warnings = append(warnings, text)
	}
	if len(errs) > 0 && !isPartOfMove(t, o) {
		return respond(refusal(errs.ToAggregate().Error()))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}
