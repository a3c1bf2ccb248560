package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// fixture is facts that plans can be applied to.
type fixture struct{ Facts }

func decode[T any](text string) *T {
	out := new(T)
	utilruntime.Must(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "…/", "ippool.cluster.x-k8s.io/")), out))
	return out
}

var inCluster = provider.Kind{
	GroupKind: schema.GroupKind{Group: "ipam.cluster.x-k8s.io", Kind: "InClusterIPPool"}, Resource: schema.GroupVersionResource{Version: "v1alpha2"},
}

func newFixture(classAnnotations string) *fixture {
	return &fixture{Facts{
		StampsPools: true,
		Cluster:     decode[clusterv1.Cluster](`{metadata: {namespace: home, name: prod, uid: prod}, spec: {topology: {classRef: {name: class}}}}`),
		Class: decode[clusterv1.ClusterClass](`{metadata: {namespace: home, name: class, annotations: {` + classAnnotations + `}},
spec: {variables: [{name: vip, required: true, schema: {openAPIV3Schema: {type: string}}}]}}`),
	}}
}

// step makes one plan's writes, and describes them.
func (f *fixture) step() (writes []string) {
	p := Decide(f.Facts)
	for _, s := range p.Steps {
		for _, w := range s.Writes {
			if w.Verb != Disown {
				writes = append(writes, fmt.Sprint(w.Verb, " ", w.Kind))
				f.write(w)
			}
		}
	}
	if p.Stamped != "" {
		metav1.SetMetaDataAnnotation(&f.Cluster.ObjectMeta, ippoolv1.StampedAnnotation, p.Stamped)
	}
	return writes
}

func (f *fixture) write(w Write) {
	switch obj := w.Object.(type) {
	case *unstructured.Unstructured:
		if w.Slice != nil {
			slice, err := w.Slice.Find(w.Slice.Template.From, obj)
			utilruntime.Must(err)
			stamp.LiveOf(provider.Read(obj)).Spec.WithAddresses(slice).PutInto(obj)
		}
		f.Pools[0].Concrete = provider.Read(obj)
	case *ippoolv1.IPPool:
		obj.Status.Conditions = []metav1.Condition{{Type: ippoolv1.ReadyCondition, Status: metav1.ConditionTrue}}
		f.Pools[0].IPPool = obj
	case *clusterv1.Cluster:
		f.Cluster = obj
	case *ipamv1.IPAddressClaim:
		c := &f.Claims[0]
		switch w.Verb {
		case Create:
			c.Existing = append(c.Existing, BoundClaim{IPAddressClaim: obj})
		case Delete:
			c.Existing = slices.DeleteFunc(c.Existing, func(claim BoundClaim) bool { return claim.Name == obj.Name })
		default:
			obj.Labels[clusterv1.ClusterNameLabel] = f.Cluster.Name
		}
	}
}

// settle returns the writes up to the first plan without any.
func (f *fixture) settle() (all []string) {
	for writes := f.step(); len(writes) > 0 && len(all) < 20; writes = f.step() {
		all = append(all, writes...)
	}
	return all
}

func (f *fixture) reason() string {
	return Decide(f.Facts).Condition().Reason
}

func TestTheConditionHasTheFirstReasonThatIsNotRoutine(t *testing.T) {
	p := Plan{Wanted: true, Steps: []Step{
		{Subject: "a", Wait: message.Problemf(ippoolv1.IPPoolNotReadyReason, "Soon.")}, {Note: "Hidden."}, {Subject: "b"}, {Wait: message.Problemf(ippoolv1.ExhaustedReason, "Full.")},
	}}
	p.Steps[2].Fail(errors.New("refused"))
	NewWithT(t).Expect(*p.Condition()).To(Equal(metav1.Condition{Status: metav1.ConditionFalse, Reason: ippoolv1.RequestFailedReason, Message: "a: Soon.\nb: refused\nFull."}))
}

func TestAClusterWithoutTemplatesIsLeftAlone(t *testing.T) {
	g, f := NewWithT(t), newFixture("")
	g.Expect(Decide(f.Facts)).To(BeZero())
	f.Class = nil
	g.Expect(Decide(f.Facts).Unread).To(BeTrue(), "its class may be yet to come")
}
