package e2e

import (
	"bytes"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

var _ = Describe("A class that other namespaces use", Label("move", "class", "plugin", "retire"), func() {
	It("is left paused by clusterctl, which check foresees and move sees to", func() {
		home := sharedClass()
		first, _ := home.busyTenant()
		second, before := home.busyTenant()
		Expect(first.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(0, "TemplateStaysBehind (warning)", "IPPoolTemplate nodes", "IPAddressClaimTemplate api"))
		first.move()

		check := second.kubectl("check", "--to-kubeconfig", target.Kubeconfig)
		Expect(check).To(exitWith(3, "ClusterClass bare", "kubectl ippool move takes care of all"))
		output, _ := runClusterctl(lab.Move{Namespace: second.namespace, From: source, To: target})
		Expect(output).To(mention("ClusterClasses are paused"))
		Expect(second.recoverMove()).To(exitWith(0, "unpause ClusterClass bare on the source"))
		Expect(second.moveByPlugin("--yes")).To(exitWith(0))

		second.on(target).expectLive(before)
		for _, side := range []*lab.Cluster{source, target} {
			Expect(get(home.site.on(side), home.classObject())).NotTo(bePaused())
		}
	})

	It("keeps its templates on the source for as long as it stays there", func() {
		home := sharedClass()
		tenant, _ := home.busyTenant()
		Eventually(stored(home.site, home.apiTemplate())).Should(HaveField("OwnerReferences", HaveLen(1)))

		home.move()

		home.shell(commandIn(tenant.kubectl("check").Stdout, "Unpause it"), "")
		tenant.add("new")
		tenant.awaitAddresses("new")
		Expect(home.site.on(target).has(home.apiTemplate())).To(BeTrue())

		By("moving the tenant, and then the class for good")
		Eventually(tenant.CheckProvisioned).WithArguments(ctx, tenant.namespace, 0).Should(Succeed())
		Expect(home.moveByPlugin("--yes", "-n", home.namespace+","+tenant.namespace)).To(exitWith(0))
		home.expectGone(home.apiTemplate())
		home.expectGone(home.classObject())
	})

	It("makes clusterctl fail if another class has one of its templates, which check foresees", func() {
		home := bareFleet(forAllNamespaces)
		tenant, other := home.tenant(), home
		other.class.Name = "other"
		other.createClass("")
		tenant.launch("prod").awaitMovable()
		Eventually(tenant.kubectl).WithArguments("check").Should(exitWith(3, "SharedTemplate", "StandInClusterTemplate", "StandInControlPlaneTemplate", "ClusterClass other"))
		output, _ := runClusterctl(lab.Move{Namespace: tenant.namespace, From: source, To: target})
		Expect(output).To(mention("error reading ClusterClass /other"))

		By("giving the other class templates of its own")
		Expect(home.ApplyYAML(ctx, home.namespace, bytes.ReplaceAll(must(tools.Sample("clusterclass", "stand-ins.yaml")), []byte("name: stand-in"), []byte("name: own")))).To(Succeed())
		home.patch(other.classObject(), `{"spec":{"infrastructure":{"templateRef":{"name":"own"}},"controlPlane":{"templateRef":{"name":"own"}}}}`)
		Eventually(stored(home.site, other.classObject())).Should(Satisfy(func(c *clusterv1.ClusterClass) bool { return c.Status.ObservedGeneration == c.Generation }))
		for _, resource := range []string{"standinclustertemplates", "standincontrolplanetemplates"} {
			home.shell(fmt.Sprintf(`kubectl patch %s stand-in -n %s --type merge -p '{"metadata":{"ownerReferences":[{"apiVersion":%q,"kind":"ClusterClass","name":"bare","uid":%q}]}}'`,
				resource, home.namespace, clusterv1.GroupVersion, get(home.site, home.classObject()).UID), "")
		}
		Expect(tenant.kubectl("check")).To(exitWith(0))
		tenant.move()
	})
})
