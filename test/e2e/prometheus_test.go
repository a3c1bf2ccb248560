package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	prometheusapi "github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	sigsyaml "sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

func monitoringManifests() []unstructured.Unstructured {
	GinkgoHelper()
	return must(yaml.ToUnstructured(must(exec.Command(tools.Kustomize, "build", filepath.Join(tools.Repository, "config", "monitoring")).Output())))
}

// monitoring returns the object of that kind in config/monitoring.
func monitoring(kind string) *unstructured.Unstructured {
	GinkgoHelper()
	objects := monitoringManifests()
	return &objects[slices.IndexFunc(objects, func(obj unstructured.Unstructured) bool { return obj.GetKind() == kind })]
}

// startPrometheus has Prometheus evaluate our rules, and scrape the source's manager as our ServiceMonitor asks:
// over TLS, and as the ServiceAccount whose token it names.
func (s site) startPrometheus() prometheusv1.API {
	GinkgoHelper()
	dir, token := GinkgoT().TempDir(), monitoring("Secret")
	Expect(must(sigsyaml.Marshal(monitoring("ServiceMonitor").Object["spec"]))).To(And(ContainSubstring("name: "+token.GetName()), Not(ContainSubstring("File"))))
	for _, kind := range []string{"ServiceAccount", "ClusterRole", "ClusterRoleBinding"} {
		Expect(s.Create(ctx, monitoring(kind))).To(Succeed())
	}
	account := must(s.As(ctx, client.ObjectKey{Namespace: token.GetNamespace(), Name: token.GetAnnotations()[corev1.ServiceAccountNameKey]}, filepath.Join(dir, "kubeconfig")))
	Expect(os.WriteFile(filepath.Join(dir, "rules.yaml"), must(sigsyaml.Marshal(monitoring("PrometheusRule").Object["spec"])), 0o600)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "prometheus.yaml"), fmt.Appendf(nil, `global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs:
- job_name: manager
  scheme: https
  honor_labels: true
  authorization: {credentials: %q}
  tls_config: {insecure_skip_verify: true}
  static_configs: [{targets: [%q], labels: {namespace: %s}}]`,
		account.Config.BearerToken, running.Source.Manager.DiagnosticsAddress(), lab.ManagerNamespace), 0o600)).To(Succeed())

	server := must(tools.StartPrometheus(ctx, dir))
	DeferCleanup(server.Stop)
	return prometheusv1.NewAPI(must(prometheusapi.NewClient(prometheusapi.Config{Address: "http://" + server.Address})))
}

func dashboardQueries() (queries []string) {
	GinkgoHelper()
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	Expect(sigsyaml.Unmarshal(must(os.ReadFile(filepath.Join(tools.Repository, "config", "monitoring", "dashboard.json"))), &dashboard)).To(Succeed())
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

var _ = Describe("Prometheus", extra, Serial, func() {
	It("scrapes the manager, has data for every panel, and raises the alerts, that of a manager which is down included", func() {
		withoutManager(running.Source)("--insecure-diagnostics=false")
		f := bareFleet(func(t *ippoolv1.IPPoolTemplate) { t.Spec.Carve.AddressCount = 1 })
		full, held := f.launch("prod"), f.launch("held")
		Expect(f.Create(ctx, f.claimTemplate("api", claimSpec{}))).To(Succeed())
		twin := f.stamped("twin")
		// The guard would keep an in-cluster pool from handing the IP out again.
		twin.pool.Kind = lazy
		ip := full.allocate("node", viaIPPool)
		full.request("starved")
		twin.createPoolOf(ip, 16)
		twin.allocate("duplicate")
		held.annotate(held.ippoolObject(), ippoolv1.LedgerAnnotation, "damaged")
		prometheus := f.startPrometheus()

		Expect(dashboardQueries()).NotTo(BeEmpty())
		for _, query := range dashboardQueries() {
			Eventually(func() (model.Value, error) {
				result, _, err := prometheus.Query(ctx, strings.NewReplacer("$namespace", f.namespace, "$__rate_interval", "1m").Replace(query), time.Now())
				return result, err
			}).ShouldNot(BeEmpty(), query)
		}
		// An alert is pending from the moment that its expression holds. test/alerts checks when each fires.
		raised := func() (names []string, err error) {
			result, err := prometheus.Alerts(ctx)
			for _, alert := range result.Alerts {
				if namespace := string(alert.Labels["namespace"]); namespace == f.namespace || namespace == "" {
					names = append(names, strings.TrimSpace(string(alert.Labels[model.AlertNameLabel]+" "+alert.Labels["name"])))
				}
			}
			return names, err
		}
		// The twin has no IPPool, so a move would lose its claim.
		Eventually(raised).Should(ConsistOf("IPPoolNearlyFull prod-nodes", "IPPoolDuplicateIP prod-nodes", "IPPoolOverlapping prod-nodes", "IPPoolHeldTooLong held-nodes",
			"IPPoolNotMovable prod-nodes", "IPPoolNotMovable held-nodes"))
		Expect(must(prometheus.Rules(ctx)).Groups).To(ConsistOf(HaveField("Rules", HaveEach(HaveField("Health", BeEquivalentTo(prometheusv1.RuleHealthGood))))))

		Expect(running.Source.KillManager()).To(Succeed())
		Eventually(raised).Should(ConsistOf("IPPoolManagerDown"))
	})
})
