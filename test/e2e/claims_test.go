package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// claimWriter stores a claim's manifest, whether or not the claim exists.
type claimWriter func(s site, manifest *unstructured.Unstructured) error

func createOrPatch(s site, manifest *unstructured.Unstructured) error {
	if _, err := stored(s, manifest)(); err != nil {
		return s.Create(ctx, manifest)
	}
	return s.Patch(ctx, manifest, client.RawPatch(types.MergePatchType, must(manifest.MarshalJSON())))
}

func serverSideApply(s site, manifest *unstructured.Unstructured) error {
	return s.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest), client.FieldOwner("gitops"))
}

func (s site) claimManifest(version string) *unstructured.Unstructured {
	return &must(yaml.ToUnstructured(fmt.Appendf(nil, `apiVersion: ipam.cluster.x-k8s.io/%s
kind: IPAddressClaim
metadata: {namespace: %s, name: node}
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: %s}`, version, s.namespace, s.ippool)))[0]
}

var _ = Describe("A claim that names an IPPool", func() {
	families := []struct {
		name, addresses, first string
		prefix                 int
	}{{"IPv4", "10.0.0.10-10.0.0.99", "10.0.0.10", 24}, {"IPv6", "fd00::10-fd00::99", "fd00::10", 64}}
	writers := []struct {
		name  string
		write claimWriter
	}{{"create and patch", createOrPatch}, {"server-side apply", serverSideApply}}

	for _, version := range []string{"v1beta1", "v1beta2"} {
		for _, writer := range writers {
			for _, family := range families {
				It(fmt.Sprintf("gets an %s address as %s by %s, and settles", family.name, version, writer.name), func() {
					s := emptySite(namespaced)
					s.createPoolOf(family.addresses, family.prefix)
					s.wrap()

					Expect(writer.write(s, s.claimManifest(version))).To(Succeed())
					Expect(s.awaitIP("node")).To(Equal(family.first))
					Expect(s.allocations()).To(HaveLen(1))
					Expect(get(s, s.claimObject("node")).Spec.PoolRef).To(Equal(s.pool))
					s.awaitRecord("node")

					// Managed fields have timestamps in seconds, so the writes go on for longer than that.
					rewrite := func() string {
						Expect(writer.write(s, s.claimManifest(version))).To(Succeed())
						return get(s, s.claimObject("node")).ResourceVersion
					}
					Consistently(rewrite, "1500ms", "300ms").Should(Equal(rewrite()))
				})
			}
		}
	}

	DescribeTable("is served however the reference is spelled", func(ref ipamv1.IPPoolReference) {
		s := wrappedSite(namespaced)
		s.allocate("node", func(_ site, claim *ipamv1.IPAddressClaim) { claim.Spec.PoolRef = ref })
		s.patch(s.claimObject("node"), `{"spec":{"poolRef":{"apiGroup":%q,"kind":%q,"name":%q}}}`, ref.APIGroup, ref.Kind, ref.Name)
		Expect(get(s, s.claimObject("node")).Spec.PoolRef).To(Equal(s.pool))
	},
		Entry("in another letter case, with spaces and a version", ipamv1.IPPoolReference{APIGroup: " Cluster.x-k8s.io/v1beta1", Kind: "IpPool ", Name: " Pool "}),
	)

	It("is labelled for a move even if its name is generated", func() {
		s := wrappedSite(namespaced)
		claim := s.newClaim("", viaIPPool)
		claim.GenerateName = "node-"
		Expect(s.Create(ctx, claim)).To(Succeed())
		s.awaitIP(claim.Name)
		Eventually(stored(s, claim)).Should(HaveField("Labels", HaveKey(ippoolv1.ClaimLabel)))
	})

	It("can still be written after the IPPool is gone", func() {
		s := wrappedSite(namespaced)
		ip := s.allocate("node", viaIPPool)
		s.remove(s.ippoolObject())
		Expect(createOrPatch(s, s.claimManifest("v1beta1"))).To(Succeed())
		Expect(s.awaitIP("node")).To(Equal(ip))
	})

	It("may have named the concrete pool before, but not another pool", func() {
		s := wrappedSite(namespaced)
		s.allocate("node")
		Expect(createOrPatch(s, s.claimManifest("v1beta2"))).To(Succeed())

		other := s
		other.ippool, other.pool.Name = "other", "other"
		other.createPool()
		other.wrap()
		Expect(createOrPatch(s, other.claimManifest("v1beta2"))).To(MatchError(mention("spec.poolRef is immutable", "create a new claim")))
	})

	It("gives its address back when its Machine is deleted", mainJob, func() {
		needsControllerManager()
		s := clusterSite(namespaced)
		Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(s.ippoolRef()))).To(Succeed())
		Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, standin.MachineCount).Should(Succeed())

		Expect(s.Delete(ctx, s.clusterObject())).To(Succeed())

		Eventually(s.addresses).Should(BeEmpty())
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Used", HaveValue(BeZero())))
	})

	It("is refused while no manager runs, as a pinned one is, unlike a plain claim on the concrete pool", Serial, func() {
		s := wrappedSite(namespaced)
		s.allocate("old", viaIPPool)
		withoutManager(running.Source)

		Expect(s.Create(ctx, s.newClaim("redirected", viaIPPool))).To(MatchError(ContainSubstring("redirect-claim.ippool.cluster.x-k8s.io")))
		Expect(s.Create(ctx, s.newClaim("pinned", pinnedTo("10.0.0.50")))).To(MatchError(ContainSubstring("verify-pin.ippool.cluster.x-k8s.io")))
		s.expectServing()
		s.remove(s.claimObject("old"))
		s.patch(s.poolObject(), `{"spec":{"gateway":"10.0.0.1"}}`)
		s.setPaused(s.ippoolObject(), false)
	})
})
