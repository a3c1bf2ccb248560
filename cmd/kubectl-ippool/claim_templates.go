package main

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/release"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// claimants returns the Clusters that have addresses from IPAddressClaimTemplates, or are held for them.
func (c *cluster) claimants(ctx context.Context) ([]clusterv1.Cluster, error) {
	var clusters clusterv1.ClusterList
	err := c.List(ctx, &clusters, client.InNamespace(c.namespace))
	return slices.DeleteFunc(clusters.Items, func(cluster clusterv1.Cluster) bool {
		return !stored.IsHeld(&cluster) && len(stored.ClaimedBy(&cluster)) == 0
	}), err
}

func (c *cluster) claimTemplates(ctx context.Context) ([]ippoolv1.IPAddressClaimTemplate, error) {
	var templates ippoolv1.IPAddressClaimTemplateList
	err := c.listIfAble(ctx, &templates)
	return templates.Items, err
}

func (a *app) printClaimTemplates(ctx context.Context, c *cluster) error {
	templates, err := c.claimTemplates(ctx)
	rows := [][]string{{"CLAIM TEMPLATE", "POOL", "SERVED", "WAITING", "STATE"}}
	for i := range templates {
		t, state := &templates[i], a.paint(yellow, "NoStatus")
		if ready := meta.FindStatusCondition(t.Status.Conditions, ippoolv1.ReadyCondition); ready != nil && ready.Status == metav1.ConditionTrue {
			state = a.paint(green, ready.Reason)
		} else if ready != nil {
			state = a.paint(red, ready.Reason)
		}
		counts := t.Status.Clusters
		rows = append(rows, []string{a.nameOf(t), t.Spec.PoolRef.Name, fmt.Sprint(ptr.Deref(counts.Served, 0)), fmt.Sprint(ptr.Deref(counts.Waiting, 0)), state})
	}
	if len(templates) > 0 {
		a.printf("\n")
		table(a.out, rows)
	}
	return err
}

// listClaimants names the Clusters that depend on the manager for their addresses.
func (r *releaser) listClaimants(ctx context.Context) error {
	clusters, err := r.claimants(ctx)
	rows := [][]string{{"NAMESPACE", "CLUSTER", "FIELD", "VALUE"}}
	for i := range clusters {
		if cluster := &clusters[i]; stored.IsHeld(cluster) {
			r.say("Cluster %s/%s stays paused, because it has no addresses yet and nothing has been built for it. Without the manager, delete it with: "+
				"kubectl delete clusters.cluster.x-k8s.io %[2]s -n %[1]s --wait=false && kubectl annotate clusters.cluster.x-k8s.io %[2]s -n %[1]s %[3]s-",
				cluster.Namespace, cluster.Name, clusterv1.PausedAnnotation)
		} else {
			for _, field := range release.KeptFields(cluster) {
				rows = append(rows, []string{cluster.Namespace, cluster.Name, plain(field.Name), plain(field.Value)})
			}
		}
	}
	if len(rows) > 1 {
		r.printf("\nThe manager keeps these fields in place. Before you uninstall it, copy their values into the Clusters' manifests:\n")
		table(r.out, rows)
	}
	return err
}
