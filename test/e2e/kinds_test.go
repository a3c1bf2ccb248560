package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// installKind creates the CRD of a stand-in pool kind that no provider serves, and a pool of that kind.
func (s site) installKind() (crd *apiextensionsv1.CustomResourceDefinition, pool *unstructured.Unstructured) {
	GinkgoHelper()
	crd = standin.CRD(schema.GroupVersionKind{Group: s.pool.APIGroup, Version: "v1", Kind: s.pool.Kind})
	Expect(s.Create(ctx, crd)).To(Succeed())

	pool = s.poolObject()
	pool.SetAPIVersion(s.pool.APIGroup + "/v1")
	Eventually(func() error { return s.Create(ctx, pool) }).Should(Succeed())
	return crd, pool
}

var _ = Describe("A kind that the manager has never heard of", Serial, func() {
	It("is wrapped once its CRD is installed, and again after the CRD was removed", func() {
		s := emptySite("LatePool")
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		misspelt := s
		misspelt.ippool, misspelt.pool.Kind = "misspelt", "Latepool"
		Expect(s.Create(ctx, misspelt.ippoolObject())).To(Succeed())

		for range 2 {
			s.expect(ready, isFalse(ippoolv1.KindNotInstalledReason, "LatePool", "install its provider"))
			Expect(s.Create(ctx, s.newClaim("node", viaIPPool))).To(MatchError(mention("cannot serve claims", "install its provider")))

			crd, pool := s.installKind()
			s.expect(ready, isTrue(ippoolv1.ReadyReason))
			misspelt.expect(ready, isFalse(ippoolv1.InvalidProviderRefReason, "letter case", "kind LatePool"))
			Expect(get(s, s.ippoolObject()).Status.Addresses).To(Equal(ippoolv1.AddressCounts{Used: new(int64(0))}))

			s.patch(pool, `{"status":{"conditions":[{"type":"Ready","status":"False","message":"no credentials"}]}}`)
			s.expect(ready, isFalse(ippoolv1.PoolNotReadyReason, "no credentials"))
			s.remove(crd)
		}
	})

	It("and that turns out to be cluster-scoped needs an IPPool without clusterName", func() {
		s := emptySite("GlobalLatePool")
		wrong := s.ippoolObject()
		wrong.Spec.ClusterName = "prod"
		Expect(s.Create(ctx, wrong)).To(Succeed())
		crd, _ := s.installKind()
		DeferCleanup(s.remove, crd)
		s.expect(ready, isFalse(ippoolv1.InvalidClusterNameReason, "Create the IPPool again without it"))
		s.remove(wrong)
		s.wrap()
	})

	It("is labelled for a move, and its waiting claims are touched after a pause", func() {
		s := emptySite("PlainPool")
		crd, pool := s.installKind()
		DeferCleanup(s.remove, crd)
		s.wrap()
		Expect(get(s, pool).GetLabels()).To(HaveKey(clusterctlv1.ClusterctlMoveHierarchyLabel))
		s.expect(movable, isFalse(ippoolv1.CRDNotDiscoverableReason, crd.Name, "Label each"))
		s.patch(crd, `{"metadata":{"labels":{%q:""}}}`, clusterctlv1.ClusterctlLabel)
		s.expect(movable, isTrue(ippoolv1.MovableReason))

		s.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))
		s.request("waiting", viaIPPool)
		s.setPaused(s.ippoolObject(), false)

		Eventually(stored(s, s.claimObject("waiting"))).Should(haveAnnotation(ippoolv1.WokenAnnotation))
		Expect(get(s, pool)).NotTo(bePaused())
	})

	It("in another group needs --pool-groups, and says when the manager lacks the rights", func() {
		s := emptySite("VendorPool")
		s.pool.APIGroup = "ipam.example.com"
		crd, pool := s.installKind()
		DeferCleanup(s.remove, crd)
		s.patch(crd, `{"metadata":{"labels":{%q:""}}}`, clusterctlv1.ClusterctlLabel)
		owned := s
		owned.ippool, owned.pool = "owned", emptySite(namespaced).pool
		owned.createPool()
		owned.createCluster()
		owned.wrap()
		owned.allocate("tied", ownedBy(pool))
		owned.expect(movable, is(metav1.ConditionUnknown, ippoolv1.OwnerUnreadableReason, "VendorPool"))
		owned.remove(owned.claimObject("tied"))
		Expect(s.Create(ctx, s.ippoolObject())).To(MatchError(ContainSubstring("--pool-groups")))

		withoutManager(running.Source)("--pool-groups= IPAM.example.com, ")
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.expect(ready, isFalse(ippoolv1.RequestFailedReason, "may not read "+crd.Name))

		Expect(s.ApplyYAML(ctx, "", []byte(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vendor-pools}
rules: [{apiGroups: [ipam.example.com], resources: [vendorpools], verbs: [get, list, watch, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vendor-pools}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vendor-pools}
subjects: [{kind: ServiceAccount, namespace: capi-ippool-system, name: capi-ippool-manager}]`))).To(Succeed())
		s.expect(ready, isTrue(ippoolv1.ReadyReason))

		By("fencing a copy of the pool once it may, although the manifests do not know its group")
		s.expect(movable, isFalse(ippoolv1.NoFenceReason, crd.Name))
		Expect(s.kubectl("check", "--pool-groups=ipam.example.com")).To(exitWith(3, "NoFence", "The source"))
		s.follow(movable, "Let the manager add it")
		DeferCleanup(s.remove, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "capi-ippool-pool-groups"}})
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		duplicate := s.export(pool.GroupVersionKind())[0]
		duplicate.SetNamespace(owned.neighbour().namespace)
		Eventually(func() (client.Object, error) {
			admitted := duplicate.DeepCopy()
			return admitted, s.Create(ctx, admitted, client.DryRunAll)
		}).Should(bePaused())
		Expect(s.kubectl("check", "--pool-groups=ipam.example.com", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(3, "NoFence", "VendorPool.ipam.example.com"))
	})

	It("in a group of machines is told from those, and can be named alone", func() {
		const infrastructure = "infrastructure.cluster.x-k8s.io"
		s := clusterSite(namespaced)
		Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(s.ippoolRef()))).To(Succeed())
		Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, standin.MachineCount).Should(Succeed())
		for _, kind := range []schema.GroupKind{
			{Group: infrastructure, Kind: "OpenStackFloatingIPPool"}, {Group: infrastructure, Kind: "VendorMachinePool"},
			{Group: "network.example.com", Kind: "Subnet"}, {Group: "network.example.com", Kind: "Router"},
		} {
			other := s
			other.pool = ipamv1.IPPoolReference{APIGroup: kind.Group, Kind: kind.Kind, Name: strings.ToLower(kind.Kind)}
			crd, _ := other.installKind()
			DeferCleanup(s.remove, crd)
		}
		adopts := func(flag string) (kinds []string) {
			for _, ippool := range must(yaml.ToUnstructured([]byte(s.kubectl("adopt", "--pool-groups", flag).Stdout))) {
				kind, _, _ := unstructured.NestedString(ippool.Object, "spec", "providerRef", "kind")
				kinds = append(kinds, kind)
			}
			return kinds
		}

		Expect(adopts(infrastructure + ",network.example.com")).To(ConsistOf("OpenStackFloatingIPPool"))
		Expect(adopts(" Subnet.network.example.com, openstackfloatingippool." + infrastructure + ",")).To(ConsistOf("OpenStackFloatingIPPool", "Subnet"))

		withoutManager(running.Source)("--pool-groups=" + infrastructure)
		machines := s.ippoolObject()
		machines.Name, machines.Spec.ProviderRef = "machines", ippoolv1.ProviderReference{APIVersion: infrastructure + "/v1", Kind: "VendorMachinePool", Name: "vendormachinepool"}
		Expect(s.Create(ctx, machines)).To(MatchError(mention("VendorMachinePool is no pool")))
	})

	It("that needs credentials has them labelled for a move for as long as it is wrapped, given the optional role", func() {
		s := emptySite("NutanixIPPool")
		crd, pool := s.installKind()
		DeferCleanup(s.remove, crd)
		s.patch(crd, `{"metadata":{"labels":{%q:""}}}`, clusterctlv1.ClusterctlLabel)
		s.patch(pool, `{"spec":{"prismCentral":{"credentialsSecretRef":{"name":"prism"}}}}`)
		secret := &corev1.Secret{ObjectMeta: s.named("prism")}
		Expect(s.Create(ctx, secret)).To(Succeed())

		s.allowManager("credentials")
		s.wrap()
		Eventually(stored(s, secret)).Should(HaveField("Labels", HaveKey(clusterctlv1.ClusterctlMoveLabel)))
		s.expect(movable, isTrue(ippoolv1.ProviderKeysOnUIDReason, "by hand"))
		s.remove(s.ippoolObject())
		Expect(get(s, secret).Labels).To(BeEmpty())
	})

	It("that needs credentials which the manager may not read is moved with them by the plugin, or by the command in its condition", func() {
		for _, byPlugin := range []bool{true, false} {
			s := emptySite("NutanixIPPool")
			t := s.on(target)
			Expect(t.EnsureNamespace(ctx, t.namespace)).To(Succeed())
			var crds, pools []client.Object
			for _, side := range []site{s, t} {
				crd, pool := side.installKind()
				side.patch(crd, `{"metadata":{"labels":{%q:""}}}`, clusterctlv1.ClusterctlLabel)
				crds, pools = append(crds, crd), append(pools, pool)
			}
			t.remove(pools[1])
			s.patch(pools[0], `{"spec":{"prismCentral":{"credentialsSecretRef":{"name":"prism"}}}}`)
			secret := &corev1.Secret{ObjectMeta: s.named("prism")}
			Expect(s.Create(ctx, secret)).To(Succeed())
			s.createCluster()
			s.wrap()
			s.expect(movable, is(metav1.ConditionUnknown, ippoolv1.CredentialsStayBehindReason, "Secret prism"))
			Expect(get(s, secret).Labels).To(BeEmpty())
			Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, 0).Should(Succeed())

			if byPlugin {
				Expect(s.moveByPlugin("--yes")).To(exitWith(0))
			} else {
				s.follow(movable, "label it")
				Expect(s.kubectl("check")).To(exitWith(0))
				must(lab.Move{Namespace: s.namespace, From: source, To: target}.Run(ctx))
			}

			t.expect(ready, isTrue(ippoolv1.ReadyReason))
			Expect(t.has(secret)).To(BeTrue())
			t.remove(t.ippoolObject())
			s.remove(crds[0])
			t.remove(crds[1])
		}
	})
})
