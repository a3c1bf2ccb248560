package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// series returns the source manager's gauges about the site's namespace, as in "ippool_claims pool pending".
func (s site) series() (map[string]float64, error) {
	Expect(CurrentSpecReport().IsSerial).To(BeTrue(), "only a Serial spec is sure to run in the process that has the manager")
	families, err := running.Source.Manager.Metrics(ctx)
	out := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			key := []string{name}
			for _, label := range metric.GetLabel() {
				key = append(key, label.GetValue())
			}
			if i := slices.Index(key, s.namespace); i >= 0 {
				out[strings.Join(slices.Delete(key, i, i+1), " ")] = metric.GetGauge().GetValue()
			}
		}
	}
	return out, err
}

var _ = Describe("Monitoring", Label("plugin"), func() {
	It("exports every metric that an alert or the dashboard names, for as long as the pool exists", Serial, func() {
		needsControllerManager()
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.AddressCount = 1 })
		s := f.launch("prod")
		unused := f.claimTemplate("api", claimSpec{})
		Expect(f.Create(ctx, unused)).To(Succeed())
		s.allocate("node", viaIPPool, ownedByCluster)
		s.request("starved", ownedByCluster)
		Eventually(s.series).Should(And(
			HaveKeyWithValue("ippool_addresses prod-nodes free", 0.0), HaveKeyWithValue("ippool_claims prod-nodes pending", 1.0),
			HaveKeyWithValue("ippool_oldest_pending_claim_age_seconds prod-nodes", BeNumerically(">", 0)),
			HaveKeyWithValue("ippool_condition prod-nodes Exhausted False Ready", 1.0), HaveKeyWithValue("ippool_held prod-nodes", 0.0),
			HaveKeyWithValue("ippool_template_addresses nodes free", 1021.0), HaveKeyWithValue("ippool_claim_template_clusters api waiting", 0.0),
			HaveKeyWithValue("ippool_template_subnet_addresses nodes carved default", 1.0), HaveKeyWithValue("ippool_template_room_for_clusters nodes", 1021.0)))

		monitoring := must(exec.Command(tools.Kustomize, "build", filepath.Join(tools.Repository, "config", "monitoring")).Output())
		exported := must(running.Source.Manager.Metrics(ctx))
		named := regexp.MustCompile(`\bippool_\w+`).FindAllString(string(monitoring), -1)
		Expect(named).To(ContainElements("ippool_hold_age_seconds", "ippool_redirects_total"))
		for _, name := range named {
			Expect(exported).To(HaveKey(name))
		}
		for _, controller := range []string{"ippool", "cluster", "ippooltemplate"} {
			Expect(exported["controller_runtime_reconcile_total"].GetMetric()).To(ContainElement(HaveField("GetLabel()", ContainElement(HaveField("GetValue()", controller)))))
		}
		runbook := strings.ToLower(string(must(os.ReadFile(filepath.Join(tools.Repository, "docs", "operations.md")))))
		for _, link := range regexp.MustCompile(`operations\.md#(\w+)`).FindAllStringSubmatch(string(monitoring), -1) {
			Expect(runbook).To(ContainSubstring("### " + link[1] + "\n"))
		}

		s.annotate(s.ippoolObject(), ippoolv1.LedgerAnnotation, "damaged")
		Eventually(s.series).Should(And(HaveKeyWithValue("ippool_held prod-nodes", 1.0), HaveKeyWithValue("ippool_hold_age_seconds prod-nodes", BeNumerically(">", 0))))
		s.overrideHold()

		f.remove(f.cluster("prod"))
		f.remove(f.template("nodes"))
		f.remove(unused)
		Eventually(s.series).Should(BeEmpty())
	})

	It("tells a claim why it waits, once for each reason", func() {
		s := emptySite(namespaced)
		s.createPoolOf("10.0.0.10-10.0.0.11", 24)
		s.wrap()
		s.allocate("first")
		// The pool runs out only once the manager has seen that address, or it could take the first claim for starved.
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(1))))
		s.patch(s.poolObject(), `{"spec":{"excludedAddresses":["10.0.0.11"]}}`)
		s.awaitProvider()
		s.request("starved")
		exhausted := mention("starved WaitingForAddress", "no free address")
		Eventually(s.claimNotes).Should(ConsistOf(exhausted))
		s.setPaused(s.ippoolObject(), true)
		Eventually(s.claimNotes).Should(ConsistOf(exhausted, mention("starved", "is paused", "IPPool pool")))
	})
})

var _ = Describe("The manager", Label("plugin"), Serial, func() {
	It("exports the truth while a status cannot be written", func() {
		s := wrappedSite(namespaced)
		s.enforcePolicy(`{apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [ippools/status]}`,
			`{expression: "false"}`)
		Eventually(func() error { return s.Status().Update(ctx, get(s, s.ippoolObject()), client.DryRunAll) }).Should(MatchError(mention("ValidatingAdmissionPolicy")))

		s.allocate("node")
		s.setPaused(s.ippoolObject(), true)
		Eventually(stored(s, s.poolObject())).Should(bePaused())
		Eventually(s.series).Should(HaveKeyWithValue("ippool_claims pool bound", 1.0))
		Consistently(s.series).Should(HaveKey("ippool_condition pool NotPaused False Paused"))
		s.liftPolicy()
		Eventually(s.series).Should(HaveKey("ippool_condition pool PausedBySpec True Paused"))
	})

	It("logs who had which IP, through a restart and a move", func() {
		s := clusterSite(namespaced)
		history := func(side string) func() []string {
			return func() []string {
				log := string(must(os.ReadFile(filepath.Join(running.Dir, side, "ippool.log"))))
				_, query, _ := strings.Cut(documented("operations.md", "sh", "IP (bound|released)"), "|\n")
				return strings.FieldsFunc(s.shell("grep -F "+s.namespace+" | "+strings.ReplaceAll(query, "10.20.0.11", "10.0.0.10")+"true", log), func(r rune) bool { return r == '\n' })
			}
		}
		s.allocate("first", ownedByCluster)
		s.awaitRecord("first")
		s.remove(s.claimObject("first"))
		s.awaitProvider()
		Eventually(history("source")).Should(HaveLen(2))
		restart := withoutManager(running.Source)
		Expect(s.allocate("second", ownedByCluster)).To(Equal("10.0.0.10"))
		restart()
		s.awaitRecord("second")
		Eventually(history("source")).Should(HaveLen(3))
		Expect(running.Source.KillManager()).To(Succeed())
		restart()

		t := s.moving().eagerly().complete()
		t.expect(ready, isTrue(ippoolv1.ReadyReason))
		t.remove(t.claimObject("second"))
		Eventually(history("target")).Should(HaveExactElements(mention("IP released", `claim="second"`)))
		Expect(history("source")()).To(HaveExactElements(
			mention("IP bound", `claim="first" owner="Cluster/prod" cluster="prod"`), mention("IP released", `claim="first"`), mention("IP bound", `claim="second"`)))
	})
})
