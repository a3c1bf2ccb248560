package ippool

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// writeStatus stores a status if it differs, then records an event for each condition whose reason changed.
func (a applier) writeStatus(ctx context.Context, before *ippoolv1.IPPool, status ippoolv1.IPPoolStatus) error {
	if equality.Semantic.DeepEqual(before.Status, status) {
		return nil
	}
	after := before.DeepCopy()
	status.DeepCopyInto(&after.Status)
	if err := a.client.Status().Patch(ctx, after, watch.LockedPatch(before)); err != nil {
		return fmt.Errorf("writing the status of IPPool %s: %w", before.Name, err)
	}
	a.state.noteWrite(after)
	a.ippools[before.UID].IPPool = after

	for _, c := range status.Conditions {
		was := meta.FindStatusCondition(before.Status.Conditions, c.Type)
		if isNews(was, c) {
			warning := c.Reason == ippoolv1.OverlappingReason ||
				c.Status == metav1.ConditionFalse && (c.Type == ippoolv1.ReadyCondition || c.Type == ippoolv1.MovableCondition)
			a.event(after, warning, c.Reason, strings.TrimSpace(fmt.Sprintf("%s is %s. %s", c.Type, c.Status, c.Message)))
		}
	}
	return nil
}

// isNews leaves out the reasons that last a moment or repeat another condition, and a new IPPool's defaults.
func isNews(was *metav1.Condition, is metav1.Condition) bool {
	switch is.Reason {
	case ippoolv1.PausingReason, ippoolv1.ResumingReason, ippoolv1.HeldReason, ippoolv1.NotWrappedReason, ippoolv1.NotDeletingReason:
		return false
	case ippoolv1.NotPausedReason, ippoolv1.MovableReason, ippoolv1.NotOverlappingReason:
		return was != nil && was.Reason != is.Reason
	default:
		return was == nil || was.Reason != is.Reason
	}
}

// failureOn returns the condition that shows a refused write on an IPPool.
func failureOn(ippool *ippoolv1.IPPool, failed *writeError) metav1.Condition {
	cause := "writing an object in another namespace"
	if failed.namespace == "" || failed.namespace == ippool.Namespace {
		cause = failed.Error()
	}
	return metav1.Condition{
		Type: ippoolv1.ReadyCondition, Status: metav1.ConditionFalse, ObservedGeneration: ippool.Generation,
		Reason:  ippoolv1.RequestFailedReason,
		Message: fmt.Sprintf("The manager keeps trying, and pauses and moves wait, until this succeeds: %.2000s", cause),
	}
}

func (a applier) recordNotices(ctx context.Context, notices []move.Notice) {
	for _, n := range notices {
		ctrl.LoggerFrom(ctx).Info(n.Message)
		a.event(a.o.Concrete.Unstructured, n.Warning, n.Reason, n.Message)
		for _, ippool := range a.o.IPPools {
			if n.Namespace == "" || n.Namespace == ippool.Namespace {
				a.event(ippool.IPPool, n.Warning, n.Reason, n.Message)
			}
		}
	}
}

func (r *reconciler) event(obj runtime.Object, warning bool, reason, note string) {
	eventType := corev1.EventTypeNormal
	if warning {
		eventType = corev1.EventTypeWarning
	}
	r.recorder.Eventf(obj, nil, eventType, reason, "Reconcile", "%s", message.Note(note))
}
