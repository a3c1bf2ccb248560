// Package provider knows the kinds of pool: which exist in a management cluster, and how each behaves.
package provider

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Provider is all that the controller knows about a kind of pool.
type Provider interface {
	// Observe reads a pool at its storage version. What it cannot read, it reports as unknown.
	Observe(pool *unstructured.Unstructured) Observation
}

// Observation is what a provider says about one pool. The zero value is the cautious default.
type Observation struct {
	// Total and Free are nil if unknown.
	Total, Free *int64
	// NotReady is the provider's account of what is wrong, if anything.
	NotReady string
	// IgnoresPause says why the provider would not honour the paused annotation, if it would not.
	IgnoresPause string
	// WakesClaims is true if the provider looks at waiting claims when their pool is unpaused.
	WakesClaims bool
	// AddressesAreTheRecord is true if the provider keeps no allocation outside its IPAddress objects.
	AddressesAreTheRecord bool
}

// For returns the provider of a kind, or the generic one.
func For(kind schema.GroupKind) Provider {
	switch kind {
	case schema.GroupKind{Group: ipamGroup, Kind: "InClusterIPPool"}, schema.GroupKind{Group: ipamGroup, Kind: "GlobalInClusterIPPool"}:
		return inCluster{}
	case schema.GroupKind{Group: metal3Group, Kind: "IPPool"}:
		return metal3{}
	case schema.GroupKind{Group: "infrastructure.cluster.x-k8s.io", Kind: "OpenStackFloatingIPPool"}:
		return openStack{}
	default:
		return generic{}
	}
}

// generic trusts a provider to honour a pause, as Cluster API's IPAM contract asks, and reads its Ready condition.
type generic struct{}

func (generic) Observe(pool *unstructured.Unstructured) Observation {
	var status struct {
		Conditions []struct {
			Type    string                 `json:"type"`
			Status  metav1.ConditionStatus `json:"status"`
			Reason  string                 `json:"reason"`
			Message string                 `json:"message"`
		} `json:"conditions"`
	}
	if !readStatus(pool, &status) {
		return Observation{}
	}
	for _, c := range status.Conditions {
		if c.Type == clusterv1.ReadyCondition && c.Status == metav1.ConditionFalse {
			return Observation{NotReady: strings.TrimSpace(fmt.Sprintf("its Ready condition is False. %s %s", c.Reason, c.Message))}
		}
	}
	return Observation{}
}

type inCluster struct{}

func (inCluster) Observe(pool *unstructured.Unstructured) Observation {
	o := Observation{WakesClaims: true, AddressesAreTheRecord: true}
	var status inclusterv1.InClusterIPPoolStatus
	if readStatus(pool, &status) && status.Addresses != nil {
		o.Total, o.Free = new(int64(status.Addresses.Total)), new(int64(status.Addresses.Free))
	}
	return o
}

type metal3 struct{}

func (metal3) Observe(pool *unstructured.Unstructured) Observation {
	o := Observation{WakesClaims: true}
	if name, _, _ := unstructured.NestedString(pool.Object, "spec", "clusterName"); name == "" {
		o.IgnoresPause = "Metal3 honours a pause only on a pool with spec.clusterName, so set that"
	}
	return o
}

type openStack struct{}

func (openStack) Observe(*unstructured.Unstructured) Observation {
	return Observation{IgnoresPause: "the OpenStack provider never pauses a floating IP pool, so stop its controller for the move"}
}

// readStatus fills status from the pool, and reports whether the pool has one of that shape.
func readStatus[T any](pool *unstructured.Unstructured, status *T) bool {
	fields, ok := pool.Object["status"].(map[string]any)
	return ok && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, status) == nil
}
