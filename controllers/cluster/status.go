package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

func (r *reconciler) recordStamped(ctx context.Context, cluster *clusterv1.Cluster, list string) error {
	if list == "" {
		return nil
	}
	patch := objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.StampedAnnotation: &list}}.Patch(cluster.UID, "")
	return client.IgnoreNotFound(r.client.Patch(ctx, cluster.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

// writeCondition sets the Cluster's IPPoolsReady condition, or removes it if c is nil.
// It is applied on the server side, which leaves Cluster API's own conditions alone.
func (r *reconciler) writeCondition(ctx context.Context, cluster *clusterv1.Cluster, c *metav1.Condition) error {
	var was []metav1.Condition
	if stored := meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition); stored != nil {
		was = append(was, *stored)
	}
	conditions := append([]metav1.Condition(nil), was...)
	if c == nil {
		if !meta.RemoveStatusCondition(&conditions, ippoolv1.IPPoolsReadyCondition) {
			return nil
		}
	} else {
		c.Type, c.ObservedGeneration = ippoolv1.IPPoolsReadyCondition, cluster.Generation
		if !meta.SetStatusCondition(&conditions, *c) {
			return nil
		}
	}

	patch, err := json.Marshal(clusterv1.Cluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Name, UID: cluster.UID},
		Status:     clusterv1.ClusterStatus{Conditions: conditions},
	})
	if err != nil {
		return err
	}
	err = r.client.Status().Patch(ctx, cluster.DeepCopy(), client.RawPatch(types.ApplyPatchType, patch), client.ForceOwnership)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the Cluster's %s condition: %w", ippoolv1.IPPoolsReadyCondition, err)
	}
	// An IPPool has events of its own.
	if c != nil && c.Status == metav1.ConditionFalse && c.Reason != ippoolv1.IPPoolNotReadyReason && (len(was) == 0 || was[0].Reason != c.Reason) {
		eventType := corev1.EventTypeWarning
		if plan.IsRoutine(c.Reason) {
			eventType = corev1.EventTypeNormal
		}
		r.recorder.Eventf(cluster, nil, eventType, c.Reason, "Stamp", "%s", message.Note(c.Message))
	}
	return nil
}

func (r *reconciler) writeUpToDate(ctx context.Context, ippool *ippoolv1.IPPool, c metav1.Condition) error {
	after := ippool.DeepCopy()
	c.Type, c.ObservedGeneration = ippoolv1.UpToDateCondition, ippool.Generation
	// The other controller writes the first status. Racing it would only cost both a conflict.
	if len(ippool.Status.Conditions) == 0 || !meta.SetStatusCondition(&after.Status.Conditions, c) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, after, watch.LockedPatch(ippool)))
}
