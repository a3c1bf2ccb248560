package webhooks

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

// The clock here is simulated, which no real API server can follow, so an in-memory client stands in for it.
// The end-to-end specs have the head start with real parts.
func TestHeadStartWaitsForBlockMoveAndNoLonger(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		// annotated is the time in the Cluster's pausing annotation, from now. Zero is no annotation.
		annotated, unblocked, want time.Duration
	}{
		"until block-move goes":                {unblocked: 1100 * time.Millisecond, want: 1100 * time.Millisecond},
		"three seconds at most":                {unblocked: never, want: 3 * time.Second},
		"for the rest, when admitted again":    {annotated: -2 * time.Second, unblocked: never, want: time.Second},
		"not at all, when the limit is spent":  {annotated: -4 * time.Second, unblocked: never, want: 0},
		"anew after an earlier run":            {annotated: -time.Minute, unblocked: never, want: 3 * time.Second},
		"no longer for a clock that runs fast": {annotated: 5 * time.Second, unblocked: never, want: 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, start := NewWithT(t), time.Now()
				cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "site", Name: "prod"}}
				if c.annotated != 0 {
					plan.MarkPausing(cluster, start.Add(c.annotated)).ApplyTo(cluster)
				}
				ippool := &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{
					Namespace: "site", Name: "pool", Annotations: map[string]string{clusterctlv1.BlockMoveAnnotation: ippoolv1.ManagedValue},
				}}
				scheme := runtime.NewScheme()
				g.Expect(clusterv1.AddToScheme(scheme)).To(Succeed())
				g.Expect(ippoolv1.AddToScheme(scheme)).To(Succeed())
				store := fake.NewClientBuilder().WithScheme(scheme).WithObjects(cluster, ippool).Build()
				defer time.AfterFunc(c.unblocked, func() {
					ippool.Annotations = nil
					g.Expect(store.Update(t.Context(), ippool)).To(Succeed())
				}).Stop()

				response := (&headStart{client: store, live: store}).Handle(t.Context(), pauseOf(g, cluster))

				g.Expect(time.Since(start)).To(BeNumerically("~", c.want, headStartPoll))
				g.Expect(response.Allowed).To(BeTrue())
				if c.annotated != 0 {
					g.Expect(response.Patches).To(ConsistOf(And(HaveField("Operation", "remove"), HaveField("Path", HavePrefix("/metadata/annotations")))))
				}
			})
		})
	}
}

func pauseOf(g Gomega, cluster *clusterv1.Cluster) admission.Request {
	cluster = cluster.DeepCopy()
	cluster.SetGroupVersionKind(clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind))
	encode := func() runtime.RawExtension {
		raw, err := json.Marshal(cluster)
		g.Expect(err).NotTo(HaveOccurred())
		return runtime.RawExtension{Raw: raw}
	}
	old := encode()
	cluster.Spec.Paused = new(true)
	return admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Update, OldObject: old, Object: encode()}}
}
