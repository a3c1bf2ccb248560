package check

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/test/objects"
	"github.com/cluster-api-ippool/ippool/test/objects/listed"
)

func sideOf(all ...graph.Object) Side {
	return Side{Snapshot: &observe.Snapshot{Catalog: provider.FixedCatalog(nil, nil), Inventory: objects.Inventory(nil)}, Graph: graph.New(all)}
}

func with(o graph.Object, change func(*graph.Object)) graph.Object {
	change(&o)
	return o
}

var (
	prod  = listed.Object("Cluster/a/prod")
	class = listed.Object("ClusterClass/home/shared")
)

func TestEachWayInWhichClusterctlFailsOnTheSourceIsForeseen(t *testing.T) {
	machine, tenant := listed.Object("Machine/a/m", "Cluster/a/prod"), listed.Tenant("a", "home")
	template := listed.Object("Template/home/x", "ClusterClass/home/shared", "ClusterClass/home/other")
	withTemplate := with(class, func(o *graph.Object) { o.Templates = []graph.Identity{template.Identity()} })
	NewWithT(t).Expect(Move(sideOf(tenant, machine, class), nil, "a")).To(BeEmpty())

	for name, c := range map[string]struct {
		reason  string
		unsafe  bool
		objects graph.Objects
	}{
		"a paused Cluster":         {"Paused", true, graph.Objects{with(prod, func(o *graph.Object) { o.Cluster = &facts.Cluster{Paused: true} })}},
		"a paused class":           {"Paused", true, graph.Objects{tenant, with(class, func(o *graph.Object) { o.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} })}},
		"a new Cluster":            {"Provisioning", true, graph.Objects{with(prod, func(o *graph.Object) { o.Provisioning = true })}},
		"a Cluster with its shim":  {"Provisioning", true, graph.Objects{prod, listed.Object("Secret/a/prod-shim")}},
		"a Machine without a Node": {"Provisioning", true, graph.Objects{prod, with(machine, func(o *graph.Object) { o.Provisioning = true })}},
		"a deleted Machine":        {TerminatingReason, true, graph.Objects{prod, with(machine, func(o *graph.Object) { o.DeletionTimestamp = new(metav1.Now()) })}},
		"a missing class":          {"ClassNotFound", true, graph.Objects{tenant}},
		"a missing template":       {"ClassNotFound", true, graph.Objects{tenant, withTemplate}},
		"a template of two":        {"SharedTemplate", true, graph.Objects{tenant, withTemplate, template}},
		"an owner that is gone":    {ippoolv1.OwnerStaysBehindReason, true, graph.Objects{prod, listed.Object("Secret/a/x", "Cluster/a/old")}},
		"a rollout":                {"Changing", false, graph.Objects{with(prod, func(o *graph.Object) { o.Changing = "RollingOut" })}},
		"another's block-move":     {"BlocksMove", false, graph.Objects{with(prod, func(o *graph.Object) { o.Annotations = map[string]string{clusterctlv1.BlockMoveAnnotation: ""} })}},
	} {
		NewWithT(t).Expect(Move(sideOf(c.objects...), nil, "a")).To(find(c.reason, c.unsafe), name)
	}
}

func TestEachWayInWhichClusterctlFailsOnTheTargetIsForeseen(t *testing.T) {
	template := listed.Object("Template/a/x", "Cluster/a/prod")
	capi := func(version string) []clusterctlv1.Provider {
		return []clusterctlv1.Provider{{ProviderName: "cluster-api", Version: version}}
	}
	for name, c := range map[string]struct {
		reason string
		change func(source, target *Side)
	}{
		"nothing":           {"", func(_, _ *Side) {}},
		"no provider":       {"MissingProvider", func(_, target *Side) { target.Providers = nil }},
		"an older provider": {"MissingProvider", func(_, target *Side) { target.Providers = capi("v1.13.9") }},
		"no such namespace": {TerminatingReason, func(_, target *Side) { target.Terminating = []string{"a"} }},
		"the same Cluster":  {nameClashReason, func(_, target *Side) { target.Graph = graph.New(graph.Objects{prod}) }},
		"another template": {nameClashReason, func(_, target *Side) {
			target.Graph = graph.New(graph.Objects{with(template, func(o *graph.Object) { o.Spec = "other" })})
		}},
		"another class in use": {nameClashReason, func(source, target *Side) {
			source.Graph = graph.New(graph.Objects{listed.Tenant("a", "home"), class})
			target.Graph = graph.New(graph.Objects{listed.Tenant("b", "home"), with(class, func(o *graph.Object) { o.Spec = "newer" })})
		}},
		"no CRD": {missingCRDReason, func(source, _ *Side) {
			source.Graph = graph.New(graph.Objects{with(prod, func(o *graph.Object) { o.Kind.Resource = clusterv1.GroupVersion.WithResource("clusters") })})
		}},
	} {
		source, target := sideOf(prod, template), sideOf(template)
		source.Providers, target.Providers = capi("v1.14.2"), capi("v1.14.10")
		want := find(c.reason, true)
		if c.change(&source, &target); c.reason == "" {
			want = BeEmpty()
		}
		NewWithT(t).Expect(Move(source, &target, "a")).To(want, name)
	}
}

func TestGitOpsToolsAreNamedWithWhatToSuspend(t *testing.T) {
	for want, o := range map[string]graph.Object{
		"flux suspend helmrelease x -n y": with(prod, func(o *graph.Object) {
			o.Labels = map[string]string{"helm.toolkit.fluxcd.io/name": "x", "helm.toolkit.fluxcd.io/namespace": "y"}
		}),
		"argocd app set team/x ": with(prod, func(o *graph.Object) {
			o.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "team_x:cluster.x-k8s.io/Cluster:a/prod"}
		}),
	} {
		NewWithT(t).Expect(ofGitOps(graph.Objects{o, o})).To(ConsistOf(HaveField("Message", ContainSubstring(want))))
	}
	byHelm := with(prod, func(o *graph.Object) { o.Labels = map[string]string{"app.kubernetes.io/instance": "x"} })
	NewWithT(t).Expect(ofGitOps(graph.Objects{byHelm})).To(BeEmpty())
}
