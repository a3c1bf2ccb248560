package webhooks

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/controllers/provider"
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
	kind, err := a.catalog.Pool(ctx, schema.GroupKind{Group: ref.APIGroup, Kind: ref.Kind})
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
