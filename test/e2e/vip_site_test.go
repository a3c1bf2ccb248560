package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// vipVariables are those of a vipFleet's class. Its control plane gets the first.
const vipVariables = `
  - {name: vip, required: true, schema: {openAPIV3Schema: {type: string}}}
  - {name: size, required: false, schema: {openAPIV3Schema: {type: integer}}}
  - {name: ingress, required: false, schema: {openAPIV3Schema: {type: array, uniqueItems: true, items: {type: string}}}}`

// vipSite returns a namespace with a wrapped pool on loopback, and no class.
func vipSite(addresses string) fleet {
	GinkgoHelper()
	f := emptyFleet()
	f.createPoolOf(addresses, 16)
	f.wrap()
	return f
}

// vipFleet returns a vipSite whose class names the template "api", which fills the variable vip and the endpoint.
func vipFleet(addresses string) fleet {
	GinkgoHelper()
	f := vipSite(addresses)
	Expect(f.Create(ctx, f.apiTemplate())).To(Succeed())
	f.createVIPClass("api", vipVariables)
	return f
}

const vipRange = "127.1.0.10-127.1.0.99"

func (f fleet) claimTemplate(name string, spec ippoolv1.IPAddressClaimTemplateSpec) *ippoolv1.IPAddressClaimTemplate {
	spec.PoolRef = cmp.Or(spec.PoolRef, f.ippoolRef())
	return &ippoolv1.IPAddressClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: f.class.Namespace, Name: name}, Spec: spec}
}

type claimSpec = ippoolv1.IPAddressClaimTemplateSpec

func (f fleet) apiTemplate() *ippoolv1.IPAddressClaimTemplate {
	return f.claimTemplate("api", claimSpec{Variable: "vip", ControlPlaneEndpoint: &ippoolv1.ControlPlaneEndpoint{}})
}

// vipClass returns the manifest of a class whose control plane has the value of its first variable in spec.vip.
func (f fleet) vipClass(claims, variables string) []byte {
	return fmt.Appendf(must(tools.Sample("clusterclass", "stand-ins.yaml")), `---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: %s, annotations: {%s: %q}}
spec:
  infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInClusterTemplate, name: stand-in}}
  controlPlane: {templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, name: stand-in}}
  variables:%s
  patches:
  - name: vip
    enabledIf: "{{ if .%[5]s }}true{{ end }}"
    definitions:
    - selector: {apiVersion: controlplane.cluster.x-k8s.io/v1, kind: StandInControlPlaneTemplate, matchResources: {controlPlane: true}}
      jsonPatches: [{op: add, path: /spec/template/spec/vip, valueFrom: {variable: %[5]s}}]`,
		f.class.Name, ippoolv1.ClaimsAnnotation, claims, variables, regexp.MustCompile(`name: (\w+)`).FindStringSubmatch(variables)[1])
}

// createVIPClass returns once Cluster API checks new Clusters against the class.
func (f fleet) createVIPClass(claims, variables string) {
	GinkgoHelper()
	Expect(f.ApplyYAML(ctx, f.namespace, f.vipClass(claims, variables))).To(Succeed())
	Eventually(stored(f.site, f.classObject())).Should(haveCondition(clusterv1.ClusterClassVariablesReadyCondition, HaveField("Status", metav1.ConditionTrue)))
}

// clusterWith returns the manifest of a Cluster of the class that has some variables, given as JSON.
func (f fleet) clusterWith(name, variables string) *clusterv1.Cluster {
	GinkgoHelper()
	cluster := f.cluster(name)
	Expect(json.Unmarshal([]byte(variables), &cluster.Spec.Topology.Variables)).To(Succeed())
	return cluster
}

// classless returns the manifest of a Cluster that names templates itself.
func (f fleet) classless(name, claims string) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: f.named(name)}
	cluster.Labels, cluster.Annotations = map[string]string{ippoolv1.NetworkLabel: f.namespace}, map[string]string{ippoolv1.ClaimsAnnotation: claims}
	cluster.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "StandInCluster", Name: name}
	return cluster
}

