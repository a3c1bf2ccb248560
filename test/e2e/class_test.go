package e2e

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

const upToDate = ippoolv1.UpToDateCondition

// fleet is a namespace for Clusters of one ClusterClass. Its templates are on a network of their own.
type fleet struct {
	site
	class client.ObjectKey
}

func emptyFleet() fleet {
	GinkgoHelper()
	s := emptySite(namespaced)
	return fleet{site: s, class: client.ObjectKey{Namespace: s.namespace, Name: "bare"}}
}

// sampleFleet returns a fleet with one of the sample classes.
func sampleFleet(flavor string) fleet {
	GinkgoHelper()
	f := emptyFleet()
	f.class.Name = flavor
	for _, obj := range must(yaml.ToUnstructured(must(tools.Class(flavor)))) {
		if obj.GetKind() == ippoolv1.IPPoolTemplateKind {
			Expect(unstructured.SetNestedField(obj.Object, f.namespace, "spec", "metadata", "labels", ippoolv1.NetworkLabel)).To(Succeed())
		}
		if obj.GetKind() == namespaced {
			obj.SetLabels(map[string]string{ippoolv1.NetworkLabel: f.namespace})
		}
		obj.SetNamespace(f.namespace)
		Expect(f.Create(ctx, &obj, client.FieldValidation(metav1.FieldValidationStrict))).To(Succeed())
	}
	return f
}

// bareFleet returns a fleet whose class has no machines and the one template "nodes", which carves 8 addresses each.
func bareFleet(changes ...func(*ippoolv1.IPPoolTemplate)) fleet {
	GinkgoHelper()
	f := emptyFleet()
	Expect(f.Create(ctx, f.newTemplate("nodes", changes...))).To(Succeed())
	f.createClass("nodes")
	return f
}

func (f fleet) createClass(templates string) {
	GinkgoHelper()
	Expect(f.ApplyYAML(ctx, f.namespace, fmt.Appendf(must(tools.Sample("clusterclass", "stand-ins.yaml")), `---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: %s, annotations: {%s: %q}}
spec:
  infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}}
  controlPlane: {templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}}
  variables:
  - {name: size, required: false, schema: {openAPIV3Schema: {type: integer}}}
  - {name: site, required: false, schema: {openAPIV3Schema: {type: string}}}
  - {name: gateway, required: false, schema: {openAPIV3Schema: {type: string, default: 10.0.0.254}}}`,
		f.class.Name, ippoolv1.TemplatesAnnotation, templates))).To(Succeed())
}

func (f fleet) on(c *lab.Cluster) fleet {
	f.Cluster = c
	return f
}

// tenant returns another namespace for Clusters of the same class.
func (f fleet) tenant() fleet {
	GinkgoHelper()
	return fleet{site: emptySite(namespaced), class: f.class}
}

func (f fleet) newTemplate(name string, changes ...func(*ippoolv1.IPPoolTemplate)) *ippoolv1.IPPoolTemplate {
	t := f.template(name)
	t.Spec = ippoolv1.IPPoolTemplateSpec{
		Metadata: ippoolv1.StampedMetadata{Labels: map[string]string{ippoolv1.NetworkLabel: f.class.Namespace}},
		Provider: ippoolv1.ProviderTemplate{APIVersion: ipamGroup + "/v1alpha2", Kind: namespaced, Spec: raw(`{"prefix":16,"gateway":"10.0.0.1"}`)},
		Carve:    &ippoolv1.Carve{From: []string{"10.0.0.0/22"}, AddressCount: 8, AddressCountVariable: "size"},
	}
	for _, change := range changes {
		change(t)
	}
	return t
}

func raw(json string) runtime.RawExtension {
	return runtime.RawExtension{Raw: []byte(json)}
}

func (f fleet) template(name string) *ippoolv1.IPPoolTemplate {
	return &ippoolv1.IPPoolTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: f.class.Namespace, Name: name}}
}

