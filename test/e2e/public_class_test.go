package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// variable returns one entry of a class's variables.
func variable(name string, required bool, schema string) string {
	return fmt.Sprintf("\n  - {name: %s, required: %t, schema: {openAPIV3Schema: %s}}", name, required, schema)
}

// publicFleet returns a namespace with the templates of a sample, and a stand-in class that names them and has some variables.
func publicFleet(sample, variables string) fleet {
	GinkgoHelper()
	f := emptyFleet()
	f.ippool = "vips"
	f.createPoolOf(vipRange, 16)
	f.wrap()
	names := map[string][]string{}
	for _, obj := range must(yaml.ToUnstructured(must(tools.Sample("classes", sample+".yaml")))) {
		if names[obj.GetKind()] = append(names[obj.GetKind()], obj.GetName()); obj.GetKind() == ippoolv1.IPPoolTemplateKind {
			Expect(unstructured.SetNestedField(obj.Object, f.namespace, "spec", "metadata", "labels", ippoolv1.NetworkLabel)).To(Succeed())
		}
		obj.SetNamespace(f.namespace)
		Expect(f.Create(ctx, &obj)).To(Succeed())
	}
	f.createVIPClass(strings.Join(names[ippoolv1.IPAddressClaimTemplateKind], ","), variables)
	f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, strings.Join(names[ippoolv1.IPPoolTemplateKind], ","))
	return f
}

// proxmoxFleet returns a publicFleet with the variables for addresses that the provider's own class has, and with Machines on the pool that it makes.
func proxmoxFleet() fleet {
	GinkgoHelper()
	objects := must(yaml.ToUnstructured(must(os.ReadFile(filepath.Join(tools.ProviderCRDs, "proxmox-class.yaml")))))
	var class clusterv1.ClusterClass
	i := slices.IndexFunc(objects, func(obj unstructured.Unstructured) bool { return obj.GetKind() == clusterv1.ClusterClassKind })
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &class)).To(Succeed())
	variables := ""
	for _, v := range class.Spec.Variables {
		if slices.Contains([]string{"controlPlaneEndpoint", "ipv4Config", "ipv6Config"}, v.Name) {
			variables += variable(v.Name, *v.Required, string(must(json.Marshal(v.Schema.OpenAPIV3Schema))))
		}
	}
	f := publicFleet("proxmox", variables)
	f.patch(f.classObject(), `{"spec":{
"workers":{"machineDeployments":[{"class":"worker",
  "bootstrap":{"templateRef":{"apiVersion":"bootstrap.cluster.x-k8s.io/v1","kind":"StandInConfigTemplate","name":"stand-in"}},
  "infrastructure":{"templateRef":{"apiVersion":"infrastructure.cluster.x-k8s.io/v1","kind":"StandInMachineTemplate","name":"stand-in"}}}]},
"patches":[{"name":"nodes","enabledIf":"{{ if .ipv4Config }}true{{ end }}","definitions":[
  {"selector":{"apiVersion":"infrastructure.cluster.x-k8s.io/v1","kind":"StandInClusterTemplate","matchResources":{"infrastructureCluster":true}},
   "jsonPatches":[{"op":"add","path":"/spec/template/spec/ipv4Config","valueFrom":{"variable":"ipv4Config"}}]},
  {"selector":{"apiVersion":"infrastructure.cluster.x-k8s.io/v1","kind":"StandInMachineTemplate","matchResources":{"machineDeploymentClass":{"names":["worker"]}}},
   "jsonPatches":[{"op":"add","path":"/spec/template/spec/addressesFromPools",
     "valueFrom":{"template":"[{apiGroup: ipam.cluster.x-k8s.io, kind: InClusterIPPool, name: {{ .builtin.cluster.name }}-v4-icip}]"}}]}]}]}}`)
	return f
}

func haveNodeRange(addresses string) OmegaMatcher {
	return haveVariable("ipv4Config", fmt.Sprintf(`{"addresses":[%q],"gateway":"10.20.1.1","prefix":24,"metric":100}`, addresses))
}

const (
	text         = "{type: string}"
	hostAndPort  = "{type: object, properties: {host: {type: string}, port: {type: integer}}}"
	loadBalancer = `{type: object, minProperties: 1, maxProperties: 1, properties: {lxc: {type: object, properties: {flavor: {type: string}}},
      kube-vip: {type: object, required: [host], properties: {host: {type: string}}}}}`
	clusterConfig = `{type: object, properties: {
      nutanix: {type: object, required: [controlPlaneEndpoint], properties: {controlPlaneEndpoint: {type: object, required: [host, port], properties: {host: {type: string, minLength: 1}, port: {type: integer}}}}},
      addons: {type: object, properties: {serviceLoadBalancer: {type: object, required: [provider], properties: {provider: {type: string}, configuration: {type: object, required: [addressRanges], properties: {
        addressRanges: {type: array, minItems: 1, items: {type: object, required: [start, end], properties: {start: {type: string, format: ipv4}, end: {type: string, format: ipv4}}}}}}}}}}}}`
)

