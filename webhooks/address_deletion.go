package webhooks

import (
	"cmp"
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// +kubebuilder:webhook:name=record-address.ippool.cluster.x-k8s.io,path=/record-address,mutating=false,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,timeoutSeconds=6,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddresses,verbs=delete,admissionReviewVersions=v1

// record writes a claim's record before its address is deleted, if the controller has yet to. Until a claim has its
// record, the address is all that knows its IP, and the controller is behind in a burst and after a pool is wrapped.
func (g *addressGuard) record(ctx context.Context, req admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, guardTimeout)
	defer cancel()
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(req.OldObject.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	a, guarded := g.readAddress(ctx, obj, req.Namespace)
	pool := g.pools.Cached(a.kind.GroupKind, a.kind.Scoped(req.Namespace), a.pool.Name)
	if !guarded || pool == nil || !pool.Wrapped || ptr.Deref(req.DryRun, false) {
		return admission.Allowed("")
	}
	claim, err := g.claimOf(ctx, a)
	if err != nil || claim.Spec.PoolRef != a.pool {
		return respond(client.IgnoreNotFound(err))
	}
	key := observe.PoolKey(a.pool)
	if !stored.LacksRecord(key, claim, observe.ClaimUID(a), a.ip) {
		return admission.Allowed("")
	}
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
	target.SetGroupVersionKind(cmp.Or(provider.NativeKind(claim), ipamv1.GroupVersion.WithKind(facts.ClaimKind)))
	edit := metapatch.Edit{Annotations: metapatch.Changes{ippoolv1.RecordAnnotation: new(stored.Record(key, claim.Name, a.ip))}}
	return respond(client.IgnoreNotFound(g.client.Patch(ctx, target, client.RawPatch(types.MergePatchType, edit.Patch(claim.UID, "")))))
}
