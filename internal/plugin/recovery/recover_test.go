package recovery

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/test/objects"
	"github.com/cluster-api-ippool/ippool/test/objects/listed"
)

// sideWith returns a namespace in a move. Its IPPool has the source's frozen ledger, and its Cluster owns the Machines.
func sideWith(name string, kinds ...string) Side {
	ref := provider.Ref{Group: "ipam.example.com", Kind: "Pool", Namespace: "prod", Name: "range"}
	side, f := Side{Listing: graph.Listing{Namespace: "prod"}}, facts.Facts{Ref: ref, Pool: &facts.Pool{}}
	for _, kind := range kinds {
		o := graph.Object{Kind: provider.Kind{GroupKind: schema.GroupKind{Group: "cluster.x-k8s.io", Kind: kind}}, ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "a", UID: types.UID(name + kind)}}
		switch kind {
		case "Cluster":
			o.Cluster = &facts.Cluster{Namespace: "prod", Name: "a", Paused: true, PausedByClusterctl: true}
			f.Clusters = append(f.Clusters, *o.Cluster)
		case "IPPool":
			frozen := ledger.Ledger{IPPool: "a", IPPoolUID: "sourceIPPool", Pool: ref.String(), Held: true, Written: time.Unix(1e9, 0)}
			o.Kind.Moves, o.Annotations = true, map[string]string{ippoolv1.LedgerAnnotation: frozen.Encode()}
			f.IPPools = []facts.IPPool{{IPPool: &ippoolv1.IPPool{ObjectMeta: o.ObjectMeta}}}
		case "IPPoolTemplate":
			o.Kind.Moves = true
		default:
			o.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(name + "Cluster")}}
		}
		side.Objects = append(side.Objects, o)
	}
	side.Pools = []facts.Facts{f}
	return side
}

func described(way Way) (all []string) {
	for _, s := range way.Steps {
		all = append(all, string(s.Verb)+" "+string(s.Object.UID))
	}
	return all
}

func TestASourceThatHasLostAMachineIsNeverUnpaused(t *testing.T) {
	g, target := NewWithT(t), sideWith("target", "Cluster", "IPPool", "Machine", "MachineSet")
	r, err := Recover(sideWith("source", "Cluster", "IPPool", "MachineSet"), target)
	g.Expect(r.Stage, err).To(Equal(Deleting))
	g.Expect(described(r.Finish)).To(HaveExactElements("remove sourceMachineSet", "remove sourceIPPool", "remove sourceCluster", "unpause targetCluster"))
	g.Expect(r.Abort.Refusal).To(HaveOccurred())

	r, _ = Recover(sideWith("source", "Cluster", "IPPool", "MachineSet", "Late"), target)
	g.Expect(r.Finish).To(And(HaveField("Steps", BeEmpty()), HaveField("Refusal", MatchError(ContainSubstring("Late a")))))
}

func TestSwappedSidesAreRefusedAtEveryStepOfAMove(t *testing.T) {
	kinds := []string{"Cluster", "IPPool", "Machine"}
	for _, order := range [][]string{kinds, {"IPPool", "Cluster", "Machine"}} {
		for step := 1; step <= 2*len(order); step++ {
			source, target := sideWith("source", order[:min(len(order), 2*len(order)-step)]...), sideWith("target", order[:min(step, len(order))]...)
			g := NewWithT(t)
			g.Expect(Recover(source, target)).Error().NotTo(HaveOccurred(), "step %d of %v", step, order)
			g.Expect(Recover(target, source)).Error().To(MatchError(ContainSubstring("swapped")), "step %d of %v", step, order)
		}
	}
}

func TestATemplateThatGitOpsHasAppliedToBothSidesIsNoSignOfACopy(t *testing.T) {
	r, err := Recover(sideWith("source", "Cluster", "IPPool", "IPPoolTemplate"), sideWith("target", "IPPoolTemplate"))
	NewWithT(t).Expect(r.Stage, err).To(Equal(Paused))
	NewWithT(t).Expect(slices.Concat(described(r.Abort), described(r.Finish))).To(HaveEach(BeElementOf(string(BlockDeletions)+" sourceIPPool", "unpause sourceCluster")))
}

