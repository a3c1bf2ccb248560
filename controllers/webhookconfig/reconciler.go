// Package webhookconfig extends the pool fence to the kinds in --pool-groups.
package webhookconfig

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// The name is the one that config/default gives the configuration. The right to patch it is in an optional role.
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=capi-ippool-mutating-webhook-configuration,verbs=get;list;watch

const configurationName = "capi-ippool-mutating-webhook-configuration"

// reconciler has the API server call the pool fence for the kinds in --pool-groups. The manifests cannot know them,
// and some clusters refuse a rule for every group and resource.
//
// Each kind gets a webhook of its own, so that applying the manifests again leaves it in place.
type reconciler struct {
	client  client.Client
	cache   client.Reader
	catalog *provider.Catalog
}

// Webhooks returns the manager's mutating webhooks.
type Webhooks func(context.Context) ([]admissionv1.MutatingWebhook, error)

// Setup adds the controller to a manager whose scheme has webhook configurations.
func Setup(mgr ctrl.Manager, catalog *provider.Catalog) (Webhooks, error) {
	ours, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper(), DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", configurationName),
	})
	if err == nil {
		err = mgr.Add(ours)
	}
	if err != nil {
		return nil, fmt.Errorf("watching the webhook configuration: %w", err)
	}
	anyChange := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: configurationName}}}
	})
	webhooks := func(ctx context.Context) ([]admissionv1.MutatingWebhook, error) {
		var configuration admissionv1.MutatingWebhookConfiguration
		err := ours.Get(ctx, client.ObjectKey{Name: configurationName}, &configuration)
		return configuration.Webhooks, client.IgnoreNotFound(err)
	}
	return webhooks, ctrl.NewControllerManagedBy(mgr).Named("webhookconfig").WithOptions(watch.Options(1)).
		Watches(&apiextensionsv1.CustomResourceDefinition{}, anyChange).
		WatchesRawSource(source.Kind[client.Object](ours, &admissionv1.MutatingWebhookConfiguration{}, anyChange)).
		Complete(&reconciler{client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), cache: ours, catalog: catalog})
}

// Reconcile adds the webhooks that are missing. It removes none, since another manager may have other kinds.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	kinds, err := r.catalog.PoolKinds(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	before := &admissionv1.MutatingWebhookConfiguration{}
	if err := r.cache.Get(ctx, req.NamespacedName, before); err != nil {
		return ctrl.Result{}, fmt.Errorf("copies of the pools in --pool-groups are not fenced until the manifests are applied: %w", err)
	}
	after := before.DeepCopy()
	find := func(name string) int {
		return slices.IndexFunc(after.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == name })
	}
	original := find(provider.PoolFence)
	if original < 0 || len(after.Webhooks[original].Rules) == 0 {
		return ctrl.Result{}, fmt.Errorf("%s lacks the webhook %s: apply the manifests again", configurationName, provider.PoolFence)
	}
	for _, kind := range kinds {
		fence := *after.Webhooks[original].DeepCopy()
		if groups := fence.Rules[0].APIGroups; slices.Contains(groups, kind.Group) || slices.Contains(groups, "*") {
			continue
		}
		fence.Name = kind.CRDName() + "." + provider.PoolFence
		fence.Rules[0].APIGroups, fence.Rules[0].Resources = []string{kind.Group}, []string{kind.Resource.Resource}
		if i := find(fence.Name); i >= 0 {
			after.Webhooks[i] = fence
		} else {
			after.Webhooks = append(after.Webhooks, fence)
		}
	}
	if equality.Semantic.DeepEqual(before, after) {
		return ctrl.Result{}, nil
	}
	err = r.client.Patch(ctx, after, watch.LockedPatch(before))
	if apierrors.IsForbidden(err) {
		ctrl.LoggerFrom(ctx).Info("The kinds in --pool-groups are not fenced until the manager may add them", "command", provider.FenceCommand(before.Webhooks))
		return ctrl.Result{RequeueAfter: observe.RecheckInterval}, nil
	}
	return ctrl.Result{}, err
}
