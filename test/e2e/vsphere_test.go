package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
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
metadata: {name: prod}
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

var _ = Describe("vSphere's provider", extra, Serial, func() {
	It("gives Machines whose template names an IPPool their IPs, which a rollout releases and a move keeps", func() {
		needsControllerManager()
		vCenter := must(tools.StartVCenter(ctx, running.Dir))
		DeferCleanup(vCenter.Stop)
		Expect(running.Source.StartVSphere(ctx)).To(Succeed())
		Expect(running.Target.StartVSphere(ctx)).To(Succeed())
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
})
