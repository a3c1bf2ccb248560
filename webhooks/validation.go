package webhooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/conditions"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/managedfields"
	"github.com/cluster-api-ippool/ippool/internal/observe"
)

// +kubebuilder:webhook:name=validate.ippool.cluster.x-k8s.io,path=/validate-ippool,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=create;update,admissionReviewVersions=v1

// validator refuses a new IPPool that could never work, and warns about one that cannot work yet.
// Of updates, it is asked only about those that set a redirect.
type validator struct {
	reader, live client.Reader
	catalog      *provider.Catalog
	pools        *provider.Pools
}

// ValidateCreate implements admission.Validator.
func (v *validator) ValidateCreate(ctx context.Context, p *ippoolv1.IPPool) (admission.Warnings, error) {
	ref := p.Spec.ProviderRef
	kind, err := v.catalog.Pool(ctx, ref.GroupKind())
	warnings, invalid, err := checkKind(field.NewPath("spec", "providerRef"), err)
	if kind.ClusterScoped && p.Spec.ClusterName != "" {
		invalid = field.Forbidden(field.NewPath("spec", "clusterName"),
			fmt.Sprintf("%s is cluster-scoped and cannot pause with one Cluster: remove clusterName", ref.Kind))
	}
	var redirectWarnings admission.Warnings
	if invalid == nil && err == nil {
		redirectWarnings, invalid, err = v.checkRedirect(ctx, p)
	}
	switch {
	case err != nil, len(warnings) > 0:
		return warnings, err
	case invalid == nil:
		return slices.Concat(v.rivals(ctx, p), v.overlaps(ctx, kind, p), v.missingCluster(ctx, p), redirectWarnings), nil
	case isCopy(p):
		// Refusing it would stop a move halfway.
		return admission.Warnings{invalid.Error()}, nil
	default:
		return nil, apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind(), p.Name, field.ErrorList{invalid})
	}
}

func isCopy(ippool *ippoolv1.IPPool) bool {
	return slices.Contains(ippool.Finalizers, ippoolv1.Finalizer)
}

// checkKind turns the catalog's verdict on the kind at a path into a warning, if the kind may yet be installed,
// or into the reason to refuse it.
func checkKind(path *field.Path, verdict error) (admission.Warnings, *field.Error, error) {
	refErr, isRefErr := errors.AsType[*provider.RefError](verdict)
	switch {
	case isRefErr && refErr.NotInstalled:
		return admission.Warnings{path.String() + "." + refErr.Error()}, nil, nil
	case isRefErr:
		return nil, field.Invalid(path.Child(refErr.Field), field.OmitValueType{}, refErr.Detail), nil
	case verdict != nil:
		return nil, nil, apierrors.NewInternalError(verdict)
	}
	return nil, nil, nil
}

// overlaps warns of the pools that share addresses with the one that the IPPool names.
func (v *validator) overlaps(ctx context.Context, kind provider.Kind, p *ippoolv1.IPPool) admission.Warnings {
	namespace, name := kind.Scoped(p.Namespace), p.Spec.ProviderRef.Name
	pool, err := v.pools.Get(ctx, kind, namespace, name)
	if err != nil {
		// It often comes in the same manifest, and so is younger than the cache.
		pool, err = v.pools.Fetch(ctx, kind, namespace, name)
	}
	if err != nil {
		return nil
	}
	if overlaps := observe.Overlaps(pool, v.pools.All()); len(overlaps) > 0 {
		return admission.Warnings{"spec.providerRef: " + conditions.DescribeOverlaps(overlaps, p.Namespace)}
	}
	return nil
}

// rivals warns of another IPPool on the same pool. It does not refuse, since GitOps renames by creating first.
func (v *validator) rivals(ctx context.Context, ippool *ippoolv1.IPPool) admission.Warnings {
	var others ippoolv1.IPPoolList
	if err := v.reader.List(ctx, &others, client.InNamespace(ippool.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil // The Ready condition reports it too.
	}
	ref := ippool.Spec.ProviderRef
	for _, other := range others.Items {
		if theirs := other.Spec.ProviderRef; other.Name != ippool.Name && theirs.GroupKind() == ref.GroupKind() && theirs.Name == ref.Name {
			return admission.Warnings{fmt.Sprintf("spec.providerRef: IPPool %s already wraps %s %s; only one of the two will be Ready", other.Name, ref.Kind, ref.Name)}
		}
	}
	return nil
}

// missingCluster only warns, since the Cluster often comes later in the same manifest.
func (v *validator) missingCluster(ctx context.Context, p *ippoolv1.IPPool) admission.Warnings {
	name := p.Spec.ClusterName
	if name == "" || isCopy(p) || !apierrors.IsNotFound(v.reader.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name}, &clusterv1.Cluster{}, client.UnsafeDisableDeepCopy)) {
		return nil
	}
	return admission.Warnings{"spec.clusterName: there is no Cluster " + name + " in this namespace. Unless it is yet to come, create the IPPool again with the right name"}
}

// ValidateUpdate implements admission.Validator.
func (v *validator) ValidateUpdate(ctx context.Context, _, p *ippoolv1.IPPool) (admission.Warnings, error) {
	warnings, invalid, err := v.checkRedirect(ctx, p)
	byClusterctl := slices.ContainsFunc(managedfields.OwnersOf(p, "redirectTo"), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == managedfields.ClusterctlManager })
	if invalid != nil && !byClusterctl {
		err = apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind(), p.Name, field.ErrorList{invalid})
	}
	return warnings, err
}

// checkRedirect only warns of a target that is missing, since that often comes in the same manifest.
func (v *validator) checkRedirect(ctx context.Context, p *ippoolv1.IPPool) (admission.Warnings, *field.Error, error) {
	path := field.NewPath("spec", "redirectTo")
	_, err := observe.RedirectsIn(ctx, v.live, v.pools, p.Namespace).Follow(p)
	switch problem, explained := errors.AsType[*facts.Problem](err); {
	case !explained:
		return nil, nil, err
	case problem.Reason == ippoolv1.RedirectTargetNotFoundReason:
		return admission.Warnings{path.String() + ": " + problem.Message + " Until then new claims are refused."}, nil, nil
	default:
		return nil, field.Invalid(path, p.Spec.RedirectTo, problem.Message), nil
	}
}

// ValidateDelete implements admission.Validator.
func (*validator) ValidateDelete(context.Context, *ippoolv1.IPPool) (admission.Warnings, error) {
	return nil, nil
}
