package webhooks

import (
	"context"
	"errors"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=adopt-address.ippool.cluster.x-k8s.io,path=/adopt-address,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=6,groups=ipam.cluster.x-k8s.io,versions=*,resources=ipaddresses,verbs=create,admissionReviewVersions=v1

// adoption keeps the garbage collector from the copy of an address that only its pool owns. If a cluster-scoped pool
// is on the target already, clusterctl leaves the source's UID in the owner reference, so the owner seems to be gone.
type adoption struct {
	catalog *provider.Catalog
	pools   *provider.Pools
}

// Handle implements admission.Handler.
func (a *adoption) Handle(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	ref, owners := poolRefOf(o.new), o.new.GetOwnerReferences()
	kind, err := a.catalog.Pool(ctx, provider.RefTo(ref).GroupKind())
	if err != nil || !kind.ClusterScoped || len(owners) != 1 || owners[0].Kind != ref.Kind || owners[0].Name != ref.Name {
		return admission.Allowed("")
	}
	pool, err := a.pools.Fetch(ctx, kind, "", ref.Name)
	if err != nil {
		// The pool then waits for the address, as it does when the manager is down.
		return admission.Allowed("")
	}
	owners[0].UID = pool.GetUID()
	o.new.SetOwnerReferences(owners)
	return o.patched(req)
}

// +kubebuilder:webhook:name=record-address.ippool.cluster.x-k8s.io,path=/record-address,mutating=false,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,timeoutSeconds=6,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddresses,verbs=delete,admissionReviewVersions=v1

// record writes a claim's record before its address is deleted, if the controller has yet to. Until a claim has its
// record, the address is all that knows its IP, and the controller is behind in a burst and after a pool is wrapped.
// A record that is too new for every replica's cache to have it goes on the list of admitted addresses as well.
func (g *addressGuard) record(ctx context.Context, req admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, guardTimeout)
	defer cancel()
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(req.OldObject.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	a, guarded := g.readAddress(ctx, obj, req.Namespace)
	pool := g.pools.Find(a.pool, req.Namespace)
	if !guarded || pool == nil || !pool.Wrapped || ptr.Deref(req.DryRun, false) {
		return admission.Allowed("")
	}
	server := &guardServer{addressGuard: g, ctx: ctx}
	claim, err := server.Claim(a.claimReference())
	if claim == nil || claim.Spec.PoolRef != a.pool {
		return respond(err)
	}
	key := provider.RefTo(a.pool).String()
	written := objectmeta.LastWrite(claim, func(metav1.ManagedFieldsEntry) bool { return true })
	if stored.LacksRecord(key, claim, provider.ClaimUID(a), a.ip) {
		if err := g.annotate(ctx, claim, ippoolv1.RecordAnnotation, stored.Record(key, claim.Name, a.ip)); err != nil {
			return respond(err)
		}
	} else if stored.IsDeleting(claim) || stored.RecordedIP(key, claim) != a.ip || time.Since(written) > guard.AdmittedFor {
		return admission.Allowed("")
	}
	err = guard.Lose(referenceTo(claim), a.ip, pool, server, time.Now())
	if why, refused := errors.AsType[guard.Refusal](err); refused {
		err = refusal(why)
	}
	return respond(err)
}
