package ippooltemplate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// keepBooks writes the reservations that follow from a template. Once the cache has them, from which the carver and the guard
// read, it changes the template's annotations for the caller to write.
func (r *reconciler) keepBooks(ctx context.Context, t *stamp.Template) error {
	site, err := r.Site(ctx)
	if err != nil {
		return err
	}
	decide := func(pools []*provider.Pool) plan.Bookkeeping {
		pools = slices.DeleteFunc(pools, func(pool *provider.Pool) bool { return pool.Network != t.Network() })
		return plan.KeepBooks(plan.Carving{Template: t, Site: site, Pools: pools, Reservations: r.Inventory.ReservationsOn(t.Network())})
	}
	b := decide(r.Spans())
	if b.Frees {
		pools, err := r.FetchSpans(ctx, r.live)
		if err != nil {
			return err
		}
		b = decide(pools)
	}
	if err := reserve.Apply(ctx, r.client, b.Reservations...); err != nil {
		return err
	}
	if len(b.Reservations) > 0 {
		return errNotCached
	}
	for _, pool := range b.Noted {
		carvers := strings.Join(append(stored.CarversOf(pool), site), ", ")
		patch := objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.CarvedByAnnotation: &carvers}}.Patch(pool.GetUID(), "")
		if err := r.client.Patch(ctx, pool.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			// Its provider may refuse every write, which must not keep the template's ledger back.
			ctrl.LoggerFrom(ctx).Error(err, "Failed to take note of a slice", "pool", klog.KObj(pool))
		}
	}
	delete(t.Annotations, ippoolv1.ReservedAnnotation)
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, ippoolv1.LedgerAnnotation, b.Ledger.Encode())
	return nil
}

// convertBackups turns the slice store's backups into reservations, and drops them once the cache has those.
func (r *reconciler) convertBackups(ctx context.Context) error {
	return r.Slices.Update(ctx, func(all *stored.Slices) error {
		if len(all.Backups) == 0 {
			return nil
		}
		var templates ippoolv1.IPPoolTemplateList
		pools, err := r.Pools.FetchAll(ctx)
		if err := cmp.Or(err, r.live.List(ctx, &templates)); err != nil {
			return err
		}
		changes := plan.ConvertBackups(all.Backups, templates.Items, pools, r.Inventory.Reservations())
		if len(changes) == 0 {
			all.Backups = nil
			return nil
		}
		return cmp.Or(reserve.Apply(ctx, r.client, changes...), errNotCached)
	})
}

var errNotCached = errors.New("the cache has yet to show a reservation")
