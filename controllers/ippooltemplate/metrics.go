package ippooltemplate

import (
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var (
	addressesGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_addresses", Help: "The addresses that a template carves from: total, used or free.",
	}, []string{"namespace", "name", "state"})
	clustersGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_clusters", Help: "The Clusters whose class names a template: served or waiting.",
	}, []string{"namespace", "name", "state"})
	subnetGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_subnet_addresses", Help: "The addresses of one of a template's subnets: carved, reserved or free.",
	}, []string{"namespace", "name", "subnet", "state"})
	subnetRoomGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_subnet_room_for_clusters", Help: "How many more slices of the default size fit in one of a template's subnets.",
	}, []string{"namespace", "name", "subnet"})
	roomGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ippool_template_room_for_clusters", Help: "How many more Clusters of the default size are sure to get a slice from a template.",
	}, []string{"namespace", "name"})
	templateGauges = []*prometheus.GaugeVec{addressesGauge, clustersGauge, subnetGauge, subnetRoomGauge, roomGauge}
)

func exportMetrics(before, template *ippoolv1.IPPoolTemplate) {
	for _, gone := range before.Status.Subnets {
		if !slices.ContainsFunc(template.Status.Subnets, func(s ippoolv1.SubnetStatus) bool { return s.Name == gone.Name }) {
			labels := prometheus.Labels{"namespace": template.Namespace, "name": template.Name, "subnet": gone.Name}
			subnetGauge.DeletePartialMatch(labels)
			subnetRoomGauge.DeletePartialMatch(labels)
		}
	}
	for _, s := range template.Status.Subnets {
		for state, count := range map[string]*int64{"carved": s.Carved, "reserved": s.Reserved, "free": s.Free} {
			subnetGauge.WithLabelValues(template.Namespace, template.Name, s.Name, state).Set(float64(*count))
		}
		subnetRoomGauge.WithLabelValues(template.Namespace, template.Name, s.Name).Set(float64(*s.RoomForClusters))
	}
	if room := template.Status.RoomForClusters; room != nil {
		roomGauge.WithLabelValues(template.Namespace, template.Name).Set(float64(*room))
	} else {
		roomGauge.DeleteLabelValues(template.Namespace, template.Name)
	}
	addresses, clusters := template.Status.Addresses, template.Status.Clusters
	for state, count := range map[string]*int64{"total": addresses.Total, "used": addresses.Used, "free": addresses.Free} {
		if count == nil {
			addressesGauge.DeleteLabelValues(template.Namespace, template.Name, state)
		} else {
			addressesGauge.WithLabelValues(template.Namespace, template.Name, state).Set(float64(*count))
		}
	}
	clustersGauge.WithLabelValues(template.Namespace, template.Name, "served").Set(float64(*clusters.Served))
	clustersGauge.WithLabelValues(template.Namespace, template.Name, "waiting").Set(float64(*clusters.Waiting))
}

func forgetMetrics(template types.NamespacedName) {
	for _, gauge := range templateGauges {
		gauge.DeletePartialMatch(prometheus.Labels{"namespace": template.Namespace, "name": template.Name})
	}
}

func registerMetrics() error {
	var errs []error
	for _, gauge := range templateGauges {
		errs = append(errs, metrics.Registry.Register(gauge))
	}
	return errors.Join(errs...)
}
