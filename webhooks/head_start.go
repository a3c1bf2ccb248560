package webhooks

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

// +kubebuilder:webhook:name=head-start.ippool.cluster.x-k8s.io,path=/head-start,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusters,verbs=update,admissionReviewVersions=v1
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=patch

const (
	// headStartLimit is the longest that a Cluster's pause is kept waiting.
	headStartLimit = 3 * time.Second
	// headStartPools is the most IPPools that are waited for. More might not make the limit, and then the wait is wasted.
	headStartPools = 50
	headStartPoll  = 10 * time.Millisecond
)

// headStart saves a move clusterctl's five-second retry. clusterctl looks for block-move straight after it has paused
// the Clusters, so the last of those pauses is kept waiting until block-move has gone.
//
// Meanwhile the pausing annotation tells the leader to hold the pools. Writing it makes the API server admit the
// request again, and the annotation then goes in the write that stores the pause.
// A request that names a resourceVersion gets a conflict instead, and passes when clusterctl repeats it.
type headStart struct {
	client client.Client
	live   client.Reader
}

// Handle implements admission.Handler. It admits every request.
func (h *headStart) Handle(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	if err != nil || o.old == nil {
		return admission.Allowed("")
	}
	if !ptr.Deref(req.DryRun, false) {
		if err := h.give(ctx, o.old); err != nil {
			ctrl.LoggerFrom(ctx).Info("The pools got no head start, so clusterctl may wait for a retry", "cause", err.Error())
		}
	}
	plan.MarkPausing(o.new, time.Time{}).ApplyTo(o.new)
	return o.patched(req)
}

func (h *headStart) give(ctx context.Context, cluster client.Object) error {
	now, since := time.Now(), plan.PausingSince(cluster)
	// However often a request is admitted, it waits out one limit.
	started := plan.Cluster{PausingSince: since}.IsPausing(now)
	if !started {
		since = now
	}
	ctx, cancel := context.WithTimeout(ctx, min(since.Sub(now), 0)+headStartLimit)
	defer cancel()

	blocking, stuck, err := h.blockers(ctx, cluster.GetNamespace())
	if err != nil || blocking == 0 || blocking > headStartPools || stuck {
		return err
	}
	if last, err := h.isLast(ctx, cluster); err != nil || !last {
		return err
	}
	if !started {
		patch := client.RawPatch(types.MergePatchType, plan.MarkPausing(cluster, since).Patch(cluster.GetUID(), ""))
		marked := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.GetNamespace(), Name: cluster.GetName()}}
		if err := h.client.Patch(ctx, marked, patch); err != nil {
			return fmt.Errorf("annotating the Cluster: %w", err)
		}
	}
	return wait.PollUntilContextCancel(ctx, headStartPoll, false, func(ctx context.Context) (bool, error) {
		blocking, _, err := h.blockers(ctx, cluster.GetNamespace())
		return blocking == 0, err
	})
}

// blockers counts the IPPools that clusterctl would wait for, and reports whether one of them may well go on blocking.
func (h *headStart) blockers(ctx context.Context, namespace string) (count int, stuck bool, err error) {
	var ippools ippoolv1.IPPoolList
	err = h.client.List(ctx, &ippools, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	for i := range ippools.Items {
		ippool := &ippools.Items[i]
		if value, blocks := ippool.Annotations[clusterctlv1.BlockMoveAnnotation]; blocks {
			count++
			stuck = stuck || value != ippoolv1.ManagedValue || meta.IsStatusConditionFalse(ippool.Status.Conditions, ippoolv1.MovableCondition)
		}
	}
	return count, stuck, err
}

// isLast reports whether the namespace's other Clusters are paused. To wait any earlier would leave them running too.
func (h *headStart) isLast(ctx context.Context, cluster client.Object) (bool, error) {
	var clusters clusterv1.ClusterList
	if err := h.client.List(ctx, &clusters, client.InNamespace(cluster.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		return false, err
	}
	for i := range clusters.Items {
		if other := &clusters.Items[i]; other.Name != cluster.GetName() && !ptr.Deref(other.Spec.Paused, false) {
			// The cache may not show the pause that came just before.
			fresh := &clusterv1.Cluster{}
			if err := h.live.Get(ctx, client.ObjectKeyFromObject(other), fresh); err != nil || !ptr.Deref(fresh.Spec.Paused, false) {
				return false, err
			}
		}
	}
	return true, nil
}
