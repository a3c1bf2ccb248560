package main

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// printCapacity prints the subnets of the IPPoolTemplates, as the manager last counted them.
func (a *app) printCapacity(ctx context.Context, c *cluster) error {
	var templates ippoolv1.IPPoolTemplateList
	if err := c.listIfAble(ctx, &templates); err != nil {
		return err
	}
	rows := [][]string{{"TEMPLATE", "SUBNET", "CARVED", "RESERVED", "FREE", "ROOM FOR CLUSTERS"}}
	for i := range templates.Items {
		for _, s := range templates.Items[i].Status.Subnets {
			room := count(s.RoomForClusters)
			if ptr.Deref(s.Closed, false) {
				room = "closed"
			}
			rows = append(rows, []string{a.nameOf(&templates.Items[i]), plain(s.Name), count(s.Carved), count(s.Reserved), count(s.Free), room})
		}
	}
	if len(rows) > 1 {
		a.printf("\n")
		table(a.out, rows)
	}
	return nil
}

// printWaitingClusters says why each Cluster waits that lacks a pool or an address.
func (a *app) printWaitingClusters(ctx context.Context, c *cluster) error {
	var clusters clusterv1.ClusterList
	err := c.List(ctx, &clusters, client.InNamespace(c.namespace))
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		ready := ptr.Deref(meta.FindStatusCondition(cluster.Status.Conditions, ippoolv1.IPPoolsReadyCondition), metav1.Condition{Message: "The manager has yet to see it."})
		if stored.IsHeld(cluster) {
			a.printf("\nCluster %s is %s: %s\n", a.nameOf(cluster), a.paint(yellow, "held"), plain(ready.Message))
		} else if ready.Status == metav1.ConditionFalse && ready.Reason != ippoolv1.IPPoolNotReadyReason {
			a.printf("\nCluster %s is %s: %s\n", a.nameOf(cluster), a.paint(yellow, "waiting"), plain(ready.Message))
		}
	}
	return err
}
