package template

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

// maxMessage is the limit of a condition's message, as Cluster API has it.
const maxMessage = 10000

func isFalse(reason, message string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: prose.Clip(message, maxMessage)}
}

// unknown is the UpToDate condition of a pool that cannot be compared with its template.
func unknown(cause error) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionUnknown, Reason: reasonOf(cause), Message: "The pool cannot be compared with its IPPoolTemplate. " + cause.Error()}
}

func reasonOf(err error) string {
	if problem, ok := errors.AsType[*stamp.Problem](err); ok {
		return problem.Reason
	}
	return ippoolv1.RequestFailedReason
}

// outcomes is what has become of a Cluster's templates in one reconcile.
type outcomes struct {
	// wanted is true if the Cluster names any template.
	wanted bool
	// waits keep the Cluster from being ready, and failures are the errors to try again after.
	waits, failures []error
	// notes are shown although the Cluster is ready.
	notes []string
}

func (o *outcomes) add(err error) {
	if err != nil {
		o.wanted, o.waits = true, append(o.waits, err)
		o.fail(err)
	}
}

func (o *outcomes) addFor(kind, template string, err error) {
	if o.wanted = true; err != nil {
		o.add(fmt.Errorf("%s %s: %w", kind, template, err))
	}
}

// fail leaves out a *stamp.Problem, whose end an event tells.
func (o *outcomes) fail(err error) {
	if unlessExplained(err) != nil {
		o.failures = append(o.failures, err)
	}
}

// isRoutine reports whether every new Cluster passes through a reason.
func isRoutine(reason string) bool {
	return reason == ippoolv1.IPPoolNotReadyReason || reason == ippoolv1.WaitingForAddressReason
}

// condition returns the IPPoolsReady condition, or nil if the Cluster is to have none. Its reason is the first that is not routine.
func (o *outcomes) condition() *metav1.Condition {
	if !o.wanted {
		return nil
	}
	if len(o.waits) == 0 {
		return &metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.ReadyReason, Message: prose.Clip(strings.Join(o.notes, "\n"), maxMessage)}
	}
	first := max(slices.IndexFunc(o.waits, func(err error) bool { return !isRoutine(reasonOf(err)) }), 0)
	return new(isFalse(reasonOf(o.waits[first]), errors.Join(o.waits...).Error()))
}

// writeCondition sets the Cluster's IPPoolsReady condition, or removes it if c is nil.
// It is applied on the server side, which leaves Cluster API's own conditions alone.
func (r *clusterReconciler) writeCondition(ctx context.Context, cluster *clusterv1.Cluster, c *metav1.Condition) error {
	var was []metav1.Condition
	if stored := meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition); stored != nil {
		was = append(was, *stored)
	}
	conditions := append([]metav1.Condition(nil), was...)
	if c == nil {
		if !meta.RemoveStatusCondition(&conditions, ippoolv1.IPPoolsReadyCondition) {
			return nil
		}
	} else if c.Type, c.ObservedGeneration = ippoolv1.IPPoolsReadyCondition, cluster.Generation; !meta.SetStatusCondition(&conditions, *c) {
		return nil
	}

	patch, err := json.Marshal(clusterv1.Cluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Name, UID: cluster.UID},
		Status:     clusterv1.ClusterStatus{Conditions: conditions},
	})
	if err != nil {
		return err
	}
	if err := r.client.Status().Patch(ctx, cluster.DeepCopy(), client.RawPatch(types.ApplyPatchType, patch), client.ForceOwnership); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the Cluster's %s condition: %w", ippoolv1.IPPoolsReadyCondition, err)
	}
	// An IPPool has events of its own.
	if c != nil && c.Status == metav1.ConditionFalse && c.Reason != ippoolv1.IPPoolNotReadyReason && (len(was) == 0 || was[0].Reason != c.Reason) {
		eventType := corev1.EventTypeWarning
		if isRoutine(c.Reason) {
			eventType = corev1.EventTypeNormal
		}
		r.recorder.Eventf(cluster, nil, eventType, c.Reason, "Stamp", "%s", prose.Note(c.Message))
	}
	return nil
}

func (r *clusterReconciler) writeUpToDate(ctx context.Context, ippool *ippoolv1.IPPool, c metav1.Condition) error {
	after := ippool.DeepCopy()
	c.Type, c.ObservedGeneration = ippoolv1.UpToDateCondition, ippool.Generation
	// The other controller writes the first status. Racing it would only cost both a conflict.
	if len(ippool.Status.Conditions) == 0 || !meta.SetStatusCondition(&after.Status.Conditions, c) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, after, lockedPatch(ippool)))
}
