package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// +kubebuilder:webhook:name=validate-class.ippool.cluster.x-k8s.io,path=/validate-class,mutating=false,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusterclasses,verbs=create;update,admissionReviewVersions=v1

// classValidator refuses a class that does not fit a template. A misfit is refused only where it is new, so that either of the two can be mended first.
func classValidator(live client.Reader) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		o, err := decode(req)
		class, old := &clusterv1.ClusterClass{}, &clusterv1.ClusterClass{}
		if err := cmp.Or(err, decodeBoth(req, class, old)); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if isPartOfMove(class, o) {
			return admission.Allowed("")
		}
		if _, err := topology.ClaimTemplates(class); err != nil {
			return respond(refusal(claimsPath + ": " + err.Error()))
		}
		var warnings admission.Warnings
		var targets []fill.Target
		for _, key := range []string{ippoolv1.ClaimsAnnotation, ippoolv1.TemplatesAnnotation} {
			path, before := field.NewPath("metadata", "annotations").Key(key), message.Names(old.Annotations[key])
			names, _ := topology.NamesIn(class, key)
			for _, name := range names {
				t, err := readTarget(ctx, live, key, client.ObjectKey{Namespace: req.Namespace, Name: name})
				if err != nil {
					warnings = append(warnings, fmt.Sprintf("%s: no Cluster of this class is built until %s %s can be read: %v", path, t.Kind, name, err))
					continue
				}
				more, misfit := checkFit(t, class, !slices.Contains(before, name))
				if misfit == nil && !slices.Equal(before, names) {
					misfit = t.CheckBeside(targets)
				}
				if misfit != nil {
					return respond(refusal(fmt.Sprintf("%s: %s: %v", path, t.Title(), misfit)))
				}
				warnings, targets = append(warnings, more...), append(targets, t)
			}
		}
		return admission.Allowed("").WithWarnings(warnings...)
	}
}

// readTarget reads a template of the kind that an annotation lists.
func readTarget(ctx context.Context, from client.Reader, annotation string, key client.ObjectKey) (fill.Target, error) {
	if annotation == ippoolv1.ClaimsAnnotation {
		t := &claims.Template{}
		err := from.Get(ctx, key, t)
		return fill.OfClaims(t), err
	}
	t := &ippoolv1.IPPoolTemplate{}
	err := from.Get(ctx, key, t)
	return fill.OfOutputs(t), err
}

// checkFit returns a misfit of a template's variables as an error if that is new, and otherwise as a warning.
// What concerns only the Clusters that lack a value of their own is a warning.
func checkFit(t fill.Target, class *clusterv1.ClusterClass, isNew bool) (admission.Warnings, error) {
	err := t.CheckTypes(class)
	if err != nil && isNew && isFinal(err) {
		return nil, err
	}
	if err := cmp.Or(err, t.CheckSchema(lookup.NewClusterOf(class), class, nil)); err != nil {
		return admission.Warnings{fmt.Sprintf("%s: %v", t.Title(), err)}, nil
	}
	if variable := t.Optional(class); variable != nil {
		return admission.Warnings{fmt.Sprintf("The variable %s of ClusterClass %s is optional or has a default. A Cluster that is created while the IPPool manager is down "+
			"is then built without its addresses, and an update can drop them in that time. Make it required, with no default, if the class is yours.", variable, class.Name)}, nil
	}
	return nil, nil
}

// checkClasses is checkFit for each class that names a template. path is the template's field that has the variables.
func checkClasses(ctx context.Context, from client.Reader, template client.Object, t fill.Target, path *field.Path, isNew bool) (warnings admission.Warnings, errs field.ErrorList, err error) {
	classes, err := lookup.ClassesNaming(ctx, from, template)
	for i := 0; i < len(classes) && len(errs) == 0; i++ {
		more, misfit := checkFit(t, &classes[i], isNew)
		if warnings = append(warnings, more...); misfit != nil {
			errs = append(errs, field.Invalid(path, field.OmitValueType{}, misfit.Error()))
		}
	}
	return warnings, errs, err
}
