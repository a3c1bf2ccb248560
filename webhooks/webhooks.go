// Package webhooks has the admission webhooks: the redirect of claims, the fences around copies and marks, the guard
// on new addresses, the adoption of copied ones, the validation of pins, IPPools, templates and reservations, the check of their
// authors' rights, the warning of a blocked move, the pause for an upgrade, and the hold of a Cluster that waits for its addresses.
//
// Each webhook's marker says whether it fails open. The match conditions in config/webhook keep every write away
// from the others that does not need the manager.
package webhooks

import (
	"context"
	"fmt"

	"k8s.io/client-go/metadata"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
)

// Options configure the webhooks.
type Options struct {
	Catalog   *provider.Catalog
	Pools     *provider.Pools
	Inventory *observe.Inventory
	Scope     stored.Scope
	// Namespace is the manager's own.
	Namespace string
	// Templates is true if the template controllers run.
	Templates bool
}

// Setup registers the webhooks with the manager's webhook server.
func Setup(mgr ctrl.Manager, o Options) error {
	rights := &access{client: mgr.GetClient(), catalog: o.Catalog}
	cache, live := mgr.GetCache(), mgr.GetAPIReader()
	guard := &addressGuard{
		client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), cache: cache, live: o.Catalog.WithNative(live),
		catalog: o.Catalog, pools: o.Pools, inventory: o.Inventory, namespace: o.Namespace,
	}
	owners, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for owners: %w", err)
	}
	observer := observe.NewObserver(o.Catalog, stored.Scope{}, o.Pools.All(), o.Pools.Cached, o.Inventory.Inventory, owners)
	atRisk := func(ctx context.Context, namespace string) ([]provider.Ref, error) {
		return observer.AtRisk(ctx, observe.Caches{Pools: o.Pools, Reader: cache}, namespace, provider.Ref{})
	}
	holder, claimTemplates := &clusterHolder{live: live, scope: o.Scope, withPools: o.Templates}, &claimTemplateValidator{access: rights, live: live}
	for path, handler := range map[string]admission.Handler{
		"/fence-pool": reservingDeparture(poolFence(o.Catalog), provider.Read, guard.client, o.Inventory.Inventory),

		"/fence-claim":    claimFence(),
		"/fence-record":   recordFence(),
		"/redirect-claim": &redirect{cache: cache, live: live, catalog: o.Catalog, pools: o.Pools},
		"/verify-pin":     &pinVerifier{live: o.Catalog.WithNative(live), catalog: o.Catalog, pools: o.Pools},
		"/protect-claim":  claimProtection(live),

		"/guard-address":  guard,
		"/record-address": admission.HandlerFunc(guard.record),
		"/scale-down":     admission.HandlerFunc(guard.scaleDown),
		"/adopt-address":  &adoption{catalog: o.Catalog, pools: o.Pools},

		"/fence-ippool":    reservingDeparture(ippoolFence(), unheldPoolOf(o.Pools), guard.client, o.Inventory.Inventory),
		"/access-ippool":   rights,
		"/validate-ippool": validating((&validator{reader: cache, live: live, catalog: o.Catalog, pools: o.Pools}).validate),

		"/validate-reservation":    admission.HandlerFunc(validateReservation),
		"/reserve-template":        templateDeparture(lookup.Reader{Cache: cache, Pools: o.Pools, Inventory: o.Inventory}, guard.client),
		"/validate-template":       validating((&templateValidator{access: rights, live: live, pools: o.Pools, inventory: o.Inventory.Inventory, enabled: o.Templates}).validate),
		"/validate-claim-template": admission.HandlerFunc(claimTemplates.template),
		"/validate-class":          classValidator(live),
		"/protect-slice":           sliceProtection(live, guard.client, o.Inventory.Inventory),

		"/hold-cluster": holder,
		"/keep-cluster": holder,
		"/warn-move":    moveWarning(cache, atRisk),
	} {
		mgr.GetWebhookServer().Register(path, &admission.Webhook{Handler: handler})
	}
	return metrics.Registry.Register(redirects)
}
