// Package webhooks has the admission webhooks: the redirect of claims, the fences around copies and marks, the guard
// on new addresses, the adoption of copied ones, the validation of pins, IPPools and templates, the check of their
// authors' rights, the warning of a blocked move, and the hold of a Cluster that waits for its addresses.
//
// Each webhook's marker says whether it fails open. The match conditions in config/webhook keep every write away
// from the others that does not need the manager.
package webhooks

import (
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// Options configure the webhooks.
type Options struct {
	Catalog *provider.Catalog
	Pools   *provider.Pools
	// Templates is true if the template controllers run.
	Templates bool
}

// Setup registers the webhooks with the manager's webhook server.
func Setup(mgr ctrl.Manager, o Options) error {
	rights := &access{client: mgr.GetClient(), catalog: o.Catalog}
	guard, err := newAddressGuard(mgr, o)
	if err != nil {
		return err
	}
	server := mgr.GetWebhookServer()
	server.Register("/fence-pool", &admission.Webhook{Handler: poolFence(o.Catalog)})
	server.Register("/fence-claim", &admission.Webhook{Handler: claimFence()})
	server.Register("/fence-ippool", &admission.Webhook{Handler: ippoolFence()})
	server.Register("/redirect-claim", &admission.Webhook{Handler: &redirect{cache: mgr.GetCache(), live: mgr.GetAPIReader(), catalog: o.Catalog, pools: o.Pools}})
	server.Register("/fence-record", &admission.Webhook{Handler: recordFence()})
	server.Register("/fence-template", &admission.Webhook{Handler: templateFence()})
	server.Register("/guard-address", &admission.Webhook{Handler: guard})
	server.Register("/record-address", &admission.Webhook{Handler: admission.HandlerFunc(guard.record)})
	server.Register("/adopt-address", &admission.Webhook{Handler: &adoption{catalog: o.Catalog, pools: o.Pools}})
	server.Register("/verify-pin", &admission.Webhook{Handler: &pinVerifier{live: o.Catalog.WithNative(mgr.GetAPIReader()), catalog: o.Catalog, pools: o.Pools}})
	server.Register("/warn-move", &admission.Webhook{Handler: moveWarning(mgr.GetCache())})
	server.Register("/access-ippool", &admission.Webhook{Handler: rights})
	server.Register("/validate-ippool", admission.WithValidator[*ippoolv1.IPPool](mgr.GetScheme(), &validator{reader: mgr.GetCache(), live: mgr.GetAPIReader(), catalog: o.Catalog, pools: o.Pools}))
	server.Register("/validate-template", admission.WithValidator[*ippoolv1.IPPoolTemplate](mgr.GetScheme(), &templateValidator{access: rights, live: mgr.GetAPIReader(), pools: o.Pools, enabled: o.Templates}))
	holder, claimTemplates := &clusterHolder{live: mgr.GetAPIReader()}, &claimTemplateValidator{access: rights, live: mgr.GetAPIReader()}
	server.Register("/hold-cluster", &admission.Webhook{Handler: holder})
	server.Register("/keep-cluster", &admission.Webhook{Handler: holder})
	server.Register("/validate-claim-template", &admission.Webhook{Handler: admission.HandlerFunc(claimTemplates.template)})
	server.Register("/validate-class", &admission.Webhook{Handler: admission.HandlerFunc(claimTemplates.class)})
	server.Register("/protect-claim", &admission.Webhook{Handler: claimProtection(mgr.GetAPIReader())})
	return metrics.Registry.Register(redirects)
}
