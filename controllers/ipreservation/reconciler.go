// Package ipreservation keeps what the admission policy reads of each IPReservation up to date, and exports their sizes.
package ipreservation

import (
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

var addressesDesc = prometheus.NewDesc("ippool_reservation_addresses", "The addresses in an IPReservation.", []string{"name", "network", "reason"}, nil)

// Setup adds the controller and the metric to a manager.
func Setup(mgr ctrl.Manager, inventory *observe.Inventory) error {
	r := &reconciler{client: client.WithFieldOwner(mgr.GetClient(), ippoolv1.FieldManager), inventory: inventory, elected: mgr.Elected()}
	if err := metrics.Registry.Register(r); err != nil {
		return fmt.Errorf("registering the metric of reservations: %w", err)
	}
	return ctrl.NewControllerManagedBy(mgr).Named("ipreservation").WithOptions(watch.Options(1)).For(&ippoolv1.IPReservation{}).Complete(r)
}

type reconciler struct {
	client    client.Client
	inventory *observe.Inventory
	elected   <-chan struct{}
}

// Reconcile writes the cidrs annotation of a reservation that got past admission, as one does that is applied before the webhooks.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	obj := &ippoolv1.IPReservation{}
	if err := r.client.Get(ctx, req.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	cidrs := stored.CIDRsOf(stored.ReadReservation(obj).IPs)
	if obj.Annotations[ippoolv1.CIDRsAnnotation] == cidrs {
		return ctrl.Result{}, nil
	}
	// The guard comes first, so that the annotation shows that the reservation holds.
	if !slices.Contains(r.inventory.ReservationsOn(stored.ReadReservation(obj).Network()).Names(), obj.Name) {
		return ctrl.Result{RequeueAfter: watch.RetryInterval}, nil
	}
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, ippoolv1.CIDRsAnnotation, cidrs)
	return watch.Result(r.client.Update(ctx, obj))
}

// Describe implements prometheus.Collector.
func (*reconciler) Describe(out chan<- *prometheus.Desc) {
	out <- addressesDesc
}

// Collect implements prometheus.Collector. Only the leader has series.
func (r *reconciler) Collect(out chan<- prometheus.Metric) {
	select {
	case <-r.elected:
		for _, res := range r.inventory.Reservations() {
			out <- prometheus.MustNewConstMetric(addressesDesc, prometheus.GaugeValue, float64(res.IPs.Count()), res.Name, res.Network(), string(res.Reason()))
		}
	default:
	}
}
