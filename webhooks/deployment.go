package webhooks

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=scale-down.ippool.cluster.x-k8s.io,path=/scale-down,mutating=false,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,timeoutSeconds=28,groups=apps,versions=v1,resources=deployments,verbs=update,admissionReviewVersions=v1

// scaleDownTimeout ends the wait before clusterctl, whose requests have 30 seconds, or the API server gives up.
const scaleDownTimeout = 25 * time.Second

// scaleDown pauses the pools that need the guard before clusterctl upgrade stops the manager, and deletes its webhooks and policies.
// It acts on any IPAM provider's scale-down, since a pool cannot be written once its own provider has been stopped, which may come first.
// It never refuses: that would leave the providers down that clusterctl has stopped already.
func (g *addressGuard) scaleDown(ctx context.Context, req admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, scaleDownTimeout)
	defer cancel()
	if ptr.Deref(req.DryRun, false) || !toolscache.WaitForCacheSync(ctx.Done(), g.inventory.Synced) {
		return admission.Allowed("")
	}
	edit := objectmeta.Edit{Labels: objectmeta.Changes{ippoolv1.ScaledDownLabel: new(strconv.FormatInt(time.Now().UnixMilli(), 10))}}
	all := slices.Collect(g.pools.All())
	var (
		needing  []*provider.Pool
		labelled []provider.Ref
	)
	for _, pool := range all {
		if !guard.IsNeeded(pool, g.inventory.Inventory, slices.Values(all)) {
			continue
		}
		needing = append(needing, pool)
		if err := g.client.Patch(ctx, pool.DeepCopy(), client.RawPatch(types.MergePatchType, edit.Patch(pool.GetUID(), ""))); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Failed to pause a pool before a scale-down", "pool", pool.Ref())
		} else {
			labelled = append(labelled, pool.Ref())
		}
	}
	unpaused := func(ref provider.Ref) bool {
		pool := g.pools.Cached(ref)
		return pool != nil && !stored.IsPaused(pool)
	}
	if len(labelled) > 0 {
		_ = awaitPause(ctx, func() bool { return !slices.ContainsFunc(labelled, unpaused) })
	}
	var serving []string
	for _, pool := range needing {
		if ref := pool.Ref(); unpaused(ref) || pool.IgnoresPause != "" {
			serving = append(serving, ref.Kind+" "+path.Join(ref.Namespace, ref.Name))
		}
	}
	if len(serving) > 0 {
		return admission.Allowed("").WithWarnings(fmt.Sprintf(
			"these pools could not be paused, and can hand out an IP that is taken while no IPPool manager runs, so create no machines until then: %s", message.List(serving)))
	}
	return admission.Allowed("")
}
