package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=redirect-claim.ippool.cluster.x-k8s.io,path=/redirect-claim,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io,versions=v1beta2,resources=ipaddressclaims,verbs=create;update,admissionReviewVersions=v1

// redirect points a claim that names an IPPool at the concrete pool, whose provider then serves it.
type redirect struct {
	cache, live client.Reader
	catalog     *provider.Catalog
	pools       *provider.Pools
}

// redirects counts requests by result. Each has a series from the start, so that its first increase shows.
var redirects = func() *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ippool_redirects_total", Help: "Writes of claims that name an IPPool or a template: redirected on create, restored on update, refused, or failed.",
	}, []string{"result"})
	for _, result := range []string{"redirected", "restored", "refused", "failed"} {
		counter.WithLabelValues(result)
	}
	return counter
}()

func countRedirect(created bool, err error) {
	result := "restored"
	if _, refused := errors.AsType[refusal](err); refused {
		result = "refused"
	} else if err != nil {
		result = "failed"
	} else if created {
		result = "redirected"
	}
	redirects.WithLabelValues(result).Inc()
}

// requestedPool is the IPPool that a claim asks for.
type requestedPool struct {
	client.ObjectKey
	// cluster is the claim's Cluster, if it has one, and template is true if the claim names the IPPool by its template.
	cluster  string
	template bool
}

// Handle implements admission.Handler.
func (r *redirect) Handle(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	named := poolRefOf(o.new)
	// A claim that was stored with an IPPool cannot be mended in place, since its spec is immutable.
	if !provider.NamesIPPool(named) || o.old != nil && provider.NamesIPPool(poolRefOf(o.old)) {
		return admission.Allowed("")
	}
	// The stored claim decides which Cluster a template stands for, whatever an update does to its labels.
	claim := cmp.Or(o.old, o.new)
	clusterName, _, _ := unstructured.NestedString(claim.Object, "spec", "clusterName")
	ippool := requestedPool{cluster: provider.ClusterOf(claim, clusterName), template: provider.NamesTemplate(named)}
	ippool.Namespace, ippool.Name = req.Namespace, provider.IPPoolName(named, ippool.cluster)

	target, serving, err := r.target(ctx, ippool, o.old)
	if !ptr.Deref(req.DryRun, false) {
		countRedirect(o.old == nil, err)
	}
	if err != nil && o.old == nil {
		return respondOrWarn(req, err)
	} else if err != nil {
		return respond(err)
	}

	fields := map[string]string{"apiGroup": target.APIGroup, "kind": target.Kind, "name": target.Name}
	if err := unstructured.SetNestedStringMap(o.new.Object, fields, "spec", "poolRef"); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.RedirectedFromAnnotation: &ippool.Name}}.ApplyTo(o.new)
	if o.old == nil && isLookedAfter(serving) {
		move.MarkNewClaim(provider.RefTo(target), o.new).ApplyTo(o.new)
	} else if o.old != nil && equality.Semantic.DeepEqual(timeless(o.old), timeless(o.new)) {
		// The API server has stamped the writer's managed fields for a change that is now undone.
		// That alone could give the claim a new resourceVersion, and its writer another event.
		o.new = o.old
	}
	return o.patched(req)
}

