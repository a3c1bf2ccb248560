package main

import (
	"context"

	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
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