func TestDeletionsAreBlockedBeforeAnythingIsRemovedOrUnpaused(t *testing.T) {
	source := sideWith("source", "Cluster", "IPPool", "Machine", "MachineSet")
	source.Objects[3].Annotations = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}
	block := []string{string(BlockDeletions) + " sourceIPPool", string(Unannotate) + " sourceMachineSet"}

	target := sideWith("target", "Cluster", "IPPool")
	pool := target.Pools[0]
	pool.Pool.Annotations = map[string]string{ippoolv1.MarkerAnnotation: stored.StandbyMarker(pool.Ref.String(), "").Encode()}

	r, err := Recover(source, target)

	g := NewWithT(t)
	g.Expect(described(r.Abort), err).To(Equal(append(block, "remove targetIPPool", "remove targetCluster", "unpause sourceCluster")))
	g.Expect(described(r.Finish)).To(Equal(append(block, "unpause sourceCluster")))

	// Once the annotation has been copied too, clusterctl may be about to delete the original.
	copied := sideWith("target", "MachineSet").Objects[0]
	copied.Annotations = source.Objects[3].Annotations
	target.Objects = append(target.Objects, copied)
	g.Expect(Recover(source, target)).To(HaveField("Abort.Refusal", HaveOccurred()))
}

func TestWithoutALedgerTheObjectsTellThatDeletionHasBegun(t *testing.T) {
	source, target := sideWith("source", "Cluster", "MachineSet"), sideWith("target", "Cluster", "IPPool", "MachineSet", "Machine")
	// The IPPool is the target's own.
	target.Objects[0].Provisioning, target.Objects[1].Annotations, target.Pools[0].IPPools[0].Annotations = true, nil, nil
	r, err := Recover(source, target)
	NewWithT(t).Expect(described(r.Finish), err).To(HaveExactElements("remove sourceMachineSet", "remove sourceCluster", "unpause targetCluster"))
	NewWithT(t).Expect(Recover(target, source)).Error().To(MatchError(ContainSubstring("swapped")))
}

func TestAClassThatHasLostATemplateIsNotPutBackInService(t *testing.T) {
	side := func(name string, kinds ...string) Side {
		s := sideWith(name, kinds...)
		class := &s.Objects[0]
		class.OwnerReferences, class.UID, class.Annotations = nil, types.UID(name+"Cluster"), map[string]string{clusterv1.PausedAnnotation: ""}
		class.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "clusterctl", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:cluster.x-k8s.io/paused":{}}}}`)}}
		for i := range s.Objects[1:] {
			s.Objects[i+1].OwnerReferences[0].Name = class.Name
		}
		return s
	}
	target := side("target", "ClusterClass", "Template")
	target.Objects[0].Shared = true
	NewWithT(t).Expect(Recover(side("source", "ClusterClass"), target)).To(HaveField("Stage", Deleting))
	NewWithT(t).Expect(Recover(side("source", "ClusterClass", "Template"), target)).To(HaveField("Stage", NotStarted))
}

func TestTheTargetsOwnPoolClashesWhicheverObjectWasCopiedFirst(t *testing.T) {
	side := func(name, addresses string, kinds ...string) Side {
		s := sideWith(name, kinds...)
		f := &s.Pools[0]
		pool := listed.Object("Pool/prod/range")
		pool.Kind.Moves, f.Pool.ObjectMeta, f.Pool.Allocatable = true, pool.ObjectMeta, objects.IPs(addresses)
		s.Objects = append(s.Objects, pool)
		return s
	}
	for _, ippoolCameFirst := range []bool{false, true} {
		target := side("target", "10.0.0.7", "Cluster")
		if ippoolCameFirst {
			target = side("target", "10.0.0.7", "Cluster", "IPPool")
			target.Pools[0].Pool.Annotations = map[string]string{ippoolv1.MarkerAnnotation: stored.StandbyMarker(target.Pools[0].Ref.String(), target.Pools[0].Pool.UID).Encode()}
		}
		claim := listed.Object("Claim/prod/own")
		claim.Kind.GroupKind = provider.ClaimGroupKind
		target.Objects = append(target.Objects, claim)
		target.Pools[0].Claims = []facts.Claim{{ObjectMeta: claim.ObjectMeta}}
		target.Pools[0].Addresses = []facts.Address{{ObjectMeta: claim.ObjectMeta, Claim: claim.Name, IP: objects.IP(7)}}

		r, err := Recover(side("source", "10.0.0.1", "Cluster", "IPPool"), target)

		NewWithT(t).Expect(r.Finish.Refusal, err).To(MatchError(ContainSubstring("its own Pool range")), "the IPPool came first: %t", ippoolCameFirst)
	}
}
