package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apitypes "k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// vSphereCluster has the address of the vCenter simulator as its endpoint too, since that must be on loopback.
const vSphereCluster = `apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereCluster
metadata: {name: prod}
spec: {server: %[1]q, controlPlaneEndpoint: {host: %[2]s, port: %[3]s}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1
kind: StandInControlPlane
metadata: {name: prod}
spec: {version: v1.34.3}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: prod, labels: {ippool.cluster.x-k8s.io/network: vsphere}}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereCluster, name: prod}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: StandInControlPlane, name: prod}
---
apiVersion: v1
kind: Secret
metadata: {name: prod-bootstrap}
stringData: {format: cloud-config, value: "#cloud-config"}`

// No Machine gets a Node and so becomes available. The rollout must not wait for that.
const vSphereMachines = `apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata: {name: %[2]s}
spec:
  template:
    spec:
      server: %[1]q
      datacenter: DC0
      template: DC0_H0_VM0
      resourcePool: /DC0/host/DC0_C0/Resources
      cloneMode: fullClone
      powerOffMode: hard
      network:
        devices:
        - networkName: VM Network
          addressesFromPools: [{apiGroup: cluster.x-k8s.io, kind: IPPool, name: pool}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: prod
  replicas: 2
  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}}
  selector:
    matchLabels: {cluster.x-k8s.io/cluster-name: prod}
  template:
    spec:
      clusterName: prod
      version: v1.34.3
      bootstrap: {dataSecretName: prod-bootstrap}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachineTemplate, name: %[2]s}`

// guestIPs returns the IP that each Machine's guest reports, by the name that the provider gives its claim.
func (s site) guestIPs() (lab.Allocations, error) {
	var machines clusterv1.MachineList
	err := s.List(ctx, &machines, client.InNamespace(s.namespace))
	out := lab.Allocations{}
	for _, machine := range machines.Items {
		out[machine.Name+"-0-0"] = ""
		for _, address := range machine.Status.Addresses {
			if address.Type == clusterv1.MachineExternalIP && machine.DeletionTimestamp.IsZero() {
				out[machine.Name+"-0-0"] = address.Address
			}
		}
	}
	return out, err
}

// awaitGuests waits for two Machines that have their claims' IPs and are none of the earlier ones.
func (s site) awaitGuests(earlier lab.Allocations) (guests lab.Allocations) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		guests = must(s.guestIPs())
		g.Expect(guests).To(And(HaveLen(2), HaveEach(HavePrefix("10.0.0.")), Equal(must(s.allocations()))))
		for claim := range earlier {
			g.Expect(guests).NotTo(HaveKey(claim))
		}
	}, "4m").Should(Succeed())
	return guests
}

