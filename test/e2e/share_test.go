package e2e

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// sharing returns the commands in docs/share.md that have some words.
func sharing(words string, replacements ...string) string {
	GinkgoHelper()
	return strings.NewReplacer(append(replacements, "WEST", source.Kubeconfig, "EAST", target.Kubeconfig)...).Replace(documented("share.md", "sh", words))
}

var _ = Describe("With Flux on two management clusters", neighbour, func() {
	It("a pool that is made again after its move hands out nothing, even without a manager, and can come back", Serial, func() {
		r, allocations := syncedSite()
		r.createCluster()
		t := r.moving().eagerly().complete()
		t.expectLive(allocations)

		must(r.sync())
		r.expect(ready, isFalse(ippoolv1.ReservedReason, "IPReservation moved-", "10.0.0.10-10.0.0.99"))
		Expect(r.kubectl("check")).To(exitWith(3, ippoolv1.ReservedReason))
		By("making it under another name, while no manager runs")
		restart := withoutManager(running.Source)
		renamed := r.site
		renamed.pool.Name = "renamed"
		renamed.createPool()
		renamed.request("other")
		Eventually(stored(renamed, renamed.claimObject("other"))).Should(HaveField("Finalizers", Not(BeEmpty())))
		Consistently(r.addresses).Should(BeEmpty())
		renamed.remove(renamed.claimObject("other"))
		renamed.remove(renamed.poolObject())
		restart()

		m := t.moving().eagerly()
		m.bothMayServe = true
		m.complete().expectLive(allocations)
		Expect(r.reservedOn(r.namespace)()).To(BeEmpty())
	})

	It("a pool and a template are shared as the page says, and syncs undo nothing", func() {
		f := emptyFleet()
		f.createClass("nodes")
		t := f.on(target)
		Expect(t.EnsureNamespace(ctx, f.namespace)).To(Succeed())
		t.createClass("nodes")
		west, east := f.repository(), t.repository()
		common := []client.Object{f.poolManifest(), f.ippoolObject(), f.newTemplate("nodes", withCarve("from: [10.0.4.0/22], addressCount: 8"))}
		west.commit(common...)
		must(west.sync())
		Expect(f.allocate("vip", viaIPPool)).To(Equal("10.0.0.10"))
		f.launch("west")

		dir := GinkgoT().TempDir()
		names := []string{"NAMESPACE", f.namespace, "vips", f.ippool}
		f.shell("cd "+dir+" && mkdir -p clusters/west clusters/east && set -e\n"+sharing("--count 40", names...), "")
		By("asking for too many, which leaves the files as they are")
		Expect(f.shell("cd "+dir+"\n"+sharing("--count 40", append(names, "512", "99999")...)+"true", "")).To(mention("cannot be split"))
		for side, r := range map[string]repository{"west": west, "east": east} {
			Expect(os.CopyFS(r.dir, os.DirFS(filepath.Join(dir, "clusters", side)))).To(Succeed())
			r.commit(common...)
			must(r.sync())
			// Flux compares two reads, and would take the manager's first marks between them for drift.
			r.expect(ready, isTrue(ippoolv1.ReadyReason))
			Eventually(stored(r.site, r.ippoolObject())).Should(haveAnnotation(ippoolv1.LedgerAnnotation))
			Expect(strings.Split(strings.TrimSpace(must(r.sync())), "\n")).To(And(HaveLen(4), HaveEach(HaveSuffix(" unchanged"))))
		}

		Expect(t.allocate("vip", viaIPPool)).To(Equal("10.0.0.60"))
		Expect(f.allocate("second", viaIPPool)).To(Equal("10.0.0.11"))
		Expect(t.launch("east").slice()).To(ConsistOf("10.0.6.0-10.0.6.7"))
		Expect(f.launch("second").slice()).To(ConsistOf("10.0.4.8-10.0.4.15"))
	})
})