var _ = Describe("A stand-in for a public class", Label("vip", "class"), func() {
	DescribeTable("gets its addresses from annotations alone", func(sample, name string, required bool, schema, has, want string) {
		f := publicFleet(sample, variable(name, required, schema))
		if has != "" {
			has = fmt.Sprintf(`{"name":%q,"value":%s}`, name, has)
		}
		Expect(f.Create(ctx, f.clusterWith("prod", "["+has+"]"))).To(Succeed())
		Expect(f.awaitBuilt("prod")).To(haveVariable(name, want))
	},
		Entry("vSphere and Rancher Turtles", "vsphere", "controlPlaneIpAddr", true, text, "", `"127.1.0.10"`),
		Entry("Tanzu", "tanzu", "apiServerEndpoint", false, text, `""`, `"127.1.0.10"`),
		Entry("Nutanix", "nutanix", "controlPlaneEndpoint", true, "{type: object, properties: {IP: {type: string}, port: {type: integer}}}", `{"port":6443}`, `{"IP":"127.1.0.10","port":6443}`),
		Entry("Metal3", "metal3", "controlPlaneEndpoint", true, hostAndPort, `{"port":8443}`, `{"host":"127.1.0.10","port":8443}`),
		Entry("Incus with kube-vip", "incus", "loadBalancer", true, loadBalancer, `{"kube-vip":{}}`, `{"kube-vip":{"host":"127.1.0.10"}}`),
		Entry("Incus with a load balancer that has no VIP", "incus", "loadBalancer", true, loadBalancer, `{"lxc":{}}`, `{"lxc":{}}`),
		Entry("CAREN", "caren", "clusterConfig", true, clusterConfig, `{"nutanix":{"controlPlaneEndpoint":{"port":6443}},"addons":{"serviceLoadBalancer":{"provider":"MetalLB"}}}`,
			`{"nutanix":{"controlPlaneEndpoint":{"host":"127.1.0.10","port":6443}},
			"addons":{"serviceLoadBalancer":{"provider":"MetalLB","configuration":{"addressRanges":[{"start":"10.20.2.10","end":"10.20.2.17"}]}}}}`),
		Entry("Sovereign Cloud Stack", "scs", "nodeCIDR", false, "{type: string, format: cidr, default: 10.8.0.0/20}", "", `"10.8.0.0/22"`),
		Entry("kube-vip's cloud provider", "kube-vip", "serviceRanges", true, text, "", `"10.20.3.10-10.20.3.17"`),
	)

	It("like Proxmox's gives a Cluster with no IP in its manifest the same addresses when it is rebuilt, and after a move", Label("move", "plugin"), func() {
		needsControllerManager()
		f := proxmoxFleet()
		build := func(f fleet) {
			GinkgoHelper()
			cluster := f.cluster("prod")
			cluster.Spec.Topology.Workers.MachineDeployments = []clusterv1.MachineDeploymentTopology{{Class: "worker", Name: "workers", Replicas: new(int32(1))}}
			f.kubectlFile("apply --server-side", cluster)
			Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 1).Should(Succeed())
		}
		expectAddresses := func(f fleet) {
			GinkgoHelper()
			Expect(f.awaitAddresses("prod")).To(And(haveNodeRange("10.20.1.10-10.20.1.25"), haveVariable("controlPlaneEndpoint", `{"host":"127.1.0.10","port":6443}`)))
			Eventually(f.ipsOf("prod-v4-icip")).Should(ConsistOf("10.20.1.10"))
			nodes := f.stamped("prod-v4-icip")
			nodes.expect(ready, isTrue(ippoolv1.ReadyReason))
			nodes.expect(ippoolv1.OverlappingCondition, isFalse(ippoolv1.NotOverlappingReason))
			Eventually(stored(nodes, nodes.ippoolObject())).Should(HaveField("Status.Addresses.Free", HaveValue(BeEquivalentTo(15))))
		}
		build(f)
		expectAddresses(f)
		Expect(f.kubectl("who", "10.20.1.20")).To(exitWith(0, "range of Cluster prod", "IPSlice prod-nodes"))

		By("deleting it, and creating another")
		f.removeWithPool("prod", "prod-v4-icip")
		Expect(f.kubectl("status")).To(exitWith(0, "RETAINED FOR", "10.20.1.10-10.20.1.25", "127.1.0.10"))
		f.add("dev")
		Expect(f.awaitAddresses("dev")).To(And(haveNodeRange("10.20.1.26-10.20.1.41"), haveAddresses("api", "127.1.0.11")))
		f.stamped("dev-v4-icip").expect(ready, isTrue(ippoolv1.ReadyReason))
		f.removeWithPool("dev", "dev-v4-icip")
		build(f)
		expectAddresses(f)

		By("moving it, with what is retained for the other")
		Expect(f.moveByPlugin("--yes")).To(exitWith(0))
		t := f.on(target)
		expectAddresses(t)
		Expect(t.allocations()).To(HaveKeyWithValue("dev-api", "127.1.0.11"))
		Expect(f.kubectl("who", "10.20.1.30")).To(exitWith(0, "reserved"))
		t.add("new")
		Expect(t.awaitAddresses("new")).To(haveNodeRange("10.20.1.42-10.20.1.57"))

		By("freeing that as status says")
		t.freeRetained()
		Eventually(t.allocations).ShouldNot(HaveKey("dev-api"))
		Expect(t.has(t.sliceObject("dev-nodes"))).To(BeFalse())
	})
})

// removeWithPool deletes a Cluster, and then a pool of its own. The garbage collector would wait a while after its provider has refused that once.
func (f fleet) removeWithPool(cluster, pool string) {
	GinkgoHelper()
	f.remove(f.cluster(cluster))
	Eventually(f.ipsOf(pool)).Should(BeEmpty())
	Eventually(func() error { return client.IgnoreNotFound(f.Delete(ctx, f.stamped(pool).poolObject())) }).Should(Succeed())
	f.expectGone(f.stamped(pool).poolObject())
	f.expectGone(f.stamped(pool).ippoolObject())
}

// freeRetained runs the commands that status gives for what has outlived its Cluster.
func (f fleet) freeRetained() {
	GinkgoHelper()
	commands := regexp.MustCompile(`kubectl delete .*`).FindAllString(f.kubectl("status").Stdout, -1)
	Expect(commands).NotTo(BeEmpty())
	f.shell("set -e\n"+strings.Join(commands, "\n"), "")
}
