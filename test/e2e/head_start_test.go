package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

var (
	asClusterctl = client.FieldOwner("clusterctl")
	pausePatch   = client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true}}`))
)

// watchPauses returns a function that tells what was stored from now until the namespace's Clusters were all paused:
// "pausing" for a Cluster that got the annotation, and "paused" for one that got its pause and has no annotation.
func (s site) watchPauses() func() []string {
	GinkgoHelper()
	var list clusterv1.ClusterList
	w := s.listAndWatch(&list)
	DeferCleanup(w.Stop)
	return func() (history []string) {
		GinkgoHelper()
		last := map[string]string{}
		for left := len(list.Items); left > 0; {
			var event watch.Event
			Eventually(w.ResultChan()).WithPolling(time.Millisecond).Should(Receive(&event), "after %v", history)
			cluster, state := event.Object.(*clusterv1.Cluster), ""
			if metav1.HasAnnotation(cluster.ObjectMeta, ippoolv1.PausingAnnotation) {
				state = "pausing"
			} else if ptr.Deref(cluster.Spec.Paused, false) {
				state = "paused"
			}
			if state != last[cluster.Name] {
				if last[cluster.Name], history = state, append(history, state); state == "paused" {
					left--
				}
			}
		}
		return history
	}
}

// movableSite returns a site whose move gets a head start.
func movableSite() site {
	GinkgoHelper()
	s := clusterSite(namespaced)
	s.allocate("node", ownedByCluster)
	s.awaitMovable()
	s.expect(movable, isTrue(ippoolv1.MovableReason))
	return s
}

var _ = Describe("The head start", Label("move"), func() {
	It("delays none of clusterctl's pauses but the last", func() {
		s := movableSite()
		Expect(s.ApplyYAML(ctx, s.namespace, bytes.ReplaceAll(standin.Cluster, []byte(standin.ClusterName), []byte("second")))).To(Succeed())
		before, pauses := must(s.allocations()), s.watchPauses()

		t := s.moving().complete()

		// If the manager was quicker than clusterctl's second pause, there was nothing left to wait for.
		Expect(pauses()).To(Or(Equal([]string{"paused", "pausing", "paused"}), Equal([]string{"paused", "paused"})))
		t.expectLive(before)
	})

	It("lets the pool go by itself if the pause is then refused", func() {
		s := movableSite()
		before := must(s.allocations())
		invalid := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true,"controlPlaneEndpoint":{"port":70000}}}`))

		Expect(s.Patch(ctx, s.clusterObject(), invalid, asClusterctl)).To(MatchError(mention("controlPlaneEndpoint.port")))

		s.expect(paused, isTrue(ippoolv1.MovingOutReason, "has asked to pause Cluster "+standin.ClusterName))
		s.expectLive(before)
	})

	It("has block-move gone by clusterctl's first look, also if a replica that does not lead gets the call", Serial, func() {
		restart := withoutManager(running.Source)
		leader := must(running.Source.StartAside(ctx, shortLease...))
		DeferCleanup(leader.Kill)
		Eventually((&lab.Replicas{All: []*lab.Replica{leader}}).Leader).WithArguments(ctx).ShouldNot(BeNil())
		// Without templates, it has yet to cache the Clusters.
		restart(append(slices.Clone(shortLease), "--feature-gates=ClusterTopology=false")...)
		s := movableSite()
		pauses := s.watchPauses()

		s.moving().at(1, http.MethodGet, "ippools/"+s.ippool, func() bool {
			Expect(get(s, s.ippoolObject())).NotTo(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
			return false
		}).interrupt()

		Expect(pauses()).To(HaveExactElements("pausing", "paused"))
	})

	DescribeTable("is not given", func(pause func(site)) {
		s := movableSite()
		pauses := s.watchPauses()
		pause(s)
		Expect(pauses()).To(HaveExactElements("paused"))
	},
		Entry("for a dry run, or an operator's pause", func(s site) {
			Expect(s.Patch(ctx, s.clusterObject(), pausePatch, asClusterctl, client.DryRunAll)).To(Succeed())
			s.setPaused(s.clusterObject(), true)
		}),
		Entry("to a move that will be blocked", func(s site) {
			s.tieDown()
			s.moving().killedAt(1, http.MethodGet, "ippools/"+s.ippool).interrupt()
		}),
		Entry("to more than 50 pools", func(s site) {
			for i := range 50 {
				other := s
				other.ippool, other.pool.Name = fmt.Sprint("pool-", i), fmt.Sprint("range-", i)
				other.createPoolOf(fmt.Sprintf("10.1.%d.10", i), 24)
				Expect(s.Create(ctx, other.ippoolObject())).To(Succeed())
			}
			Eventually(func() ([]ippoolv1.IPPool, error) {
				var list ippoolv1.IPPoolList
				err := s.List(ctx, &list, client.InNamespace(s.namespace))
				return list.Items, err
			}).Should(HaveEach(HaveField("Annotations", HaveKey(clusterctlv1.BlockMoveAnnotation))))
			s.moving().killedAt(1, http.MethodGet, "ippools/"+s.ippool).interrupt()
		}),
	)
})