// isLookedAfter reports whether some manager has taken the IPPool on. Otherwise its claims must get no label,
// since nothing would release their copies from the fence.
func isLookedAfter(ippool *ippoolv1.IPPool) bool {
	return slices.Contains(ippool.Finalizers, ippoolv1.Finalizer)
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

// target returns the poolRef that a claim on the IPPool is stored with, and for a new claim the IPPool that wraps that pool.
// old is the stored claim, if there is one.
func (r *redirect) target(ctx context.Context, named requestedPool, old *unstructured.Unstructured) (target ipamv1.IPPoolReference, serving *ippoolv1.IPPool, err error) {
	// Some providers write poolRef again on every reconcile. That must work even after the IPPool is gone.
	if old != nil && old.GetAnnotations()[ippoolv1.RedirectedFromAnnotation] == named.Name {
		return poolRefOf(old), nil, nil
	}
	first, err := r.lookUp(ctx, named)
	if err != nil {
		return target, nil, err
	}
	chain, err := r.follow(ctx, first)
	switch {
	case old != nil && slices.ContainsFunc(chain, func(p *ippoolv1.IPPool) bool { return provider.NamedPool(p) == poolRefOf(old) }):
		// A claim that exists keeps its pool, wherever new ones go.
		return poolRefOf(old), nil, nil
	case old != nil:
		stored, wraps := poolRefOf(old), first.Spec.ProviderRef
		return target, nil, refusal(fmt.Sprintf("spec.poolRef is immutable: this claim is on %s %s, and IPPool %s wraps %s %s; create a new claim instead",
			stored.Kind, stored.Name, named.Name, wraps.Kind, wraps.Name))
	case err != nil:
		return target, nil, err
	}

	// A claim's poolRef cannot be corrected later, so it is written only for a kind that is known to be right.
	serving = chain[len(chain)-1]
	kind, err := r.catalog.Pool(ctx, serving.Spec.ProviderRef.GroupKind())
	if _, invalid := errors.AsType[*provider.RefError](err); invalid {
		err = refusal(fmt.Sprintf("spec.poolRef.name: IPPool %q cannot serve claims, because of its spec.providerRef.%v", serving.Name, err))
	}
	return ipamv1.IPPoolReference{APIGroup: kind.Group, Kind: kind.Kind, Name: serving.Spec.ProviderRef.Name}, serving, err
}

// follow returns the IPPools that a new claim passes. It refuses one only by what the API server has.
func (r *redirect) follow(ctx context.Context, first *ippoolv1.IPPool) ([]*ippoolv1.IPPool, error) {
	chain, err := observe.RedirectsIn(ctx, r.cache, r.pools, first.Namespace).Follow(first)
	if err != nil {
		chain, err = observe.RedirectsIn(ctx, r.live, r.pools, first.Namespace).Follow(first)
	}
	problem, explained := errors.AsType[*message.Problem](err)
	if !explained {
		return chain, err
	}
	refused := refusal("spec.poolRef.name: " + problem.Message)
	if problem.Reason == ippoolv1.RedirectTargetNotFoundReason {
		return chain, notYet{refused}
	}
	return chain, refused
}

func (r *redirect) lookUp(ctx context.Context, key requestedPool) (*ippoolv1.IPPool, error) {
	if key.template && key.cluster == "" {
		return nil, refusal("spec.poolRef: an IPPoolTemplate stands for the pool of the claim's Cluster, and the claim has none: " +
			"set spec.clusterName or the label " + clusterv1.ClusterNameLabel)
	}
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return nil, refusal(fmt.Sprintf("spec.poolRef.name: %.253q is no name: give the name of an IPPool in namespace %s", key.Name, key.Namespace))
	}
	ippool := &ippoolv1.IPPool{}
	err := r.cache.Get(ctx, key.ObjectKey, ippool, client.UnsafeDisableDeepCopy)
	if err != nil || !ippool.DeletionTimestamp.IsZero() {
		// The IPPool may be younger than the cache: it often comes in the same manifest as the claim.
		ippool = &ippoolv1.IPPool{}
		err = r.live.Get(ctx, key.ObjectKey, ippool)
	}
	missing := apierrors.IsNotFound(err) || err == nil && !ippool.DeletionTimestamp.IsZero()
	switch owner := ippool.Labels[clusterv1.ClusterNameLabel]; {
	case missing && key.template:
		return nil, notYet{refusal(fmt.Sprintf("spec.poolRef.name: Cluster %s has no IPPool %s yet: check that its class names the template and that its address count is not 0, and see its %s condition",
			key.cluster, key.Name, ippoolv1.IPPoolsReadyCondition))}
	case missing:
		return nil, notYet{refusal(fmt.Sprintf(
			"spec.poolRef.name: IPPool %q not found in namespace %s: create it, or correct the name", key.Name, key.Namespace))}
	case err != nil:
		return nil, fmt.Errorf("reading IPPool %s: %w", key.ObjectKey, err)
	case ippool.Labels[ippoolv1.TemplateLabel] != "" && owner != key.cluster && strings.HasPrefix(key.Name, ippoolv1.StampedName(key.cluster, "")):
		// Cluster a-b with template c, and Cluster a with template b-c, arrive at the same name.
		return nil, refusal(fmt.Sprintf(
			"spec.poolRef.name: IPPool %s was stamped for Cluster %s, not for %s: give the Cluster or the template another name", key.Name, owner, key.cluster))
	}
	return ippool, nil
}

// poolRefOf reads a claim's poolRef. Schema validation comes later and reports a field of the wrong type.
func poolRefOf(claim *unstructured.Unstructured) ipamv1.IPPoolReference {
	if native, ok := provider.ReadNative(claim).(*ipamv1.IPAddressClaim); ok {
		return native.Spec.PoolRef
	}
	field := func(name string) string {
		value, _, _ := unstructured.NestedString(claim.Object, "spec", "poolRef", name)
		return value
	}
	return ipamv1.IPPoolReference{APIGroup: field("apiGroup"), Kind: field("kind"), Name: field("name")}
}
