package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

const patience = 5 * time.Minute

// samples are durations in milliseconds, or ratios of durations.
type samples []float64

func (s *samples) add(d time.Duration) {
	*s = append(*s, d.Seconds()*1000)
}

// percentile goes by the nearest rank.
func (s samples) percentile(p float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

// stopwatch notes when each object of a kind is first seen to pass a test.
type stopwatch struct {
	stop func()
	// passed has a channel for each name, which gets the time.
	passed sync.Map
}

func startWatch(ctx context.Context, c *lab.Cluster, kind schema.GroupVersionKind, namespace string, test func(metav1.Object) bool) (*stopwatch, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	w, err := c.Watch(ctx, list, client.InNamespace(namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	if err != nil {
		return nil, err
	}
	s := &stopwatch{stop: w.Stop}
	go func() {
		for event := range w.ResultChan() {
			if obj, ok := event.Object.(metav1.Object); ok && test(obj) {
				select {
				case s.slot(client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetName()}) <- time.Now():
				default:
				}
			}
		}
	}()
	return s, nil
}

func exists(metav1.Object) bool { return true }

func (s *stopwatch) slot(key client.ObjectKey) chan time.Time {
	slot, _ := s.passed.LoadOrStore(key, make(chan time.Time, 1))
	return slot.(chan time.Time)
}

// measure returns the time from the start of act until all of the objects have passed.
func (s *stopwatch) measure(ctx context.Context, act func() error, keys ...client.ObjectKey) (longest time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start := time.Now()
	if err := act(); err != nil {
		return 0, err
	}
	for _, key := range keys {
		select {
		case at := <-s.slot(key):
			longest = max(longest, at.Sub(start))
		case <-ctx.Done():
			return 0, fmt.Errorf("waiting for %s: %w", key, ctx.Err())
		}
	}
	return longest, nil
}

// reading is the manager's metrics at one moment.
type reading map[string]*dto.MetricFamily

// sum adds up the series of a metric that have all of the label values.
func (r reading) sum(name string, values ...string) (total float64) {
	for _, m := range r[name].GetMetric() {
		if !slices.ContainsFunc(values, func(value string) bool {
			return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value })
		}) {
			total += m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return total
}

// writes counts the manager's requests that are not reads, events included.
func (r reading) writes() float64 {
	return r.sum("rest_client_requests_total") - r.sum("rest_client_requests_total", "GET")
}

// until reads the manager's metrics at an interval until they pass a test.
func until(ctx context.Context, m *lab.ManagementCluster, interval time.Duration, test func(reading) bool) (last reading, err error) {
	err = wait.PollUntilContextTimeout(ctx, interval, patience, true, func(ctx context.Context) (bool, error) {
		last, err = m.Manager.Metrics(ctx)
		return err == nil && test(last), err
	})
	return last, err
}

// atRest waits until the manager has an empty queue and has written nothing for three seconds.
func atRest(ctx context.Context, m *lab.ManagementCluster) (reading, error) {
	writes := -1.0
	return until(ctx, m, 3*time.Second, func(r reading) bool {
		before := writes
		writes = r.writes()
		return writes == before && r.sum("workqueue_depth") == 0
	})
}

// usage is what a process has cost so far: CPU seconds, and the peak of its resident memory in MiB.
type usage struct{ cpu, peak float64 }

func usageOf(m *lab.ManagementCluster, r reading) (usage, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Manager.PID()))
	if err != nil {
		return usage{}, err
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, err = fmt.Sscan(line, &kiB)
	return usage{cpu: r.sum("process_cpu_seconds_total"), peak: kiB / 1024}, err
}

// collectGarbage has the API server run a collection, and returns when that is over.
func collectGarbage(ctx context.Context, c *lab.Cluster) error {
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	if _, err := server.RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(ctx); err != nil {
		return fmt.Errorf("collecting the API server's garbage: %w", err)
	}
	return nil
}

// quiet waits until nothing writes to the clusters, so that one measurement does not pay for the last.
func quiet(ctx context.Context, clusters ...*lab.ManagementCluster) error {
	var last string
	return wait.PollUntilContextTimeout(ctx, 2500*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		before := last
		last = ""
		for _, m := range clusters {
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(ippoolKind)
			// A list's version is that of the whole store.
			if err := m.List(ctx, list, client.InNamespace(metav1.NamespaceDefault), client.Limit(1)); err != nil {
				return false, err
			}
			last += list.ResourceVersion + " "
		}
		return last == before, nil
	})
}
