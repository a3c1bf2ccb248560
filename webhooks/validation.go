package webhooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// +kubebuilder:webhook:name=validate.ippool.cluster.x-k8s.io,path=/validate-ippool,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=create,admissionReviewVersions=v1

// validator refuses a new IPPool that could never work, and warns about one that cannot work yet.
// All that it checks is immutable, so updates do not depend on the manager.
type validator struct {
	reader  client.Reader
	catalog *provider.Catalog
}

// ValidateCreate implements admission.Validator.
func (v *validator) ValidateCreate(ctx context.Context, ippool *ippoolv1.IPPool) (admission.Warnings, error) {
	ref := ippool.Spec.ProviderRef
	var invalid *field.Error

	kind, err := v.catalog.Pool(ctx, ref.GroupKind())
	refErr, isRefErr := errors.AsType[*provider.RefError](err)
	switch {
	case isRefErr && refErr.NotInstalled:
		return admission.Warnings{refErr.Error()}, nil
	case isRefErr:
		invalid = field.Invalid(field.NewPath("spec", "providerRef", refErr.Field), field.OmitValueType{}, refErr.Detail)
	case err != nil:
		return nil, apierrors.NewInternalError(err)
	case kind.ClusterScoped && ippool.Spec.ClusterName != "":
		invalid = field.Forbidden(field.NewPath("spec", "clusterName"),
			fmt.Sprintf("%s is cluster-scoped and cannot pause with one Cluster: remove clusterName", ref.Kind))
	default:
		return v.rivals(ctx, ippool), nil
	}

	// An IPPool with our finalizer is a copy. Refusing it would stop a move halfway.
	if slices.Contains(ippool.Finalizers, ippoolv1.Finalizer) {
		return admission.Warnings{invalid.Error()}, nil
	}
	return nil, apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind(), ippool.Name, field.ErrorList{invalid})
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

// ValidateUpdate implements admission.Validator.
func (*validator) ValidateUpdate(context.Context, *ippoolv1.IPPool, *ippoolv1.IPPool) (admission.Warnings, error) {
	return nil, nil
}

// ValidateDelete implements admission.Validator.
func (*validator) ValidateDelete(context.Context, *ippoolv1.IPPool) (admission.Warnings, error) {
	return nil, nil
}
