package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	sigsyaml "sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// repository is a directory of manifests that Flux syncs to a site.
type repository struct {
	site
	dir string
}

func (s site) repository() repository {
	return repository{site: s, dir: GinkgoT().TempDir()}
}

func (r repository) commit(objects ...client.Object) {
	GinkgoHelper()
	for _, obj := range objects {
		kind := must(r.GroupVersionKindFor(obj))
		obj.GetObjectKind().SetGroupVersionKind(kind)
		Expect(os.WriteFile(filepath.Join(r.dir, kind.Kind+"-"+obj.GetName()+".yaml"), must(sigsyaml.Marshal(obj)), 0o600)).To(Succeed())
	}
}

// sync runs Flux's engine once, and returns what it has done to each object.
func (r repository) sync() (string, error) {
	cmd := exec.Command(tools.Flux, r.dir)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+r.Kubeconfig)
	output, err := cmd.CombinedOutput()
	GinkgoWriter.Printf("$ flux\n%s", output)
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return string(output), nil
}

func (s site) poolManifest() *unstructured.Unstructured {
	return &must(yaml.ToUnstructured(fmt.Appendf(nil,
		"apiVersion: %s/v1alpha2\nkind: %s\nmetadata: {namespace: %s, name: %s, labels: {%s: %[3]s}}\nspec: {addresses: [10.0.0.10-10.0.0.99], prefix: 24}",
		ipamGroup, s.pool.Kind, s.namespace, s.pool.Name, ippoolv1.NetworkLabel)))[0]
}

// syncedSite returns a pool, its IPPool and three claims that one sync has applied.
func syncedSite() (repository, lab.Allocations) {
	GinkgoHelper()
	r := newSite(source, namespaced).repository()
	r.commit(r.namespaceObject(), r.poolManifest(), r.ippoolObject(),
		r.newClaim("node", viaIPPool), r.newClaim("vip", viaIPPool, pinnedTo("10.0.0.50")), r.newClaim("direct", pinnedTo("10.0.0.60")))
	must(r.sync())
	want := lab.Allocations{"node": "10.0.0.10", "vip": "10.0.0.50", "direct": "10.0.0.60"}
	Eventually(r.allocations).Should(Equal(want))
	for claim := range want {
		r.awaitRecord(claim)
	}
	return r, want
}

// gitOps returns the commands in docs/gitops.md that have some words, for the site.
func (s site) gitOps(words string) string {
	GinkgoHelper()
	return strings.NewReplacer("NAMESPACE", s.namespace, "IPPOOL", s.ippool, "CLUSTER", standin.ClusterName).Replace(documented("gitops.md", "sh", words))
}

var _ = Describe("Flux", neighbour, func() {
	It("applies a pool, its IPPool and their claims in one sync, and finds no drift afterwards", func() {
		r, allocations := syncedSite()
		r.expectLive(allocations)
		Expect(strings.Split(strings.TrimSpace(must(r.sync())), "\n")).To(And(HaveLen(6), HaveEach(HaveSuffix(" unchanged"))))

		By("still refusing a claim on an IPPool that is in neither Git nor the cluster")
		misspelt := r.site
		misspelt.ippool = "misspelt"
		r.commit(misspelt.newClaim("lost", viaIPPool))
		Expect(r.sync()).Error().To(MatchError(mention(`IPPool "misspelt" not found`)))
		Expect(r.has(r.claimObject("lost"))).To(BeFalse())
	})

	It("converges on a template, a Cluster of its class and a claim on the template", func() {
		f := emptyFleet()
		f.createClass("nodes")
		r := f.repository()
		r.commit(f.newTemplate("nodes"), f.cluster("prod"), f.newClaim("vip", viaTemplate("prod")))

		// The claim can come before the manager has stamped the pool. Flux then tries again, as this does.
		Eventually(r.sync).Should(mention("IPAddressClaim"))
		Expect(f.awaitIP("vip")).To(Equal("10.0.0.2"))
	})

	It("leaves the plugin's pause, and every mark, when it corrects drift", func() {
		r, allocations := syncedSite()
		r.createCluster()
		Expect(r.kubectl("pause", r.ippool)).To(exitWith(0))
		r.shell(r.gitOps("allow-move=true"), "")
		objects := []client.Object{r.poolObject(), r.ippoolObject(), r.claimObject("node"), r.claimObject("vip")}
		Eventually(stored(r.site, r.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		marks := func() (all [][]string) {
			for _, obj := range objects {
				all = append(all, marksOn(get(r.site, obj)))
			}
			return all
		}
		before := marks()
		r.shell("kubectl label ippools.cluster.x-k8s.io,inclusterippools,ipaddressclaims --all drift=yes -n "+r.namespace, "")

		must(r.sync())

		for _, obj := range objects {
			Expect(get(r.site, obj).GetLabels()).NotTo(HaveKey("drift"))
		}
		Expect(marks()).To(Equal(before))
		Expect(get(r.site, r.ippoolObject())).To(And(HaveField("Spec.Paused", HaveValue(BeTrue())), haveAnnotation(ippoolv1.AllowMoveAnnotation)))
		Expect(r.kubectl("resume", r.ippool)).To(exitWith(0))
		r.expectLive(allocations)
	})

	It("leaves a reservation that was made by hand, and allow-update as the docs set it", func() {
		f := emptyFleet()
		f.createClass("nodes")
		r := f.repository()
		r.commit(f.newTemplate("nodes"))
		must(r.sync())
		f.shell("kubectl annotate ippooltemplates nodes -n "+f.namespace+" "+ippoolv1.ReservedAnnotation+"=10.0.0.0/24", "")
		Eventually(f.reserved).ShouldNot(BeEmpty())
		must(r.sync())
		r.commit(f.cluster("prod"))
		must(r.sync())

		f.expectCluster("prod", isTrue(ippoolv1.ReadyReason))
		Expect(f.stamped("prod-nodes").slice()).To(ConsistOf("10.0.1.0-10.0.1.7"))
		f.shell(f.gitOps("allow-update=true"), "")
		must(r.sync())
		Expect(get(f.site, f.cluster("prod"))).To(And(haveAnnotation(ippoolv1.AllowUpdateAnnotation), haveAnnotation(ippoolv1.StampedAnnotation)))
		Eventually(f.reserved).Should(Equal("10.0.0.0-10.0.0.255"))
	})

	It("on the target does not end the hold on a pool that has half arrived, although kubectl had paused it", func() {
		r, allocations := syncedSite()
		r.createCluster()
		r.shell("kubectl annotate inclusterippools --all cluster.x-k8s.io/paused=maintenance -n "+r.namespace, "")
		t := r.moving().eagerly().killedAt(2, http.MethodPost, "ipaddresses").interrupt()
		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "1 of 3"))

		must(repository{site: t, dir: r.dir}.sync())

		Expect(get(t, t.poolObject())).To(bePaused())
		t.expectNotServing()
		r.rollBack()
		r.expect(paused, isTrue(ippoolv1.PausedExternallyReason))
		must(r.sync())
		r.expectLive(allocations)
		r.moving().eagerly().complete().expectLive(allocations)
	})
})
