package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// reservations compares single claims in two management clusters, one of which has reserved 1,000 ranges of the pool.
func (b *bench) reservations(ctx context.Context) error {
	const count, name = 1000, "reservations"
	// They lie above the IPs that the claims get. The stage pins has the cost of replacing a provider's choice.
	err := each(ctx, 0, count, func(i int) error {
		first := nth(1000 + 3*i)
		return b.Target.Create(ctx, &ippoolv1.IPReservation{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("range-", i), Labels: map[string]string{ippoolv1.NetworkLabel: name}},
			Spec:       ippoolv1.IPReservationSpec{Addresses: []string{first.String() + "-" + first.Next().String()}},
		})
	})
	if err != nil {
		return err
	}
	var pools []timed
	for _, m := range []*lab.ManagementCluster{b.Target, b.Source} {
		t, err := newTimed(ctx, m.Cluster, name, true)
		if err != nil {
			return err
		}
		defer stop(t)
		pools = append(pools, t)
		if err := quiet(ctx, m); err != nil {
			return err
		}
	}
	took, err := takeTurns(ctx, pools)
	if err == nil {
		b.compare("A claim beside 1,000 reservations, against none", took[0], took[1], 1.2, 1.1)
	}
	return err
}
