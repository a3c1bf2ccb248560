package graph_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/test/objects/listed"
)

func listing(objects ...graph.Object) graph.Listing {
	return graph.New(objects).Listing("a", nil)
}

func TestAnOwnerTakesItsDependentsAlongOnlyAsAHierarchy(t *testing.T) {
	for label, want := range map[string][]string{
		"other":                          nil,
		clusterctlv1.ClusterctlMoveLabel: {"Owner x"},
		clusterctlv1.ClusterctlMoveHierarchyLabel: {"Dependent x", "Owner x"},
	} {
		owner := listed.Object("Owner/a/x")
		owner.Labels = map[string]string{label: ""}
		l := listing(owner, listed.Object("Dependent/a/x", "Owner/a/x"))
		NewWithT(t).Expect(l.Moving().Titles()).To(Equal(want), label)
		NewWithT(t).Expect(l.Ties()).To(BeEmpty(), label)
	}
}

func TestASecretMovesWithTheClusterThatItsNameIsOf(t *testing.T) {
	for name, moves := range map[string]bool{"x-kubeconfig": true, "x-ca": true, "x-notes": false, "y-ca": false} {
		NewWithT(t).Expect(slices.Contains(listing(listed.Object("Cluster/a/x"), listed.Object("Secret/a/"+name)).Moving().Titles(), "Secret "+name)).To(Equal(moves), name)
	}
}

func TestAClassThatAnotherNamespaceUsesIsCopiedAndStaysWithWhatItOwns(t *testing.T) {
	g, objects := NewWithT(t), graph.Objects{listed.Object("ClusterClass/a/shared"), listed.Object("Template/a/x", "ClusterClass/a/shared")}
	g.Expect(listing(objects...).Moving()).To(HaveLen(2))
	l := listing(append(objects, listed.Tenant("b", "a"))...)
	g.Expect(l.Copied()).To(HaveLen(2))
	g.Expect(l.Moving()).To(BeEmpty())
	g.Expect(l.IsEmpty()).To(BeFalse())
}

func TestOnlyTheFirstObjectThatAnOwnerTiesDownIsNamed(t *testing.T) {
	l := listing(listed.Object("Cluster/a/x"), listed.Object("MachineSet/a/x", "Cluster/a/x", "Pipeline/a/x"), listed.Object("Machine/a/x", "Cluster/a/x", "MachineSet/a/x"))
	NewWithT(t).Expect(l.Ties()).To(ConsistOf(And(HaveField("Object.String()", "MachineSet x"), HaveField("Owner.Kind", "Pipeline"))))
}

func TestWhatMovesComesBeforeItsOwnersWhateverTheGraph(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := []string{"Cluster/a/x", "A/a/x", "B/a/x", "C/a/x", "D/a/x", "Missing/a/x"}
		objects := graph.Objects{listed.Object(ids[0])}
		for _, id := range ids[1:5] {
			objects = append(objects, listed.Object(id, rapid.SliceOfN(rapid.SampledFrom(ids), 0, 2).Draw(t, id)...))
		}
		moving := listing(objects...).Moving()
		for i, o := range moving {
			for _, ref := range o.OwnerReferences {
				if !moving[i+1:].Any(func(owner graph.Object) bool { return owner.UID == ref.UID }) {
					t.Fatalf("%s moves without %s, or after it", o, ref.UID)
				}
			}
		}
	})
}