// createInfrastructure creates the infrastructure cluster of such a Cluster.
func (f fleet) createInfrastructure(name, spec string) {
	GinkgoHelper()
	Expect(f.ApplyYAML(ctx, f.namespace, fmt.Appendf(nil, "{apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: StandInCluster, metadata: {name: %s}, spec: %s}", name, spec))).To(Succeed())
}

// awaitAddresses returns a Cluster once it has its addresses.
func (f fleet) awaitAddresses(name string) *clusterv1.Cluster {
	GinkgoHelper()
	Eventually(stored(f.site, f.cluster(name))).Should(And(haveAnnotation(ippoolv1.ClaimedAnnotation), Not(beHeld()), Not(bePaused()),
		haveCondition(ippoolv1.IPPoolsReadyCondition, isTrue(ippoolv1.ReadyReason))))
	return get(f.site, f.cluster(name))
}

// awaitBuilt returns a Cluster once Cluster API has made its control plane.
func (f fleet) awaitBuilt(name string) *clusterv1.Cluster {
	GinkgoHelper()
	Eventually(stored(f.site, f.cluster(name))).Should(HaveField("Spec.ControlPlaneRef.Name", Not(BeEmpty())))
	return get(f.site, f.cluster(name))
}

func beHeld() OmegaMatcher {
	return And(haveAnnotation(ippoolv1.HeldAnnotation), bePaused())
}

func haveVariable(name, value string) OmegaMatcher {
	return HaveField("Spec.Topology.Variables", ContainElement(And(HaveField("Name", name), HaveField("Value.Raw", MatchJSON(value)))))
}

func haveAddresses(template, ips string) OmegaMatcher {
	return HaveField("Annotations", HaveKeyWithValue(ippoolv1.AddressesAnnotation(template), ips))
}

// haveVIP is for a Cluster of a vipFleet.
func haveVIP(ip string) OmegaMatcher {
	return And(haveVariable("vip", strconv.Quote(ip)), haveAddresses("api", ip), HaveField("Spec.ControlPlaneEndpoint", clusterv1.APIEndpoint{Host: ip, Port: 6443}))
}

// watchControlPlanes returns a function for every spec.vip that a control plane in the namespace has had since the call.
func (f fleet) watchControlPlanes() func() []string {
	GinkgoHelper()
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("controlplane.cluster.x-k8s.io/v1")
	list.SetKind("StandInControlPlaneList")
	w, seen := f.listAndWatch(list), sync.Map{}
	DeferCleanup(w.Stop)
	go func() {
		for event := range w.ResultChan() {
			if obj, ok := event.Object.(*unstructured.Unstructured); ok {
				vip, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "vip")
				seen.Store(fmt.Sprint(vip), true)
			}
		}
	}()
	return func() (vips []string) {
		for vip := range seen.Range {
			vips = append(vips, vip.(string))
		}
		return vips
	}
}

// followCluster runs the command that a Cluster's IPPoolsReady condition gives after some words.
func (f fleet) followCluster(name, after string) {
	GinkgoHelper()
	f.shell(commandIn(meta.FindStatusCondition(get(f.site, f.cluster(name)).Status.Conditions, ippoolv1.IPPoolsReadyCondition).Message, after), "")
}

// addMachine gives Cluster prod a Machine that stays until the returned function is called, even if it is deleted.
func (f fleet) addMachine() (letGo func()) {
	GinkgoHelper()
	machine := &clusterv1.Machine{ObjectMeta: f.named("prod-machine"), Spec: clusterv1.MachineSpec{
		ClusterName: "prod", Bootstrap: clusterv1.Bootstrap{DataSecretName: new("none")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "StandInMachine", Name: "none"},
	}}
	const hook = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/spec"
	machine.Annotations = map[string]string{hook: ""}
	Expect(f.Create(ctx, machine)).To(Succeed())
	Eventually(stored(f.site, machine)).Should(And(HaveField("Finalizers", Not(BeEmpty())), HaveField("OwnerReferences", Not(BeEmpty()))))
	return func() {
		GinkgoHelper()
		f.patch(machine, `{"metadata":{"annotations":{%q:null}}}`, hook)
	}
}
