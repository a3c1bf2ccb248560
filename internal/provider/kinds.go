package provider

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// generic trusts a provider to honour a pause, as Cluster API's IPAM contract asks. It reads the Ready condition,
// and a spec that is laid out like the in-cluster provider's.
type generic struct{}

func (generic) Observe(pool *unstructured.Unstructured) Observation {
	// Each field is read on its own, since an unknown kind may give any of them another type.
	addresses, _, _ := unstructured.NestedStringSlice(pool.Object, "spec", "addresses")
	excluded, _, _ := unstructured.NestedStringSlice(pool.Object, "spec", "excludedAddresses")
	prefix, _, _ := unstructured.NestedInt64(pool.Object, "spec", "prefix")
	text, _, _ := unstructured.NestedString(pool.Object, "spec", "gateway")
	gateway, _ := iprange.ParseIP(text)
	return Observation{
		NotReady: notReady(pool),
		Layout:   Layout{Addresses: ranges(addresses...), Excluded: ranges(excluded...), Gateway: gateway, Prefix: int(prefix)},
	}
}

func notReady(pool *unstructured.Unstructured) string {
	status := read[struct {
		Conditions []struct {
			Type    string                 `json:"type"`
			Status  metav1.ConditionStatus `json:"status"`
			Reason  string                 `json:"reason"`
			Message string                 `json:"message"`
		} `json:"conditions"`
	}](pool, "status")
	for _, c := range status.Conditions {
		if c.Type == clusterv1.ReadyCondition && c.Status == metav1.ConditionFalse {
			return strings.TrimSpace(fmt.Sprintf("its Ready condition is False. %s %s", c.Reason, c.Message))
		}
	}
	return ""
}

type cidr struct {
	CIDR string `json:"cidr"`
}

// subnets is the layout of a pool that an outside IPAM system serves. That system may use the subnets for more
// than this pool, so their size says nothing about the pool's capacity.
func subnets(cidrs []cidr) Layout {
	var l Layout
	for _, c := range cidrs {
		l.Addresses = l.Addresses.Union(ranges(c.CIDR))
	}
	return l
}

// infoblox needs no Secret of the pool's: its credentials belong to the cluster-scoped InfobloxInstance.
type infoblox struct{}

func (infoblox) Observe(pool *unstructured.Unstructured) Observation {
	spec := read[struct {
		Subnets []cidr `json:"subnets"`
		DNSZone string `json:"dnsZone"`
	}](pool, "spec")
	return Observation{External: true, KeysOnHostname: true, DNSZone: spec.DNSZone, NotReady: notReady(pool), Layout: subnets(spec.Subnets)}
}

type reference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// need returns the object, if it is in the pool's namespace. A move leaves any other where it is.
func (r reference) need(kind string, pool metav1.Object) []Need {
	if r.Name == "" || pool.GetNamespace() == "" || r.Namespace != "" && r.Namespace != pool.GetNamespace() {
		return nil
	}
	return []Need{{Kind: kind, Name: r.Name}}
}

// netBox knows one of the providers that call their kind NetBoxIPPool. A pool without its fields is of another.
type netBox struct{}

func (netBox) Observe(pool *unstructured.Unstructured) Observation {
	spec := read[struct {
		Secret   reference `json:"connectionSecretRef"`
		Prefixes []cidr    `json:"prefixes"`
	}](pool, "spec")
	if spec.Secret.Name == "" {
		return generic{}.Observe(pool)
	}
	return Observation{External: true, NotReady: notReady(pool), Layout: subnets(spec.Prefixes), Needs: spec.Secret.need("Secret", pool)}
}

type nutanix struct{}

func (nutanix) Observe(pool *unstructured.Unstructured) Observation {
	prism := read[struct {
		PrismCentral struct {
			Secret reference `json:"credentialsSecretRef"`
			Trust  struct {
				ConfigMap reference `json:"trustBundleConfigMapRef"`
			} `json:"additionalTrustBundle"`
		} `json:"prismCentral"`
	}](pool, "spec").PrismCentral
	return Observation{External: true, WakesClaims: true, KeysOnUID: true, Needs: append(prism.Secret.need("Secret", pool), prism.Trust.ConfigMap.need("ConfigMap", pool)...)}
}

type openStack struct{}

func (openStack) Observe(pool *unstructured.Unstructured) Observation {
	spec := read[struct {
		MaxIPs   *int64 `json:"maxIPs"`
		Identity struct {
			Type string `json:"type"`
			Name string `json:"name"`
		} `json:"identityRef"`
	}](pool, "spec")
	o := Observation{External: true, NotReady: notReady(pool), IgnoresPause: "the OpenStack provider never pauses a floating IP pool, so stop its controller for the move, and only then set allow-move"}
	if spec.Identity.Type != "ClusterIdentity" {
		o.Needs = reference{Name: spec.Identity.Name}.need("Secret", pool)
	}
	if spec.MaxIPs != nil {
		claimed := read[struct {
			ClaimedIPs []string `json:"claimedIPs"`
		}](pool, "status").ClaimedIPs
		o.Total, o.Free = spec.MaxIPs, new(*spec.MaxIPs-int64(len(claimed)))
	}
	return o
}
