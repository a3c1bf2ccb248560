package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// +kubebuilder:webhook:name=validate-claim-template.ippool.cluster.x-k8s.io,path=/validate-claim-template,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ipaddressclaimtemplates,verbs=create;update,admissionReviewVersions=v1
// +kubebuilder:webhook:name=validate-class.ippool.cluster.x-k8s.io,path=/validate-class,mutating=false,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusterclasses,verbs=create;update,admissionReviewVersions=v1

// claimTemplateValidator refuses an IPAddressClaimTemplate that its author may not write, and a template or a class
// that does not fit the other. A misfit is refused only where it is new, so that either of the two can be mended first.
type claimTemplateValidator struct {
	*access
	live client.Reader
}

func (v *claimTemplateValidator) template(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	t, old := &claimtemplate.Template{}, &claimtemplate.Template{}
	if err := cmp.Or(err, decodeBoth(req, t, old)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// The manager makes claims in the template's name, so its author must be allowed to make them.
	create, subject := right{verb: "create", kind: ipamv1.GroupVersion.WithKind(facts.ClaimKind).GroupKind(), namespace: req.Namespace}, "spec.poolRef: writing an IPAddressClaimTemplate"
	if t.Spec.AllowedNamespaces != nil {
		create.namespace, subject = "", "spec.allowedNamespaces: writing an IPAddressClaimTemplate for other namespaces"
	}
	if err := v.check(ctx, req, create, subject); err != nil {
		return respond(err)
	}

	var warnings admission.Warnings
	errs := claimtemplate.Validate(t)
	if ref := t.Spec.PoolRef; !provider.NamesIPPool(ref) {
		_, err := v.catalog.Pool(ctx, schema.GroupKind{Group: ref.APIGroup, Kind: ref.Kind})
		if refErr, ok := errors.AsType[*provider.RefError](err); ok && refErr.NotInstalled {
			warnings = append(warnings, "spec.poolRef: "+refErr.Detail)
		} else if ok {
			errs = append(errs, field.Invalid(field.NewPath("spec", "poolRef"), field.OmitValueType{}, refErr.Detail))
		} else if err != nil {
			return respond(err)
		}
	}
	classes, err := observe.ClassesNaming(ctx, v.live, t)
	if err != nil {
		return respond(err)
	}
	for i := 0; i < len(classes) && len(errs) == 0; i++ {
		more, misfit := checkFit(t, &classes[i], o.old == nil || old.Spec.Variable != t.Spec.Variable)
		if warnings = append(warnings, more...); misfit != nil {
			errs = append(errs, field.Invalid(field.NewPath("spec", "variable"), t.Spec.Variable, misfit.Error()))
		}
	}
	if len(errs) > 0 && !isWrittenByClusterctl(t, o) {
		return respond(refusal(errs.ToAggregate().Error()))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

func (v *claimTemplateValidator) class(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	class, old := &clusterv1.ClusterClass{}, &clusterv1.ClusterClass{}
	if err := cmp.Or(err, decodeBoth(req, class, old)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if isWrittenByClusterctl(class, o) {
		return admission.Allowed("")
	}
	names, err := claimtemplate.NamedBy(class)
	if err != nil {
		return respond(refusal(claimsPath + ": " + err.Error()))
	}
	before, _ := claimtemplate.NamedBy(old)
	var warnings admission.Warnings
	var templates []*claimtemplate.Template
	for _, name := range names {
		t := &claimtemplate.Template{}
		if err := v.live.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: name}, t); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: no Cluster of this class is built until IPAddressClaimTemplate %s can be read: %v", claimsPath, name, err))
			continue
		}
		more, misfit := checkFit(t, class, !slices.Contains(before, name))
		if misfit != nil {
			return respond(refusal(fmt.Sprintf("%s: IPAddressClaimTemplate %s: %v", claimsPath, name, misfit)))
		}
		warnings, templates = append(warnings, more...), append(templates, t)
	}
	if err := claimtemplate.CheckTogether(templates); err != nil && !slices.Equal(before, names) {
		return respond(refusal(claimsPath + ": " + err.Error()))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// checkFit returns a misfit of the template's variable as an error if that is new, and otherwise as a warning.
func checkFit(t *claimtemplate.Template, class *clusterv1.ClusterClass, isNew bool) (admission.Warnings, error) {
	variable, err := claimtemplate.LookUp(t, class)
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
