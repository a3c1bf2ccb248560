package provider

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

func TestWhatEachProviderSaysAboutItsPool(t *testing.T) {
	spans := func(text string) OmegaMatcher {
		return HaveField("Addresses", WithTransform(iprange.Set.String, Equal(text)))
	}
	counts := func(total, free int64) OmegaMatcher { return And(HaveField("Total", &total), HaveField("Free", &free)) }
	const ipam, broken = "apiVersion: ipam.cluster.x-k8s.io/v1, ", `status: {conditions: [{type: Ready, status: "False", message: down}]}`

	for pool, want := range map[string]OmegaMatcher{
		ipam + "kind: InClusterIPPool, spec: {addresses: [10.0.0.0/29], excludedAddresses: [10.0.0.3], gateway: 10.0.0.1}, status: {ipAddresses: {total: 4, free: 1}}": And(
			HaveField("Allocatable()", ranges("10.0.0.0", "10.0.0.2", "10.0.0.4-10.0.0.7")), counts(4, 1), HaveField("WakesClaims", true)),
		ipam + "kind: InClusterIPPool, spec: {addresses: [10.0.0.0/30], prefix: 30}":                                    HaveField("Allocatable()", ranges("10.0.0.1-10.0.0.2")),
		ipam + "kind: InClusterIPPool, spec: {addresses: ['fd00::/126'], prefix: 126}":                                  HaveField("Allocatable()", ranges("fd00::1-fd00::3")),
		ipam + "kind: InClusterIPPool, spec: {addresses: [10.0.0.0/30], prefix: 30, allocateReservedIPAddresses: true}": HaveField("Allocatable()", ranges("10.0.0.0/30")),
		ipam + "kind: InfobloxIPPool, spec: {subnets: [{cidr: 10.0.0.0/30}]}, " + broken: And(
			spans("10.0.0.0-10.0.0.3"), HaveField("Total", BeNil()), HaveField("NotReady", HaveSuffix("down")), HaveField("WakesClaims", false)),
		ipam + "kind: NetBoxIPPool, spec: {connectionSecretRef: {name: token}, prefixes: [{cidr: 10.0.0.0/30}, {id: 7}]}": And(
			spans("10.0.0.0-10.0.0.3"), HaveField("Needs", []Need{{Kind: "Secret", Name: "token"}})),
		ipam + "kind: NetBoxIPPool, spec: {connectionSecretRef: {name: token, namespace: elsewhere}}": HaveField("Needs", BeEmpty()),
		ipam + "kind: NetBoxIPPool, spec: {cidr: 10.0.0.0/30, credentialsRef: {name: token}}":         HaveField("External", false),
		ipam + "kind: NutanixIPPool, spec: {prismCentral: {credentialsSecretRef: {name: pc}, additionalTrustBundle: {trustBundleConfigMapRef: {name: ca}}}}": And(
			HaveField("KeysOnUID", true), HaveField("Needs", []Need{{Kind: "Secret", Name: "pc"}, {Kind: "ConfigMap", Name: "ca"}})),
		"apiVersion: ipam.metal3.io/v1, kind: IPPool, spec: {clusterName: a, pools: [{start: 10.0.0.5, end: 10.0.0.6}, {subnet: 10.0.1.0/30}]}, status: {indexes: {a: 10.0.0.5}}": And(
			spans("10.0.0.5-10.0.0.6, 10.0.1.1-10.0.1.3"), counts(5, 4), HaveField("IgnoresPause", "")),
		"apiVersion: ipam.metal3.io/v1, kind: IPPool, spec: {pools: [{start: 10.0.0.5, end: 10.0.0.8}], preAllocations: {a: 10.0.0.5, b: 10.0.0.6}}, status: {indexes: {a: 10.0.0.5, c: 10.0.0.7}}": And(
			counts(4, 1), HaveField("Preallocated", HaveLen(2))),
		ipam + "kind: InClusterIPPool, spec: {addressReuseGracePeriodSeconds: 60}":                                                         HaveField("ReuseGracePeriod", time.Minute),
		ipam + "kind: GlobalInClusterPrefixPool, spec: {prefixes: ['fd00::/63'], gateway: 'fd00::1', excludedPrefixes: ['fd00:0:0:1::7']}": HaveField("Allocatable()", ranges("fd00::/64")),
		"apiVersion: ipam.metal3.io/v1, kind: IPPool, spec: {pools: [{start: 10.0.0.1, end: 10.0.0.2}, {start: 10.0.0.5}]}": And(
			HaveField("Total", BeNil()), HaveField("Bounds()", BeEmpty()), HaveField("IgnoresPause", ContainSubstring("spec.clusterName"))),
		"apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: OpenStackFloatingIPPool, spec: {maxIPs: 3, identityRef: {name: cloud}}, status: {claimedIPs: [192.0.2.1]}": And(
			counts(3, 2), HaveField("IgnoresPause", Not(BeEmpty())), HaveField("Needs", HaveLen(1))),
		ipam + "kind: Unheard, spec: {addresses: [10.0.0.1], prefix: '24'}": spans("10.0.0.1"),
		ipam + "kind: Unheard, spec: {addresses: 7}, status: none":          And(spans(""), HaveField("NotReady", "")),
	} {
		obj, g := &unstructured.Unstructured{}, NewWithT(t)
		g.Expect(yaml.Unmarshal([]byte("{metadata: {namespace: home}, "+pool+"}"), obj)).To(Succeed())
		g.Expect(Read(obj).Observation).To(want, pool)
	}
}
