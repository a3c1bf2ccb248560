package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// survive runs clusterctl, and suspends it for as long as meanwhile takes, at its first request that matches.
// It is then left to go on until a policy refuses it, and its output is returned.
func (m mover) survive(suspendAt func(lab.Request) bool, meanwhile func()) string {
	GinkgoHelper()
	m.awaitMovable()
	var once sync.Once
	m = m.eagerly()
	m.hooks = append(m.hooks, func(req lab.Request) bool {
		if suspendAt(req) {
			once.Do(meanwhile)
		}
		return true
	})
	output, err := runClusterctl(lab.Move{
		Namespace: m.namespace, From: source, To: target, Before: m.runHooks,
		// It would try again for most of a minute.
		OnLine: func(line string) bool { return !strings.Contains(line, "ValidatingAdmissionPolicy") },
	})
	Expect(err).To(MatchError(lab.ErrKilled), output)
	return output
}

// beginsToDelete matches the request that annotates an address, which is the first kind to go.
func beginsToDelete(req lab.Request) bool {
	return req.Cluster == source && req.Is(http.MethodPatch, "ipaddresses")
}

var _ = Describe("A clusterctl that lives on through an abort", Label("move", "plugin"), func() {
	abort := func(s site) func() {
		return func() { Expect(s.recoverMove("--abort", "--yes")).To(exitWith(0, "is on the source")) }
	}
	expectWhole := func(s site, before lab.Allocations) {
		GinkgoHelper()
		Expect(get(s, s.clusterObject()).DeletionTimestamp).To(BeNil())
		s.expectLive(before)
		Expect(s.moving().destination().serves()).To(BeFalse())
	}

	It("deletes nothing on the source, and the next move is whole", mainJob, func() {
		s, before := busySite(namespaced)

		output := s.moving().survive(beginsToDelete, abort(s))

		Expect(output).To(mention("the move of this namespace was aborted", "kubectl ippool recover"))
		expectWhole(s, before)
		s.on(target).expectEmpty()
		Expect(s.kubectl("check")).To(exitWith(0))
		s.moving().eagerly().complete().expectLive(before)
	})

	It("deletes nothing while the IPPool is paused afterwards, as kubectl ippool move pauses it", func() {
		s, before := busySite(namespaced)
		s.moving().survive(beginsToDelete, func() {
			abort(s)()
			s.annotate(s.ippoolObject(), clusterv1.PausedAnnotation, ippoolv1.MovePause)
			Eventually(stored(s, s.ippoolObject())).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
			Expect(get(s, s.ippoolObject()).Labels).To(HaveKey(ippoolv1.MoveAbortedLabel))
		})
		Expect(s.allocations()).To(Equal(before))
		Expect(s.moveByPlugin("--yes")).To(exitWith(0))
		s.on(target).expectLive(before)
	})

	It("deletes nothing between the removal of the copies and the unpausing", func() {
		s, before := busySite(namespaced)

		s.moving().survive(beginsToDelete, func() {
			Expect(s.killedAfter(12, "recover", "--abort")).To(BeTrue())
			Expect(len(must(s.on(target).addresses()))).To(BeNumerically("<", len(before)))
		})

		abort(s)()
		expectWhole(s, before)
	})

	It("deletes nothing on a source that was unpaused by hand, although its manager is down", Serial, func() {
		s, before := busySite(namespaced)
		var restart func(...string)

		s.moving().survive(beginsToDelete, func() {
			s.rollBack()
			s.expectLive(before)
			Eventually(func() error {
				return s.Patch(ctx, s.clusterObject(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
					`{"metadata":{"annotations":{%q:""}}}`, clusterctlv1.DeleteForMoveAnnotation)), client.DryRunAll)
			}).Should(MatchError(mention("was aborted")), "the API server has seen the label")
			restart = withoutManager(running.Source)
		})

		restart()
		expectWhole(s, before)
	})

	It("does not start the Cluster on the target as well", func() {
		s, before := busySite(namespaced)
		hasPaused := false
		readsToCopy := func(req lab.Request) bool {
			hasPaused = hasPaused || req.Is(http.MethodPatch, "clusters")
			return hasPaused && req.Cluster == source && req.Is(http.MethodGet, "clusters")
		}

		output := s.moving().survive(readsToCopy, abort(s))

		Expect(output).To(mention("spec.paused is not set"))
		Expect(s.on(target).has(s.clusterObject())).To(BeFalse())
		expectWhole(s, before)
		abort(s)()
		s.on(target).expectEmpty()
	})

	It("leaves everything on one side, if the two run at once", func() {
		s, before := busySite(namespaced)
		aborted := make(chan outcome, 1)
		s.awaitMovable()
		m := s.moving().eagerly().at(len(before), http.MethodPost, "ipaddressclaims", func() bool {
			go func() {
				defer GinkgoRecover()
				aborted <- s.recoverMove("--abort", "--yes")
			}()
			return true
		})

		output, err := runClusterctl(lab.Move{Namespace: s.namespace, From: source, To: target, Before: m.runHooks, OnLine: func(line string) bool {
			return !strings.Contains(line, "Retrying with backoff") || strings.Contains(line, "block-move")
		}})

		if out := <-aborted; out.Code == 0 {
			Expect(err).To(HaveOccurred(), output)
			expectWhole(s, before)
		} else {
			s.finishByRecover().expectLive(before)
		}
	})
})

