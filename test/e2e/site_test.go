package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

const (
	ipamGroup  = "ipam.cluster.x-k8s.io"
	namespaced = "InClusterIPPool"
	global     = "GlobalInClusterIPPool"
	lazy       = standin.LazyPool
	globalLazy = standin.GlobalLazyPool

	ready   = ippoolv1.ReadyCondition
	paused  = ippoolv1.PausedCondition
	movable = ippoolv1.MovableCondition
)

// site is a namespace in one management cluster, with the names of a pool and of its IPPool.
type site struct {
	*lab.Cluster
	namespace string
	pool      ipamv1.IPPoolReference
	ippool    string
}

// emptySite returns a new namespace on the source, in which nothing exists yet.
func emptySite(kind string) site {
	GinkgoHelper()
	s := newSite(source, kind)
	Expect(s.EnsureNamespace(ctx, s.namespace)).To(Succeed())
	By("working in namespace " + s.namespace)
	return s
}

// newSite returns names that no other site has.
func newSite(c *lab.Cluster, kind string) site {
	name := "site-" + rand.String(6)
	sitesOfSpec = append(sitesOfSpec, name)
	return site{Cluster: c, namespace: name, ippool: "pool", pool: ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: kind, Name: name + "-range"}}
}

// wrappedSite returns a new namespace with a pool and a Ready IPPool.
func wrappedSite(kind string) site {
	GinkgoHelper()
	s := emptySite(kind)
	s.createPool()
	s.wrap()
	return s
}

// clusterSite returns a wrappedSite that has a Cluster as well.
func clusterSite(kind string) site {
	GinkgoHelper()
	s := wrappedSite(kind)
	s.createCluster()
	return s
}

// neighbour returns another namespace, with a Cluster, that may use the same cluster-scoped pool.
func (s site) neighbour() site {
	GinkgoHelper()
	other := emptySite(s.pool.Kind)
	other.pool = s.pool
	other.createCluster()
	return other
}

// on returns the same names in another management cluster.
func (s site) on(c *lab.Cluster) site {
	s.Cluster = c
	return s
}

func (s site) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s site) poolObject() *unstructured.Unstructured {
	pool := &unstructured.Unstructured{}
	pool.SetGroupVersionKind(inclusterv1.GroupVersion.WithKind(s.pool.Kind))
	if s.pool.APIGroup == metal3.Group {
		pool.SetGroupVersionKind(metal3.WithKind(s.pool.Kind))
	}
	pool.SetName(s.pool.Name)
	if !strings.HasPrefix(s.pool.Kind, "Global") {
		pool.SetNamespace(s.namespace)
	}
	return pool
}

func (s site) ippoolObject() *ippoolv1.IPPool {
	return &ippoolv1.IPPool{ObjectMeta: s.named(s.ippool), Spec: ippoolv1.IPPoolSpec{
		ProviderRef: ippoolv1.ProviderReference{APIVersion: s.pool.APIGroup + "/v1alpha2", Kind: s.pool.Kind, Name: s.pool.Name},
	}}
}

func (s site) clusterObject() *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: s.named(standin.ClusterName)}
}

func (s site) claimObject(name string) *ipamv1.IPAddressClaim {
	return &ipamv1.IPAddressClaim{ObjectMeta: s.named(name)}
}

func (s site) addressObject(name string) *ipamv1.IPAddress {
	return &ipamv1.IPAddress{ObjectMeta: s.named(name)}
}

func (s site) namespaceObject() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
}

// get returns the stored version of obj.
func get[T client.Object](s site, obj T) T {
	GinkgoHelper()
	return must(stored(s, obj)())
}

// stored returns a function for Eventually that reads obj.
func stored[T client.Object](s site, obj T) func() (T, error) {
	return func() (T, error) {
		out := obj.DeepCopyObject().(T)
		if _, generic := client.Object(out).(*unstructured.Unstructured); !generic {
			// Decoding into a copy would keep the fields that the stored object lacks.
			out = must(s.Scheme().New(must(s.GroupVersionKindFor(obj)))).(T)
		}
		return out, s.Get(ctx, client.ObjectKeyFromObject(obj), out)
	}
}

// listAndWatch fills list from the namespace, and watches for what comes after.
func (s site) listAndWatch(list client.ObjectList) watch.Interface {
	GinkgoHelper()
	Expect(s.List(ctx, list, client.InNamespace(s.namespace))).To(Succeed())
	return must(s.Watch(ctx, list, client.InNamespace(s.namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}))
}

