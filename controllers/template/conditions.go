package template

import (
	"context"
	"errors"
	"fmt"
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

// summarise returns the IPPoolsReady condition. It has the reason of the first pool that is not ready.
func summarise(outcomes []error) *metav1.Condition {
	if len(outcomes) == 0 {
		return &metav1.Condition{Status: metav1.ConditionTrue, Reason: ippoolv1.ReadyReason}
	}
	var lines []string
	for _, outcome := range outcomes {
		lines = append(lines, outcome.Error())
	}
	return new(isFalse(reasonOf(outcomes[0]), strings.Join(lines, "\n")))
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
	// Every new Cluster passes through IPPoolNotReady, and the IPPool has events of its own.
	if c != nil && c.Status == metav1.ConditionFalse && c.Reason != ippoolv1.IPPoolNotReadyReason && (len(was) == 0 || was[0].Reason != c.Reason) {
		r.recorder.Eventf(cluster, nil, corev1.EventTypeWarning, c.Reason, "Stamp", "%s", prose.Note(c.Message))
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
