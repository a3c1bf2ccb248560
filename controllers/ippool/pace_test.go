package ippool

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

func TestAClaimGetsNoEventWhileClusterctlMovesItsNamespace(t *testing.T) {
	recorder := events.NewFakeRecorder(3)
	o := facts.Facts{Now: time.Unix(1e9, 0), Pool: &facts.Pool{}}
	o.Clusters = []facts.Cluster{{Namespace: "moving", PausedByClusterctl: true}}
	for _, namespace := range []string{"moving", "staying"} {
		o.Claims = append(o.Claims, facts.Claim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, UID: types.UID(namespace)}, Cluster: namespace, NamesCluster: true})
	}

	(&reconciler{recorder: recorder}).announce(o.Now, conditions.Waits(facts.NewIndex(o)), &poolState{})

	NewWithT(t).Expect(recorder.Events).To(And(HaveLen(1), Receive(ContainSubstring("staying"))))
}

func TestAnIPPoolThatWasReplacedUnseenQueuesBothOfItsPools(t *testing.T) {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[provider.Ref]())
	defer q.ShutDown()
	poolOf := func(_ context.Context, obj client.Object) []provider.Ref {
		return []provider.Ref{{Name: string(obj.GetUID())}}
	}
	with := func(uid types.UID) client.Object { return &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{UID: uid}} }

	(&pacer{states: newPoolStates()}).handler(poolOf).Update(t.Context(), event.UpdateEvent{ObjectOld: with("old"), ObjectNew: with("new")}, q)

	NewWithT(t).Expect(q.Len()).To(Equal(2))
}

// delayRecorder is a stand-in for the work queue, which notes how long each pool is to wait.
type delayRecorder struct {
	queue
	delays []time.Duration
}

func (d *delayRecorder) AddAfter(_ provider.Ref, delay time.Duration) {
	d.delays = append(d.delays, delay)
}

func TestALargePoolGathersItsEventsButNoPause(t *testing.T) {
	g, p, ref := NewWithT(t), &pacer{states: newPoolStates()}, provider.Ref{Name: "pool"}
	delays := func(claims int64) []time.Duration {
		q := &delayRecorder{}
		p.states.of(ref).claims.Store(claims)
		p.first(q, ref)
		p.soon(q, ref)
		p.later(q, ref)
		return q.delays
	}

	g.Expect(delays(500)).To(Equal([]time.Duration{0, 100 * time.Millisecond, 150 * time.Millisecond}))
}
