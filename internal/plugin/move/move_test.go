package move

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/test/objects"
	"github.com/cluster-api-ippool/ippool/test/objects/listed"
)

func sideOf(all graph.Objects, pools ...observe.Sighting) check.Side {
	side := check.Side{
		Snapshot: &observe.Snapshot{Catalog: provider.FixedCatalog(nil, nil), Pools: pools, Inventory: objects.Inventory(nil)}, Graph: graph.New(all),
		Webhooks: []admissionv1.MutatingWebhook{{}},
	}
	side.Namespaces = side.Graph.Namespaces()
	return side
}

// sharedPool is a cluster-scoped pool with a claim in each of some namespaces.
func sharedPool(name string, namespaces ...string) (pool observe.Sighting) {
	pool.Ref.Name, pool.Kind.ClusterScoped = name, true
	for _, namespace := range namespaces {
		pool.Claims = append(pool.Claims, facts.Claim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
	}
	return pool
}

func TestNamespacesThatShareAnythingMoveInTurnAndAClassLast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"a", "b", "c", "d", "e", "f"}
		var objects graph.Objects
		var pools []observe.Sighting
		var pairs [][]string
		// Classes are in the first two namespaces, so that none uses the other's.
		for _, tenant := range rapid.SliceOfNDistinct(rapid.SampledFrom(names[2:]), 0, 3, rapid.ID).Draw(t, "tenants") {
			objects = append(objects, listed.Tenant(tenant, rapid.SampledFrom(names[:2]).Draw(t, "home")))
			pairs = append(pairs, []string{tenant, objects[len(objects)-1].Class.Namespace})
		}
		for i, pair := range rapid.SliceOfN(rapid.SliceOfNDistinct(rapid.SampledFrom(names), 2, 2, rapid.ID), 0, 3).Draw(t, "pools") {
			pools, pairs = append(pools, sharedPool(fmt.Sprint(i), pair...)), append(pairs, pair)
		}

		all, g := lanes(sideOf(objects, pools...), names), NewWithT(t)

		g.Expect(slices.Concat(all...)).To(ConsistOf(names))
		g.Expect(len(all)).To(BeNumerically(">=", len(names)-len(pairs)), "no more is joined than must be")
		for _, pair := range pairs {
			g.Expect(all).To(ContainElement(ContainElements(pair)))
		}
		for _, tenant := range objects {
			order := slices.Concat(all...)
			g.Expect(slices.Index(order, tenant.Namespace)).To(BeNumerically("<", slices.Index(order, tenant.Class.Namespace)))
		}
	})
}

func TestAllNamespacesAreThoseWithSomethingToMoveOrToEnd(t *testing.T) {
	arrived := listed.Object("Cluster/arrived/prod")
	arrived.Cluster.Paused, arrived.Cluster.PausedByClusterctl, arrived.Provisioning = true, true, true
	foreign := arrived
	foreign.Namespace = "from-elsewhere"
	source := sideOf(graph.Objects{listed.Object("Cluster/busy/prod"), listed.Object("Secret/idle/x"), listed.Object("Secret/arrived/x")})

	plan := Decide(source, sideOf(graph.Objects{arrived, foreign}), nil)

	NewWithT(t).Expect(plan.Legs()).To(HaveExactElements(
		And(HaveField("Namespace", "arrived"), HaveField("Stage", recovery.Unpausing), HaveField("Recovers", true)),
		And(HaveField("Namespace", "busy"), HaveField("Stage", recovery.NotStarted), HaveField("Recovers", false))))
	NewWithT(t).Expect(plan.Verdicts).To(BeEmpty())
}

func TestCredentialsAreLabelledUnlessTheyMoveAnyway(t *testing.T) {
	secret := listed.Object("Secret/a/token")
	secret.Kind.Group = ""
	labelled := func(fate facts.Movability, onTarget ...graph.Object) graph.Objects {
		var pool observe.Sighting
		pool.Ref.Namespace, pool.Pool = "a", &facts.Pool{Needs: []facts.Credential{{Kind: "Secret", ObjectMeta: secret.ObjectMeta, Owners: facts.Owners{Fate: fate}}}}
		return (&planner{source: sideOf(graph.Objects{secret}, pool), target: sideOf(onTarget)}).credentials("a")
	}
	g := NewWithT(t)
	g.Expect(labelled(facts.NeedsLabel)).To(HaveLen(1))
	g.Expect(labelled(facts.Carried)).To(BeEmpty())
	g.Expect(labelled(facts.NeedsLabel, secret)).To(BeEmpty(), "the target's own would be overwritten")
}

func TestOneRunGoesAheadWhileTheTargetLacksAClusterScopedIdentity(t *testing.T) {
	identity := listed.Object("Identity//vcenter")
	identity.Kind.MovesHierarchy = true
	source := sideOf(graph.Objects{listed.Object("Cluster/a/prod"), identity})
	NewWithT(t).Expect(Decide(source, sideOf(nil), nil).StartsAlone).To(BeTrue())
	NewWithT(t).Expect(Decide(source, sideOf(graph.Objects{identity}), nil).StartsAlone).To(BeFalse())
}

func TestAMoveThatHasOnlyPausedIsCheckedLikeANewOne(t *testing.T) {
	cluster := listed.Object("Cluster/a/prod")
	cluster.Cluster.Paused, cluster.Cluster.PausedByClusterctl = true, true
	plan := Decide(sideOf(graph.Objects{cluster, listed.Object("Machine/a/m", "Cluster/a/prod", "Pipeline/a/x")}), sideOf(nil), nil)
	NewWithT(t).Expect(plan.Verdicts).To(ConsistOf(And(HaveField("Kind", "Machine"), HaveField("Safe", false))))
}

func TestATargetWithoutTheManagerIsRefusedEvenIfNothingIsWrappedYet(t *testing.T) {
	target := sideOf(nil)
	target.Webhooks = nil
	plan := Decide(sideOf(graph.Objects{listed.Object("Cluster/a/prod")}), target, []string{"a"})
	NewWithT(t).Expect(plan.Verdicts).To(ConsistOf(HaveField("Findings", ConsistOf(And(HaveField("Reason", "NoManager"), HaveField("Unsafe", true))))))
}

func TestOnlyAClusterctlOfTheContractIsFit(t *testing.T) {
	for output, fit := range map[string]bool{
		`{"clusterctl":{"gitVersion":"v1.11.0"}}`: true, `{"clusterctl":{"gitVersion":"v1.15.0-rc.0"}}`: true, `{"clusterctl":{}}`: true,
		`{"clusterctl":{"gitVersion":"v1.9.11"}}`: false, `{"clientVersion":{}}`: false, "usage": false,
	} {
		NewWithT(t).Expect(CheckVersion([]byte(output)) == nil).To(Equal(fit), output)
	}
}

func TestClusterctlIsStuckOnlyIfOneRequestKeepsFailing(t *testing.T) {
	after := func(cause func(i int) string) *Log {
		log := &Log{}
		for i := range stuckAfter {
			log.Read(fmt.Sprintf("Retrying with backoff cause=%q", cause(i)))
		}
		return log
	}
	g := NewWithT(t)
	g.Expect(after(func(int) string { return `"a" is invalid` })).To(And(HaveField("IsStuck()", true), HaveField("Cause", `"a" is invalid`)))
	g.Expect(after(func(i int) string { return fmt.Sprint(i) }).IsStuck()).To(BeFalse())
	g.Expect(after(func(int) string { return "resource is not ready to move" }).IsStuck()).To(BeFalse())
}
