// Package e2e tests the manager in two real management clusters. Run it with make test-e2e.
//
// Specs run side by side, each in namespaces of its own. Serial ones have the clusters to themselves:
// they stop a manager, change CRDs, or use cluster-scoped pools, which every move copies.
package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var (
	ctx            = context.Background()
	tools          lab.Tools
	source, target *lab.Cluster
	// running is set in the first process only, which is where Serial specs run.
	running *lab.Lab
)

// mainJob marks the one spec of each main job that make test runs.
var mainJob = Label("main")

// These mark the specs that need the programs of make test-neighbours, and of make test-extras.
var neighbour, extra = Label("neighbour"), Label("extra")

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "IPPool")
}

var _ = SynchronizedBeforeSuite(func(ctx SpecContext) []byte {
	var err error
	running, err = lab.Start(ctx)
	Expect(err).NotTo(HaveOccurred())
	return []byte(running.Dir)
}, func(dir []byte) {
	tools = must(lab.FindTools())
	source = must(lab.Connect(filepath.Join(string(dir), "source", "kubeconfig")))
	target = must(lab.Connect(filepath.Join(string(dir), "target", "kubeconfig")))
})

// sitesOfSpec are the names that newSite has given out in the running spec.
var sitesOfSpec []string

var _ = BeforeEach(func() { sitesOfSpec = nil })

var _ = SynchronizedAfterSuite(func() {}, func() {
	if running != nil {
		running.KeepFiles = true
		Expect(running.Stop()).To(Succeed())
	}
})

var _ = ReportAfterSuite("logs", func(report Report) {
	switch {
	case running == nil:
	case report.SuiteSucceeded:
		Expect(os.RemoveAll(running.Dir)).To(Succeed())
	default:
		_, _ = os.Stdout.WriteString("The management clusters' logs are in " + running.Dir + "\n")
	}
})

// Ginkgo's summary has only the places of the failures, and CI may keep only the end of the output.
var _ = ReportAfterSuite("failures", func(report Report) {
	for _, spec := range report.SpecReports.WithState(types.SpecStateFailureStates) {
		fmt.Printf("%s\n%s\n", spec.FailureLocation(), gist(spec.FailureMessage()))
	}
})

// gist returns the first lines of a failure's message, and those in which a program reports an error.
func gist(message string) string {
	const firstLines, width = 6, 400
	var kept []string
	for i, line := range strings.Split(message, "\n") {
		if i < firstLines || strings.HasPrefix(strings.ToLower(line), "error: ") {
			kept = append(kept, fmt.Sprintf("  %.*s", width, line))
		}
	}
	return strings.Join(kept, "\n")
}

// needsControllerManager skips a spec that relies on garbage collection if there is none, and fails it in CI.
func needsControllerManager() {
	GinkgoHelper()
	const why = "KUBEBUILDER_ASSETS has no kube-controller-manager, so nothing collects garbage"
	switch {
	case tools.HasControllerManager():
	case os.Getenv("CI") != "":
		Fail(why)
	default:
		Skip(why)
	}
}

// inOwnLab makes source and target two new management clusters, until the spec is over.
func inOwnLab() {
	GinkgoHelper()
	own, shared := must(lab.Start(ctx)), [2]*lab.Cluster{source, target}
	source, target = own.Source.Cluster, own.Target.Cluster
	DeferCleanup(func() {
		source, target = shared[0], shared[1]
		if own.KeepFiles = CurrentSpecReport().Failed(); own.KeepFiles {
			AddReportEntry("The logs of its own management clusters are in " + own.Dir)
		}
		Expect(own.Stop()).To(Succeed())
	})
}

// withoutManager kills a side's IPPool manager. It runs again once restart is called or the spec is over.
func withoutManager(m *lab.ManagementCluster) (restart func(flags ...string)) {
	GinkgoHelper()
	Expect(m.KillManager()).To(Succeed())
	// Most specs have the same range on networks of their own, and while no manager runs a reservation holds on every network.
	var reservations ippoolv1.IPReservationList
	Expect(m.List(ctx, &reservations)).To(Succeed())
	for _, reservation := range reservations.Items {
		network := reservation.Labels[ippoolv1.NetworkLabel]
		if !slices.ContainsFunc(sitesOfSpec, func(site string) bool { return strings.HasPrefix(network, site) }) {
			Expect(client.IgnoreNotFound(m.Delete(ctx, &reservation))).To(Succeed())
		}
	}
	DeferCleanup(func() {
		Expect(m.KillManager()).To(Succeed())
		Expect(m.StartManager(ctx)).To(Succeed())
	})
	return func(flags ...string) {
		GinkgoHelper()
		Expect(m.StartManager(ctx, flags...)).To(Succeed())
	}
}

// withoutLeader has the source's manager serve its webhooks and run no controller, until lead is called or the spec is over.
func withoutLeader() (lead func()) {
	GinkgoHelper()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: lab.ManagerNamespace, Name: "ippool-manager"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another manager"), LeaseDurationSeconds: new(int32(3600))},
	}
	restart := withoutManager(running.Source)
	Expect(client.IgnoreNotFound(source.Delete(ctx, lease))).To(Succeed())
	Expect(source.Create(ctx, lease)).To(Succeed())
	DeferCleanup(source.Delete, ctx, lease)
	restart("--leader-elect")
	return func() {
		GinkgoHelper()
		Expect(running.Source.KillManager()).To(Succeed())
		restart()
	}
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
