// Package reserve writes IPReservations, for the controllers, the webhooks and the plugin alike.
package reserve

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipreservations,verbs=get;list;watch;create;update;delete

// Apply makes some writes, up to the first that fails. Each is locked on the version that it was worked out from.
func Apply(ctx context.Context, c client.Writer, changes ...stored.ReservationChange) (err error) {
	for _, change := range changes {
		switch obj := change.Object().DeepCopy(); {
		case change.Before == nil:
			err = c.Create(ctx, obj)
		case change.After == nil:
			err = client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion}))
		default:
			err = c.Update(ctx, obj)
		}
		if err != nil {
			return fmt.Errorf("writing IPReservation %s: %w", change.Object().Name, err)
		}
	}
	return nil
}