func (s site) patch(obj client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(s.Patch(ctx, obj, client.RawPatch(apitypes.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}

func (s site) annotate(obj client.Object, key, value string) {
	GinkgoHelper()
	s.patch(obj, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

func (s site) label(obj client.Object, key string) {
	GinkgoHelper()
	s.patch(obj, `{"metadata":{"labels":{%q:""}}}`, key)
}

func (s site) removePause(obj client.Object) {
	GinkgoHelper()
	s.patch(obj, `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PausedAnnotation)
}

// dropAnnotations returns what admission makes of an update without annotations. Unlike a PUT, it cannot conflict.
func (s site) dropAnnotations(obj client.Object) client.Object {
	GinkgoHelper()
	s.patch(obj, `{"metadata":{"annotations":null}}`)
	return obj
}

func (s site) setPaused(obj client.Object, value bool) {
	GinkgoHelper()
	s.patch(obj, `{"spec":{"paused":%t}}`, value)
}

// remove deletes obj and waits until it is gone.
func (s site) remove(obj client.Object) {
	GinkgoHelper()
	Expect(s.Delete(ctx, obj)).To(Succeed())
	s.expectGone(obj)
}

func (s site) expectGone(obj client.Object) {
	GinkgoHelper()
	Eventually(func() error { _, err := stored(s, obj)(); return err }).Should(MatchError(ContainSubstring("not found")))
}

func (s site) createPool() {
	GinkgoHelper()
	s.createPoolOf("10.0.0.10-10.0.0.99", 24)
}

// createPoolOf creates the concrete pool, on a network that the site has to itself.
// A finalizer that is added later could be lost to the provider, which writes its own with no lock.
func (s site) createPoolOf(addresses string, prefix int, finalizers ...string) {
	GinkgoHelper()
	Expect(s.EnsureNamespace(ctx, s.namespace)).To(Succeed())
	Expect(s.ApplyYAML(ctx, s.poolObject().GetNamespace(), fmt.Appendf(nil,
		"apiVersion: %s/v1alpha2\nkind: %s\nmetadata: {name: %s, labels: {%s: %s}, finalizers: [%s]}\nspec: {addresses: [%q], prefix: %d}",
		ipamGroup, s.pool.Kind, s.pool.Name, ippoolv1.NetworkLabel, s.namespace, strings.Join(finalizers, ","), addresses, prefix))).To(Succeed())
}

func (s site) wrap() {
	GinkgoHelper()
	Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
	s.expect(ready, isTrue(ippoolv1.ReadyReason))
}

func (s site) createCluster() {
	GinkgoHelper()
	s.applyOnNetwork(standin.Cluster)
}

// applyOnNetwork applies manifests, and puts their Clusters on the site's network. Otherwise their IPs would be taken in every spec.
func (s site) applyOnNetwork(manifests []byte) {
	GinkgoHelper()
	objects := must(yaml.ToUnstructured(manifests))
	for i := range objects {
		if objects[i].GetKind() == clusterv1.ClusterKind {
			Expect(unstructured.SetNestedField(objects[i].Object, s.namespace, "metadata", "labels", ippoolv1.NetworkLabel)).To(Succeed())
		}
	}
	Expect(s.ApplyYAML(ctx, s.namespace, must(yaml.FromUnstructured(objects)))).To(Succeed())
}

// putOn labels an object with a network.
func (s site) putOn(network string, obj client.Object) {
	GinkgoHelper()
	s.patch(obj, `{"metadata":{"labels":{%q:%q}}}`, ippoolv1.NetworkLabel, network)
}

// condition returns a function for Eventually that reads one of the IPPool's conditions.
func (s site) condition(conditionType string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		ippool, err := stored(s, s.ippoolObject())()
		if c := meta.FindStatusCondition(ippool.Status.Conditions, conditionType); c != nil && c.ObservedGeneration == ippool.Generation {
			return *c, err
		}
		return metav1.Condition{}, err
	}
}

func (s site) expect(conditionType string, matcher types.GomegaMatcher) {
	GinkgoHelper()
	Eventually(s.condition(conditionType)).Should(matcher, "the %s condition", conditionType)
}

func isTrue(reason string, mentions ...string) types.GomegaMatcher {
	return is(metav1.ConditionTrue, reason, mentions...)
}

func isFalse(reason string, mentions ...string) types.GomegaMatcher {
	return is(metav1.ConditionFalse, reason, mentions...)
}

func is(status metav1.ConditionStatus, reason string, mentions ...string) types.GomegaMatcher {
	return And(HaveField("Reason", reason), HaveField("Status", status), HaveField("Message", mention(mentions...)))
}

func mention(texts ...string) types.GomegaMatcher {
	var all []types.GomegaMatcher
	for _, text := range texts {
		all = append(all, ContainSubstring(text))
	}
	return And(all...)
}

func haveAnnotation(key string) types.GomegaMatcher {
	return HaveField("GetAnnotations()", HaveKey(key))
}

func bePaused() types.GomegaMatcher {
	return haveAnnotation(clusterv1.PausedAnnotation)
}

// marksOn returns the labels and annotations of obj that the manager put there.
func marksOn(obj client.Object) []string {
	var marks []string
	for _, keys := range []map[string]string{obj.GetLabels(), obj.GetAnnotations()} {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if strings.HasPrefix(key, "ippool.cluster.x-k8s.io/") && key != ippoolv1.NetworkLabel || keys[key] == ippoolv1.ManagedValue {
				marks = append(marks, key)
			}
		}
	}
	return marks
}

func (s site) allEvents() ([]eventsv1.Event, error) {
	var events eventsv1.EventList
	err := s.List(ctx, &events, client.InNamespace(s.namespace))
	return events.Items, err
}

// claimNotes returns the events about claims, each as its claim, its reason and its text.
func (s site) claimNotes() (notes []string, err error) {
	events, err := s.allEvents()
	for _, e := range events {
		if e.Regarding.Kind == "IPAddressClaim" {
			notes = append(notes, e.Regarding.Name+" "+e.Reason+" "+e.Note)
		}
	}
	return notes, err
}

// events returns the reasons of the events about the IPPool.
func (s site) events() ([]string, error) {
	events, err := s.allEvents()
	var reasons []string
	for _, e := range events {
		if e.Regarding.Kind == ippoolv1.IPPoolKind && e.Regarding.Name == s.ippool {
			reasons = append(reasons, e.Reason)
		}
	}
	return reasons, err
}

func (s site) has(obj client.Object) bool {
	GinkgoHelper()
	_, err := stored(s, obj)()
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	return err == nil
}