// standInForCleanUp installs a kind that moves, and acts as its controller: it keeps its finalizer on every object, and
// cleans up outside once one is deleted, unless that has the pause annotation. It returns where it has cleaned up.
func (s site) standInForCleanUp(kind schema.GroupVersionKind, pause string) (cleanedUp func() []string) {
	GinkgoHelper()
	const finalizer = "example.com/clean-up"
	var mu sync.Mutex
	var sides []string
	for name, side := range map[string]*lab.Cluster{"source": source, "target": target} {
		crd := standin.CRD(kind)
		crd.Labels = map[string]string{clusterctlv1.ClusterctlLabel: ""}
		Expect(side.Create(ctx, crd)).To(Succeed())
		DeferCleanup(s.on(side).remove, crd)
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		Eventually(side.List).WithArguments(ctx, list).Should(Succeed())
		w := s.on(side).listAndWatch(list)
		DeferCleanup(w.Stop)
		go func() {
			for event := range w.ResultChan() {
				obj, ok := event.Object.(*unstructured.Unstructured)
				if !ok || event.Type == watch.Deleted {
					continue
				}
				if _, paused := obj.GetAnnotations()[pause]; obj.GetDeletionTimestamp() != nil && !paused {
					mu.Lock()
					sides = append(sides, name)
					mu.Unlock()
				} else if obj.GetDeletionTimestamp() == nil && controllerutil.AddFinalizer(obj, finalizer) {
					_ = side.Update(ctx, obj)
				}
			}
		}()
		DeferCleanup(func() {
			w.Stop()
			Expect(side.List(ctx, list)).To(Succeed())
			for i := range list.Items {
				s.on(side).discard(&list.Items[i])
			}
		})
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(sides)
	}
}

var _ = DescribeTable("What recover removes has no effect outside the management cluster", Label("move", "plugin"), Serial, func(kind schema.GroupVersionKind, pause string) {
	s, before := busySite(namespaced)
	cleanedUp := s.standInForCleanUp(kind, pause)
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	obj.SetNamespace(s.namespace)
	obj.SetName("outside")
	Expect(controllerutil.SetOwnerReference(get(s, s.clusterObject()), obj, s.Scheme())).To(Succeed())
	Expect(s.Create(ctx, obj)).To(Succeed())
	Eventually(stored(s, obj)).Should(HaveField("GetFinalizers()", Not(BeEmpty())))

	m := s.moving().eagerly()
	m.hooks = append(m.hooks, func(req lab.Request) bool { return !beginsToDelete(req) })
	t := m.interrupt()
	Expect(t.has(obj)).To(BeTrue())
	Expect(s.recoverMove("--abort", "--yes")).To(exitWith(0))
	Expect(t.has(obj)).To(BeFalse())
	s.expectLive(before)

	s.moving().eagerly().killedAt(2, http.MethodDelete, "ipaddresses").interrupt()
	s.finishByRecover().expectLive(before)
	Expect(s.has(obj)).To(BeFalse())
	Expect(get(t, obj).GetAnnotations()).To(BeEmpty())
	Expect(cleanedUp()).To(BeEmpty())
},
	Entry("for a stand-in of the Helm add-on provider", schema.GroupVersionKind{Group: "addons.cluster.x-k8s.io", Version: "v1", Kind: "HelmReleaseProxy"}, clusterv1.PausedAnnotation),
	Entry("for a stand-in of Metal3's operator", schema.GroupVersionKind{Group: "metal3.io", Version: "v1", Kind: "BareMetalHost"}, "baremetalhost.metal3.io/paused"),
	Entry("for a stand-in that knows no pause", schema.GroupVersionKind{Group: "dns.example.com", Version: "v1", Kind: "Record"}, "none"),
)
