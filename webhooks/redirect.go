package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// +kubebuilder:webhook:name=redirect-claim.ippool.cluster.x-k8s.io,path=/redirect-claim,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io,versions=v1beta2,resources=ipaddressclaims,verbs=create;update,admissionReviewVersions=v1

// redirect points a claim that names an IPPool at the concrete pool, whose provider then serves it.
type redirect struct {
	cache, live client.Reader
	catalog     *provider.Catalog
}

// refusal is an error that the claim's author must fix.
type refusal string

func (r refusal) Error() string { return string(r) }

// Handle implements admission.Handler.
func (r *redirect) Handle(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	named := poolRefOf(o.new)
	// A claim that was stored with an IPPool cannot be mended, since its spec is immutable.
	if !provider.NamesIPPool(named) || o.old != nil && provider.NamesIPPool(poolRefOf(o.old)) {
		return admission.Allowed("")
	}
	ippool := client.ObjectKey{Namespace: req.Namespace, Name: strings.ToLower(strings.TrimSpace(named.Name))}

	target, err := r.target(ctx, ippool, o.old)
	if _, refused := errors.AsType[refusal](err); refused {
		return admission.Denied(err.Error())
	} else if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}

	fields := map[string]string{"apiGroup": target.APIGroup, "kind": target.Kind, "name": target.Name}
	if err := unstructured.SetNestedStringMap(o.new.Object, fields, "spec", "poolRef"); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	plan.Edit{Annotations: plan.Changes{ippoolv1.RedirectedFromAnnotation: &ippool.Name}}.ApplyTo(o.new)
	if o.old == nil {
		plan.MarkNewClaim(refTo(target), o.new).ApplyTo(o.new)
	} else if equality.Semantic.DeepEqual(timeless(o.old), timeless(o.new)) {
		// The API server has stamped the writer's managed fields for a change that is now undone.
		// That alone could give the claim a new resourceVersion, and its writer another event.
		o.new = o.old
	}
	return o.patched(req)
}

// timeless returns a copy of obj whose managed fields say who owns what, but not since when.
func timeless(obj *unstructured.Unstructured) *unstructured.Unstructured {
	entries := obj.GetManagedFields()
	for i := range entries {
		entries[i].Time = nil
	}
	slices.SortFunc(entries, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Operation, b.Operation),
			cmp.Compare(a.APIVersion, b.APIVersion), cmp.Compare(a.Subresource, b.Subresource))
	})
	out := obj.DeepCopy()
	out.SetManagedFields(entries)
	return out
}

// target returns the poolRef that a claim on the IPPool is stored with. old is the stored claim, if there is one.
func (r *redirect) target(ctx context.Context, ippool client.ObjectKey, old *unstructured.Unstructured) (ipamv1.IPPoolReference, error) {
	// Some providers write poolRef again on every reconcile. That must work even after the IPPool is gone.
	if old != nil && old.GetAnnotations()[ippoolv1.RedirectedFromAnnotation] == ippool.Name {
		return poolRefOf(old), nil
	}
	target, err := r.lookUp(ctx, ippool)
	if err == nil && old != nil && target != poolRefOf(old) {
		stored := poolRefOf(old)
		return target, refusal(fmt.Sprintf("spec.poolRef is immutable: this claim is on %s %s, and IPPool %s wraps %s %s; create a new claim instead",
			stored.Kind, stored.Name, ippool.Name, target.Kind, target.Name))
	}
	return target, err
}

func (r *redirect) lookUp(ctx context.Context, key client.ObjectKey) (ipamv1.IPPoolReference, error) {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return ipamv1.IPPoolReference{}, refusal(fmt.Sprintf("spec.poolRef.name: %.253q is no name: give the name of an IPPool in namespace %s", key.Name, key.Namespace))
	}
	ippool := &ippoolv1.IPPool{}
	err := r.cache.Get(ctx, key, ippool)
	if err != nil || !ippool.DeletionTimestamp.IsZero() {
		// The IPPool may be younger than the cache: it often comes in the same manifest as the claim.
		ippool = &ippoolv1.IPPool{}
		err = r.live.Get(ctx, key, ippool)
	}
	switch {
	case apierrors.IsNotFound(err), err == nil && !ippool.DeletionTimestamp.IsZero():
		return ipamv1.IPPoolReference{}, refusal(fmt.Sprintf(
			"spec.poolRef.name: IPPool %q not found in namespace %s: create it, or correct the name", key.Name, key.Namespace))
	case err != nil:
		return ipamv1.IPPoolReference{}, fmt.Errorf("reading IPPool %s: %w", key, err)
	}

	// A claim's poolRef cannot be corrected later, so it is written only for a kind that is known to be right.
	kind, err := r.catalog.Pool(ctx, ippool.Spec.ProviderRef.GroupKind())
	if _, invalid := errors.AsType[*provider.RefError](err); invalid {
		err = refusal(fmt.Sprintf("spec.poolRef.name: IPPool %q cannot serve claims, because of its %v", key.Name, err))
	}
	return ipamv1.IPPoolReference{APIGroup: kind.Group, Kind: kind.Kind, Name: ippool.Spec.ProviderRef.Name}, err
}

// poolRefOf reads a claim's poolRef. Schema validation comes later and reports a field of the wrong type.
func poolRefOf(claim *unstructured.Unstructured) ipamv1.IPPoolReference {
	field := func(name string) string {
		value, _, _ := unstructured.NestedString(claim.Object, "spec", "poolRef", name)
		return value
	}
	return ipamv1.IPPoolReference{APIGroup: field("apiGroup"), Kind: field("kind"), Name: field("name")}
}

func refTo(ref ipamv1.IPPoolReference) plan.Ref {
	return plan.Ref{Group: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
}