func (f fleet) classObject() *clusterv1.ClusterClass {
	return &clusterv1.ClusterClass{ObjectMeta: metav1.ObjectMeta{Namespace: f.class.Namespace, Name: f.class.Name}}
}

func (f fleet) cluster(name string) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: f.named(name)}
	cluster.Labels = map[string]string{ippoolv1.NetworkLabel: f.namespace}
	cluster.Spec.Topology = clusterv1.Topology{
		ClassRef: clusterv1.ClusterClassRef{Namespace: f.class.Namespace, Name: f.class.Name}, Version: standin.KubernetesVersion,
	}
	return cluster
}

// add creates a Cluster and does not wait for it.
func (f fleet) add(name string) {
	GinkgoHelper()
	Expect(f.Create(ctx, f.cluster(name))).To(Succeed())
}

// launch creates a Cluster, waits for its pools, and returns the site of its pool from the template "nodes".
func (f fleet) launch(name string) site {
	GinkgoHelper()
	f.add(name)
	f.expectCluster(name, isTrue(ippoolv1.ReadyReason))
	return f.stamped(name + "-nodes")
}

// generate creates a Cluster from the class's sample flavor, with the real clusterctl generate.
func (f fleet) generate(name string, workers int) {
	GinkgoHelper()
	f.applyOnNetwork(must(tools.GenerateCluster(ctx, f.class.Name, name, workers)))
}

func (f fleet) stamped(name string) site {
	s := f.site
	s.ippool, s.pool.Name = name, name
	return s
}

func (f fleet) setVariables(cluster, variables string) {
	GinkgoHelper()
	f.patch(f.cluster(cluster), `{"spec":{"topology":{"variables":%s}}}`, variables)
}

func (f fleet) expectCluster(name string, matcher OmegaMatcher) {
	GinkgoHelper()
	Eventually(stored(f.site, f.cluster(name))).Should(haveCondition(ippoolv1.IPPoolsReadyCondition, matcher))
}

func (f fleet) expectTemplate(conditionType string, matcher OmegaMatcher) {
	GinkgoHelper()
	Eventually(stored(f.site, f.template("nodes"))).Should(haveCondition(conditionType, matcher))
}

func haveCondition(conditionType string, matcher OmegaMatcher) OmegaMatcher {
	return WithTransform(func(obj interface{ GetConditions() []metav1.Condition }) metav1.Condition {
		if c := meta.FindStatusCondition(obj.GetConditions(), conditionType); c != nil {
			return *c
		}
		return metav1.Condition{}
	}, matcher)
}

func (s site) inClusterPool() *inclusterv1.InClusterIPPool {
	return &inclusterv1.InClusterIPPool{ObjectMeta: s.named(s.pool.Name)}
}

// slice returns the addresses in the pool's spec.
func (s site) slice() ([]string, error) {
	pool, err := stored(s, s.inClusterPool())()
	return pool.Spec.Addresses, err
}

// slices returns the addresses of every pool in the namespace, by name.
func (f fleet) slices() (map[string]iprange.Set, error) {
	var pools inclusterv1.InClusterIPPoolList
	err := f.List(ctx, &pools, client.InNamespace(f.namespace))
	out := map[string]iprange.Set{}
	for _, pool := range pools.Items {
		out[pool.Name] = must(iprange.Parse(pool.Spec.Addresses...))
	}
	return out, err
}

// ipsOf returns the IPs that have been allocated from a pool.
func (f fleet) ipsOf(pool string) func() ([]string, error) {
	return func() ([]string, error) {
		addresses, err := f.addresses()
		var ips []string
		for _, address := range addresses {
			if address.Spec.PoolRef.Name == pool {
				ips = append(ips, address.Spec.Address)
			}
		}
		slices.Sort(ips)
		return ips, err
	}
}

// move runs clusterctl move on the namespace, once its Clusters are up, and returns the fleet on the target.
func (f fleet) move() fleet {
	GinkgoHelper()
	f.moving().complete()
	return f.on(target)
}
