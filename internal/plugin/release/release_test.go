package release

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

// wrapped returns a pool with an IPPool and a Cluster in each namespace.
func wrapped(namespaces ...string) facts.Facts {
	f := facts.Facts{Ref: provider.Ref{Group: "ipam.cluster.x-k8s.io", Kind: "GlobalInClusterIPPool", Name: "range"}, Pool: &facts.Pool{}}
	f.Kind.ClusterScoped = true
	for _, ns := range namespaces {
		f.IPPools = append(f.IPPools, facts.IPPool{IPPool: &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "pool", UID: types.UID(ns)}}})
		f.Clusters = append(f.Clusters, facts.Cluster{Namespace: ns, Name: "prod"})
	}
	return f
}

func TestAPoolIsKeptWhileAMoveHoldsIt(t *testing.T) {
	g, catalog := NewWithT(t), provider.FixedCatalog(nil, nil)
	f := wrapped("home", "away")
	f.IPPools[0].Spec.Paused = new(true)
	g.Expect(Scope{}.MustKeep(catalog, observe.Sighting{Facts: f})).To(BeEmpty(), "a pause is no move")

	f.Pool = nil
	f.IPPools[0].Annotations = map[string]string{ippoolv1.LedgerAnnotation: ledger.Ledger{IPPool: "pool", IPPoolUID: "original", Pool: f.Ref.String()}.Encode()}
	g.Expect(Scope{}.MustKeep(catalog, observe.Sighting{Facts: f})).To(ContainSubstring("add --force"), "it arrives ahead of its pool")
	g.Expect(Scope{Force: true}.MustKeep(catalog, observe.Sighting{Facts: f})).To(BeEmpty())
	g.Expect(Scope{Force: true, Namespace: "home"}.MustKeep(catalog, observe.Sighting{Facts: f})).To(ContainSubstring("another namespace wraps it too"))
}

func TestAStampedPoolIsKeptWhileAManagerWouldStampItAgain(t *testing.T) {
	g, catalog, f := NewWithT(t), provider.FixedCatalog(nil, nil), wrapped("home")
	f.IPPools[0].Labels = map[string]string{ippoolv1.TemplateLabel: "nodes"}
	g.Expect(Scope{Installed: true}.MustKeep(catalog, observe.Sighting{Facts: f})).To(ContainSubstring("Take nodes out"))
	g.Expect(Scope{}.MustKeep(catalog, observe.Sighting{Facts: f})).To(BeEmpty())
}

func TestAnOverrideWouldBeUndoneByAPauseOrAMove(t *testing.T) {
	g, f := NewWithT(t), wrapped("home", "away")
	g.Expect(StillAsked(f)).To(BeEmpty())
	f.IPPools[1].Spec.Paused = new(true)
	g.Expect(StillAsked(f)).To(ContainSubstring("IPPool away/pool"))
	f.IPPools[1].Spec.Paused, f.Clusters[0].PausedByClusterctl = nil, true
	g.Expect(StillAsked(f)).To(ContainSubstring("Cluster home/prod"))
}

func TestOnlyTheManagersMarksAreTakenOff(t *testing.T) {
	obj := &metav1.ObjectMeta{
		Labels:      map[string]string{ippoolv1.PoolLabel: "x", ippoolv1.NetworkLabel: "dc1", clusterctlv1.ClusterctlMoveLabel: ""},
		Annotations: map[string]string{ippoolv1.RecordAnnotation: "x", ippoolv1.AddressAnnotation: "10.0.0.1", clusterv1.PausedAnnotation: ippoolv1.ManagedValue},
		Finalizers:  []string{ippoolv1.Finalizer, "theirs"},
	}
	Unmark(obj).ApplyTo(obj)
	NewWithT(t).Expect(obj).To(Equal(&metav1.ObjectMeta{
		Labels:      map[string]string{ippoolv1.NetworkLabel: "dc1", clusterctlv1.ClusterctlMoveLabel: ""},
		Annotations: map[string]string{ippoolv1.AddressAnnotation: "10.0.0.1"}, Finalizers: []string{"theirs"},
	}))
}
