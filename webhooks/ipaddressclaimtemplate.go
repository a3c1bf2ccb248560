package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
)

// +kubebuilder:webhook:name=validate-claim-template.ippool.cluster.x-k8s.io,path=/validate-claim-template,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ipaddressclaimtemplates,verbs=create;update,admissionReviewVersions=v1

// claimTemplateValidator refuses an IPAddressClaimTemplate that its author may not write, and a template or a class
// that does not fit the other. A misfit is refused only where it is new, so that either of the two can be mended first.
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
	classes, err := lookup.ClassesNaming(ctx, v.live, t)
	if err != nil {
		return respond(err)
	}
	for i := 0; i < len(classes) && len(errs) == 0; i++ {
		more, misfit := checkFit(t, &classes[i], o.old == nil || old.Spec.Variable != t.Spec.Variable)
		if warnings = append(warnings, more...); misfit != nil {
			errs = append(errs, field.Invalid(field.NewPath("spec", "variable"), t.Spec.Variable, misfit.Error()))
		}
	}
	if len(errs) > 0 && !isPartOfMove(t, o) {
		return respond(refusal(errs.ToAggregate().Error()))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// checkFit returns a misfit of the template's variable as an error if that is new, and otherwise as a warning.
func checkFit(t *claims.Template, class *clusterv1.ClusterClass, isNew bool) (admission.Warnings, error) {
	variable, err := claims.LookUp(t, class)
	switch {
	case err != nil && isNew && isFinal(err, ""):
		return nil, err
	case err != nil:
		return admission.Warnings{fmt.Sprintf("IPAddressClaimTemplate %s: %v", t.Name, err)}, nil
	case !variable.Required:
		return admission.Warnings{fmt.Sprintf("The variable %s of ClusterClass %s is optional or has a default. A Cluster that is created before the class, "+
			"or while the IPPool manager is down, is then built without its address, and an update can drop it while the manager is down. Make it required, with no default.", strings.TrimSpace(t.Spec.Variable), class.Name)}, nil
	}
	return nil, nil
}
