package webhooks

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// The pool fence selects by our label. controllers/webhookconfig extends it to the kinds in --pool-groups.
// +kubebuilder:webhook:name=fence-pool.ippool.cluster.x-k8s.io,path=/fence-pool,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=*,verbs=create;update,admissionReviewVersions=v1

func poolFence(catalog *provider.Catalog) admission.Handler {
	return fence("this is a copy of a wrapped pool, or has been part of a move, so its marker was kept: if it is paused, its IPPool's Paused condition says what it waits for",
		func(o objects) objectmeta.Edit {
			kind := o.new.GroupVersionKind().GroupKind()
			if !catalog.Accepts(kind) {
				return objectmeta.Edit{}
			}
			ref := provider.Ref{Group: kind.Group, Kind: kind.Kind, Name: o.new.GetName()}
			if edit := move.FencePool(ref, o.stored(), o.new); !edit.IsEmpty() || o.fieldManager == ippoolv1.PluginFieldManager {
				return edit
			}
			return move.KeepHold(ref, o.stored(), o.new)
		})
}

// reservingDeparture reserves the range of a namespaced pool that clusterctl is about to delete, if the controller has not.
// It has no chance to for an empty pool, which moves without a hold. poolOf returns the pool that is leaving with an object, or nil.
func reservingDeparture(next admission.Handler, poolOf func(*unstructured.Unstructured) *provider.Pool, writer client.Writer, inventory *network.Inventory) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		o, err := decode(req)
		if err != nil || o.old == nil || req.Namespace == "" || !stored.AnnotatedForMove(o.new) || stored.AnnotatedForMove(o.old) || ptr.Deref(req.DryRun, false) {
			return next.Handle(ctx, req)
		}
		if pool := poolOf(o.old); pool != nil && pool.GetNamespace() != "" && !pool.External {
			if err := reserve.Apply(ctx, writer, network.Departure(inventory.ReservationsOn(pool.Network), pool.Ref(), pool, pool.Allocatable())...); client.IgnoreAlreadyExists(err) != nil {
				return admission.Errored(http.StatusInternalServerError, err)
			}
		}
		return next.Handle(ctx, req)
	}
}

// awaitPause waits until the controller has paused some pools, and their provider has had the time to see that.
func awaitPause(ctx context.Context, arePaused func() bool) error {
	var seen time.Time
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		if seen.IsZero() && arePaused() {
			seen = time.Now()
		}
		return !seen.IsZero() && time.Since(seen) >= move.ProviderLag, nil
	})
}