var _ = Describe("vSphere's provider", extra, Serial, Ordered, ContinueOnFailure, func() {
	var vCenter lab.Server
	BeforeAll(func() {
		needsControllerManager()
		vCenter = must(tools.StartVCenter(ctx, running.Dir))
		DeferCleanup(vCenter.Stop)
		for _, side := range []*lab.ManagementCluster{running.Source, running.Target} {
			Expect(side.StartVSphere(ctx)).To(Succeed())
			Expect(side.StartKubeadm(ctx)).To(Succeed())
		}
	})

	It("gives Machines whose template names an IPPool their IPs, which a rollout releases and a move keeps", func() {
		s := wrappedSite(namespaced)
		host, port, _ := strings.Cut(vCenter.Address, ":")
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, vSphereCluster, vCenter.Address, host, port))).To(Succeed())

		gap := s.createOrphan("gap", "10.0.0.10")
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, vSphereMachines, vCenter.Address, "first"))).To(Succeed())
		first := s.awaitGuests(nil)

		By("rolling them onto another template")
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, vSphereMachines, vCenter.Address, "second"))).To(Succeed())
		second := s.awaitGuests(first)
		s.remove(gap)
		Expect(s.addresses()).To(HaveLen(2))

		By("moving them, with a stand-in for their Nodes, on which clusterctl insists")
		for claim := range second {
			machine := &clusterv1.Machine{ObjectMeta: s.named(strings.TrimSuffix(claim, "-0-0"))}
			Expect(s.Status().Patch(ctx, machine, client.RawPatch("application/merge-patch+json", []byte(`{"status":{"nodeRef":{"name":"node"}}}`)))).To(Succeed())
		}
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		t := s.moving().complete()

		t.expectLive(second)
		Expect(t.awaitGuests(nil)).To(Equal(second))
		s.expectEmpty()
	})

	It("empties an in-cluster pool into a Metal3 pool by a rollout, with no edit of a machine template", capacity, func() {
		s := wrappedSite(namespaced)
		host, port, _ := strings.Cut(vCenter.Address, ":")
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, vSphereCluster, vCenter.Address, host, port))).To(Succeed())
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, vSphereMachines, vCenter.Address, "only"))).To(Succeed())
		first := s.awaitGuests(nil)

		next := s.beside("metal3")
		next.pool.APIGroup, next.pool.Kind = metal3.Group, ippoolv1.IPPoolKind
		next.createMetal3Pool("10.0.0.200", "10.0.0.209", withCluster)
		next.wrap()
		s.byTheBook("redirectTo", "OLD", s.ippool, "NEW", next.ippool)
		s.expect(drained, isFalse(ippoolv1.DrainingReason, ": 2."))
		Expect(s.allocations()).To(Equal(first))

		s.byTheBook("rollout", "DEPLOYMENT", "workers")
		Expect(s.awaitGuests(first)).To(HaveEach(HavePrefix("10.0.0.20")))
		s.byTheBook("kubectl wait", "OLD", s.ippool, "2h", "1m")
	})

	It("builds a Cluster with no IP in its manifest from the sample class, with its VIP in kubeadm's bootstrap data, and moves it whole", Label("vip"), func() {
		f := emptyFleet()
		f.ippool, f.class.Name = "vips", "vsphere"
		f.createPoolOf(vipRange, 16)
		f.wrap()
		settings := map[string]string{
			"VSPHERE_SERVER": vCenter.Address, "VSPHERE_DATACENTER": "DC0", "VSPHERE_RESOURCE_POOL": "/DC0/host/DC0_C0/Resources",
			"VSPHERE_TEMPLATE": "DC0_H0_VM0", "VSPHERE_NETWORK": "VM Network", "KUBE_VIP_IMAGE": "kube-vip",
		}
		Expect(f.ApplyYAML(ctx, f.namespace, []byte(os.Expand(string(must(tools.Sample("vips", "vsphere.yaml"))), func(name string) string { return settings[name] })))).To(Succeed())
		const vip = "127.1.0.11"
		var machines clusterv1.MachineList
		f.fill(func() {
			cluster := f.cluster("prod")
			cluster.Spec.Topology.ControlPlane.Replicas = new(int32(1))
			Expect(f.Create(ctx, cluster)).To(Succeed())
			Eventually(f.guestIPs, "4m").Should(ConsistOf(HavePrefix("10.20.0.")))
		})
		Expect(f.List(ctx, &machines, client.InNamespace(f.namespace))).To(Succeed())
		machine := &machines.Items[0]
		node := must(f.guestIPs())[machine.Name+"-0-0"]

		data := string(get(f.site, &corev1.Secret{ObjectMeta: f.named(*machine.Spec.Bootstrap.DataSecretName)}).Data["value"])
		Expect(data).To(mention("controlPlaneEndpoint: "+vip+":6443", `{name: address, value: "`+vip+`"}`))
		kubeconfig := get(f.site, &corev1.Secret{ObjectMeta: f.named("prod-kubeconfig")})
		Expect(string(kubeconfig.Data["value"])).To(mention("https://" + vip + ":6443"))
		Expect(f.shell("kubectl get vsphereclusters,vspherevms,kubeadmcontrolplanes,kubeadmconfigs -o yaml -n "+f.namespace, "") + data).NotTo(mention("240.0.0."))

		By("moving it, with stand-ins for the Node and the running API server on which clusterctl insists")
		controlPlane := &unstructured.Unstructured{}
		controlPlane.SetGroupVersionKind(schema.GroupVersionKind{Group: "controlplane.cluster.x-k8s.io", Version: "v1beta2", Kind: "KubeadmControlPlane"})
		controlPlane.SetNamespace(f.namespace)
		controlPlane.SetName(f.awaitBuilt("prod").Spec.ControlPlaneRef.Name)
		Expect(f.Status().Patch(ctx, controlPlane, client.RawPatch(apitypes.MergePatchType, []byte(`{"status":{"initialization":{"controlPlaneInitialized":true}}}`)))).To(Succeed())
		Expect(f.Status().Patch(ctx, machine, client.RawPatch(apitypes.MergePatchType, []byte(`{"status":{"nodeRef":{"name":"node"}}}`)))).To(Succeed())
		f.stamped("prod-nodes").awaitMovable()
		t := f.move()

		Expect(t.awaitAddresses("prod")).To(And(haveVariable("controlPlaneIpAddr", strconv.Quote(vip)), HaveField("Spec.ControlPlaneEndpoint.Host", vip)))
		t.expectLive(lab.Allocations{"prod-api": vip, machine.Name + "-0-0": node})
		Eventually(t.guestIPs, "2m").Should(Equal(lab.Allocations{machine.Name + "-0-0": node}))
		f.expectEmpty()
	})
})
