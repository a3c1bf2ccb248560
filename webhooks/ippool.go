package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=validate.ippool.cluster.x-k8s.io,path=/validate-ippool,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=create;update,admissionReviewVersions=v1

// validator refuses a new IPPool that could never work, and warns about one that cannot work yet.
// Of updates, it is asked only about those that set a redirect or change the preallocations.
type validator struct {
	reader, live client.Reader
	catalog      *provider.Catalog
	pools        *provider.Pools
}

func (v *validator) validate(ctx context.Context, old, p *ippoolv1.IPPool) (admission.Warnings, error) {
	byClusterctl := stored.IsCopy(p) && old == nil || slices.ContainsFunc(objectmeta.OwnersOf(p, "preAllocations"), objectmeta.IsClusterctl)
	if errs := v.checkPreAllocations(ctx, old, p); len(errs) > 0 && !byClusterctl {
		return nil, apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind(), p.Name, errs)
	}
	if old != nil {
		return v.update(ctx, p)
	}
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
	case stored.IsCopy(p):
		// Refusing it would stop a move halfway.
		return admission.Warnings{invalid.Error()}, nil
	default:
		return nil, apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind(), p.Name, field.ErrorList{invalid})
	}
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
	if name == "" || stored.IsCopy(p) || !apierrors.IsNotFound(v.reader.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name}, &clusterv1.Cluster{}, client.UnsafeDisableDeepCopy)) {
		return nil
	}
	return admission.Warnings{"spec.clusterName: there is no Cluster " + name + " in this namespace. Unless it is yet to come, create the IPPool again with the right name"}
}

func (v *validator) update(ctx context.Context, p *ippoolv1.IPPool) (admission.Warnings, error) {
	warnings, invalid, err := v.checkRedirect(ctx, p)
	byClusterctl := slices.ContainsFunc(objectmeta.OwnersOf(p, "redirectTo"), objectmeta.IsClusterctl)
	if invalid != nil && !byClusterctl {
		err = apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind).GroupKind(), p.Name, field.ErrorList{invalid})
	}
	return warnings, err
}

// checkRedirect only warns of a target that is missing, since that often comes in the same manifest.
func (v *validator) checkRedirect(ctx context.Context, p *ippoolv1.IPPool) (admission.Warnings, *field.Error, error) {
	path := field.NewPath("spec", "redirectTo")
	_, err := observe.RedirectsIn(ctx, v.live, v.pools, p.Namespace).Follow(p)
	switch problem, explained := errors.AsType[*message.Problem](err); {
	case !explained:
		return nil, nil, err
	case problem.Reason == ippoolv1.RedirectTargetNotFoundReason:
		return admission.Warnings{path.String() + ": " + problem.Message + " Until then new claims are refused."}, nil, nil
	default:
		return nil, field.Invalid(path, p.Spec.RedirectTo, problem.Message), nil
	}
}

// +kubebuilder:webhook:name=fence-ippool.ippool.cluster.x-k8s.io,path=/fence-ippool,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=update,admissionReviewVersions=v1

func ippoolFence() admission.Handler {
	return fence("the ledger annotation was kept: the manager needs it for moves",
		func(o objects) objectmeta.Edit { return move.FenceIPPool(o.stored(), o.new) })
}

// unheldPoolOf returns the pool of an IPPool that leaves without a hold. If clusterctl deletes the IPPool first,
// the pool may have lost its marks, and with them its own fence, by the time that it follows.
func unheldPoolOf(pools *provider.Pools) func(*unstructured.Unstructured) *provider.Pool {
	return func(obj *unstructured.Unstructured) *provider.Pool {
		ippool := &ippoolv1.IPPool{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, ippool) != nil {
			return nil
		}
		pool := pools.Find(provider.NamedPool(ippool), ippool.Namespace)
		if pool == nil || stored.ReadLedger(pool.Ref().String(), ippool).State != stored.LedgerAtRest {
			return nil
		}
		return pool
	}
}

// +kubebuilder:webhook:name=access.ippool.cluster.x-k8s.io,path=/access-ippool,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=create;update,admissionReviewVersions=v1

// Handle admits a write to an IPPool that steers its pool only from somebody who may patch that pool.
func (a *access) Handle(ctx context.Context, req admission.Request) admission.Response {
	ippool, old := &ippoolv1.IPPool{}, &ippoolv1.IPPool{}
	if err := decodeBoth(req, ippool, old); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if equality.Semantic.DeepEqual(old.Spec, ippool.Spec) && maps.Equal(steering(old), steering(ippool)) {
		return admission.Allowed("")
	}
	ref := ippool.Spec.ProviderRef
	if req.OldObject.Raw == nil && !stored.IsCopy(ippool) && !a.catalog.Accepts(ref.GroupKind()) {
		// The validation refuses it, and says better why.
		return admission.Allowed("")
	}
	return respond(a.check(ctx, req, right{verb: "patch", kind: ref.GroupKind(), namespace: req.Namespace, name: ref.Name},
		"spec.providerRef: creating an IPPool, or changing its spec, pause or marks,"))
}

// steering returns the annotations by which an IPPool pauses, holds or releases its pool.
func steering(ippool *ippoolv1.IPPool) map[string]string {
	annotations := maps.Clone(ippool.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key != clusterv1.PausedAnnotation && key != clusterctlv1.DeleteForMoveAnnotation && key != clusterctlv1.BlockMoveAnnotation &&
			!strings.HasPrefix(key, ippoolv1.ManagedValue+"/")
	})
	return annotations
}
