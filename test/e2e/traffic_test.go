package e2e

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// backlog is how many claims may wait for their addresses.
const backlog = 20

// traffic is claims that are being made on a wrapped pool, one after the other. None is tried twice.
type traffic struct {
	site
	// first has the claims from before.
	first        lab.Allocations
	failedBefore int
	made         atomic.Int64
	refusals     []error
	stop         func()
}

// startTraffic makes claims through an IPPool in a new namespace, until stop is called or the spec is over.
func startTraffic(c *lab.Cluster) *traffic {
	GinkgoHelper()
	s := newSite(c, namespaced)
	return s.startTrafficOn(s.namespace, viaIPPool)
}

func (s site) startTrafficOn(network string, options ...claimOption) *traffic {
	GinkgoHelper()
	t := &traffic{site: s}
	t.createPoolOf("10.0.0.0/18", 16)
	t.putOn(network, t.poolObject())
	t.wrap()
	t.allocateMany("first", 3, viaIPPool)
	t.first, t.failedBefore = must(t.allocations()), t.failedCalls()

	running, cancel := context.WithCancel(ctx)
	var maker sync.WaitGroup
	maker.Go(func() {
		wait.NonSlidingUntil(func() {
			// The provider is kept busy, and never far behind, so that the guard is called throughout.
			if t.made.Load() >= backlog && t.Get(ctx, client.ObjectKey{Namespace: t.namespace, Name: fmt.Sprint("node-", t.made.Load()-backlog)}, &ipamv1.IPAddress{}) != nil {
				return
			}
			if err := t.Create(ctx, t.newClaim(fmt.Sprint("node-", t.made.Load()), options...)); err != nil {
				t.refusals = append(t.refusals, err)
			} else {
				t.made.Add(1)
			}
		}, 30*time.Millisecond, running.Done())
	})
	t.stop = func() { cancel(); maker.Wait() }
	DeferCleanup(t.stop)
	t.goOn(20)
	return t
}

// goOn waits for some more claims to be made.
func (t *traffic) goOn(claims int64) {
	GinkgoHelper()
	Eventually(t.made.Load, "3m").Should(BeNumerically(">=", t.made.Load()+claims))
}

// failedCalls returns how often the API server has refused a write for one of our webhooks, or gone on without its answer.
func (s site) failedCalls() (calls int) {
	GinkgoHelper()
	text := must(must(discovery.NewDiscoveryClientForConfig(s.Config)).RESTClient().Get().AbsPath("/metrics").DoRaw(ctx))
	parser := expfmt.NewTextParser(model.UTF8Validation)
	metrics := must(parser.TextToMetricFamilies(bytes.NewReader(text)))
	Expect(metrics).To(HaveKey("apiserver_admission_webhook_request_total"))
	for _, name := range []string{"apiserver_admission_webhook_rejection_count", "apiserver_admission_webhook_fail_open_count"} {
		for _, series := range metrics[name].GetMetric() {
			if strings.Contains(series.String(), ".ippool.cluster.x-k8s.io") {
				calls += int(series.GetCounter().GetValue())
			}
		}
	}
	return calls
}

// expectServed ends the traffic, and checks that each claim has an IP of its own, and that none has changed.
func (t *traffic) expectServed() {
	GinkgoHelper()
	t.goOn(20)
	t.stop()
	AddReportEntry("traffic", fmt.Sprintf("%d claims, %d refused, %d failed calls", t.made.Load(), len(t.refusals), t.failedCalls()-t.failedBefore))
	claims := len(t.first) + int(t.made.Load())
	Eventually(stored(t.site, t.ippoolObject())).Should(HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(claims))))
	t.expect(ready, isTrue(ippoolv1.ReadyReason))
	all := must(t.allocations())
	Expect(slices.Compact(slices.Sorted(maps.Values(all)))).To(And(HaveLen(claims), Not(ContainElement(""))))
	for claim, ip := range t.first {
		Expect(all[claim]).To(Equal(ip))
	}
}

// expectUndisturbed also checks that no write was refused, and that the guard has seen every address.
func (t *traffic) expectUndisturbed() {
	GinkgoHelper()
	t.expectServed()
	Expect(t.refusals).To(BeEmpty())
	Expect(t.failedCalls()).To(Equal(t.failedBefore))
	for _, address := range must(t.addresses()) {
		Expect(address.Labels).To(HaveKey(ippoolv1.IPLabel), "the guard has passed %s", address.Name)
	}
}
