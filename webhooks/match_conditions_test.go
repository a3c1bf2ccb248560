package webhooks

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// admin is the one author who has any rights.
const admin = "admin"

type configured struct {
	Name            string                                   `json:"name"`
	MatchConditions []admissionregistrationv1.MatchCondition `json:"matchConditions"`
}

// matchConditions returns those in config/webhook, by the first part of their webhook's name.
func matchConditions(t *testing.T) map[string][]admissionregistrationv1.MatchCondition {
	t.Helper()
	text, err := os.ReadFile("../config/webhook/match_conditions.yaml")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	all := map[string][]admissionregistrationv1.MatchCondition{}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var configuration struct {
			Webhooks []configured `json:"webhooks"`
		}
		NewWithT(t).Expect(yaml.Unmarshal([]byte(document), &configuration)).To(Succeed())
		for _, w := range configuration.Webhooks {
			all[strings.Split(w.Name, ".")[0]] = w.MatchConditions
		}
	}
	return all
}

// isSent evaluates match conditions as the API server does, for a user who may do nothing else.
func (w write) isSent(conditions []admissionregistrationv1.MatchCondition) (bool, error) {
	var expressions []cel.ExpressionAccessor
	for _, c := range conditions {
		expressions = append(expressions, &matchconditions.MatchCondition{Name: c.Name, Expression: c.Expression})
	}
	compiled := cel.NewConditionCompiler(environment.MustBaseEnvSet(version.MajorMinor(1, 31))).
		CompileCondition(expressions, cel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.NewExpressions)
	request := &apiadmission.VersionedAttributes{
		Attributes: apiadmission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, home, "", schema.GroupVersionResource{}, "", apiadmission.Update,
			&metav1.UpdateOptions{FieldManager: w.by}, false, &user.DefaultInfo{}),
	}
	if w.object != "" {
		request.VersionedObject = object(w.object)
	}
	if w.old != "" {
		request.VersionedOldObject = object(w.old)
	}
	var rights authorizer.Authorizer = authorizerfactory.NewAlwaysDenyAuthorizer()
	if w.by == admin {
		rights = authorizerfactory.NewAlwaysAllowAuthorizer()
	}
	result := matchconditions.NewMatcher(compiled, nil, "webhook", "test", "test").Match(context.Background(), request, nil, rights)
	return result.Matches, result.Error
}

func TestEachWebhookIsAskedOnlyWhenItIsNeeded(t *testing.T) {
	with := func(annotations string) string {
		return `{kind: IPPool, metadata: {annotations: {` + annotations + `}}, spec: {providerRef: {apiVersion: ipam.cluster.x-k8s.io/v1}}}`
	}
	const forMove, pause = "clusterctl.cluster.x-k8s.io/delete-for-move: ''", "cluster.x-k8s.io/paused: ''"
	const byClusterctl = `{kind: Cluster, metadata: {managedFields: [{manager: clusterctl, fieldsV1: {"f:spec": {"f:paused": {}}}}]}, spec: {paused: true}}`
	bare := with("")
	const hold, removed = `…/marker: '{"holds":[]}'`, "clusterctl.cluster.x-k8s.io/delete-for-move: " + ippoolv1.RemovedCopy
	overriding := strings.Replace(clusterWith("", ""), "classRef:", "workers: {machineDeployments: [{variables: {}}]}, classRef:", 1)
	given := func(annotations string) write {
		return write{old: claimWith("labels: {…/retained-for: prod}, annotations: {"+annotations+"}", "")}
	}
	drops := func(key string) write { return write{old: with("…/" + key + ": x"), object: bare} }
	asManager := func(w write) write { w.by = ippoolv1.FieldManager; return w }
	scale := func(provider, from, to, by string) write {
		deployment := `{kind: Deployment, metadata: {labels: {cluster.x-k8s.io/provider: ` + provider + `}}, spec: {replicas: `
		return write{old: deployment + from + "}}", object: deployment + to + "}}", by: by}
	}
	cases := map[string]struct{ sent, spared []write }{
		"scale-down": {
			[]write{scale("ipam-ippool", "2", "0", admin), scale("ipam-in-cluster", "1", "0", admin)},
			[]write{scale("ipam-ippool", "2", "1", admin), scale("ipam-ippool", "0", "0", admin), scale("cluster-api", "1", "0", admin), scale("ipam-ippool", "2", "0", "tenant")},
		},
		"fence-claim": {
			[]write{{object: claimWith("labels: {…/claim: x}", "")}, drops("fenced"), {old: with("…/redirected-from: x"), object: with(forMove)}},
			[]write{{object: bare}, drops("redirected-from"), asManager(drops("fenced"))},
		},
		"fence-ippool": {[]write{drops("ledger")}, []write{drops("other"), asManager(drops("ledger"))}},
		"fence-record": {[]write{drops("record")}, []write{drops("other"), asManager(drops("record"))}},
		"validate-reservation": {
			[]write{{object: bare}, drops("cidrs"), {old: bare, object: `{kind: IPReservation, metadata: {}, spec: {addresses: [a]}}`}},
			[]write{drops("other"), asManager(write{object: bare}), {object: bare, by: ippoolv1.PluginFieldManager}},
		},
		"fence-pool": {
			[]write{{old: with(pause + ", " + hold), object: with(hold)}, {object: bare}, {old: with(hold), object: bare}, {old: with("…/marker: x"), object: with(forMove)}},
			[]write{drops("marker"), {old: with(pause), object: bare}, {old: with("cluster.x-k8s.io/paused: ippool.cluster.x-k8s.io, " + hold), object: with(hold)}, asManager(write{object: bare})},
		},
		"guard-address":  {[]write{{object: bare}}, []write{{object: byClusterctl}}},
		"record-address": {[]write{{old: bare}}, []write{{old: with(forMove)}}},
		"adopt-address": {
			[]write{{object: claimWith("ownerReferences: [{kind: InClusterIPPool}]", onConcrete)}},
			[]write{{object: claimWith("ownerReferences: [{kind: InClusterIPPool}, {kind: IPAddressClaim}]", onConcrete)}, {object: bare}},
		},
		"head-start": {[]write{{old: bare, object: byClusterctl}}, []write{{old: bare, object: `{kind: Cluster, metadata: {}, spec: {paused: true}}`}, {old: byClusterctl, object: byClusterctl}}},
		"hold-cluster": {
			[]write{{object: with("…/claims: api")}, {old: with("…/held: x, " + pause), object: with("…/held: x")}},
			[]write{{object: clusterWith("", "")}, {old: with("…/held: x, " + pause), object: with("…/held: x, " + pause)}},
		},
		"keep-cluster": {[]write{{object: clusterWith("", "")}, drops("claimed"), drops("skip"), {old: clusterWith("", ""), object: overriding}}, []write{{object: bare}, drops("other")}},
		"redirect-claim": {
			[]write{{object: claimWith("", naming(" ipPool", "a"))}, {object: claimWith("", `poolRef: {apiGroup: " Cluster.x-k8s.io/v1beta1", kind: IPPoolTemplate}`)}},
			[]write{{object: claimWith("", onConcrete)}, {object: claimWith("", "poolRef: {apiGroup: ipam.metal3.io, kind: IPPool}")}, {object: claimWith("", "")}},
		},
		"verify-pin":        {[]write{{object: with("…/address: a")}, {old: with("…/address: a"), object: with("…/address: b")}}, []write{{old: with("…/address: a"), object: with("…/address: a")}, drops("address")}},
		"access":            {[]write{{object: bare}, {old: bare, object: with(pause)}, drops("ledger")}, []write{{old: bare, object: with("note: x")}}},
		"validate":          {[]write{{object: bare}, {old: bare, object: ippoolOn("Pool", "a", "redirectTo: b")}, {old: bare, object: ippoolOn("Pool", "a", "preAllocations: [{}]")}}, []write{{old: bare, object: ippoolOn("Pool", "a", "paused: true")}}},
		"validate-template": {[]write{{object: bare}, {old: bare, object: with("…/reserved: x")}}, []write{drops("other"), drops("reserved")}},
		"fence-template": {
			[]write{{old: bare, object: with(forMove)}},
			[]write{drops("other"), {old: with(forMove), object: with(forMove)}, {old: bare, object: with(removed)}},
		},
		"validate-claim-template": {[]write{{object: bare}, {old: bare, object: vipTemplate}}, []write{drops("other")}},
		"validate-class":          {[]write{{object: vipClass}, {old: bare, object: vipClass}}, []write{{object: bare}, {old: vipClass, object: vipClass}}},
		"protect-claim":           {[]write{given("")}, []write{{old: bare}, given(forMove), given("…/fenced: x")}},
		"protect-slice":           {[]write{{old: bare}, {old: bare, object: with(forMove)}}, []write{drops("other"), {old: with(forMove)}, {old: bare, object: with(removed)}}},
	}
	g, all := NewWithT(t), matchConditions(t)
	g.Expect(slices.Sorted(maps.Keys(cases))).To(Equal(slices.Sorted(maps.Keys(all))))
	for name, c := range cases {
		for i, w := range slices.Concat(c.sent, c.spared) {
			g.Expect(w.isSent(all[name])).To(Equal(i < len(c.sent)), "%s: %+v", name, w)
		}
	}
}

// cert-manager owns the caBundle of each webhook. So a server-side apply, as by Helm or Flux, cannot remove one, and fails if the manifest lacks it.
func TestNoReleasedWebhookLeavesItsConfiguration(t *testing.T) {
	g := NewWithT(t)
	text, err := os.ReadFile("../config/webhook/manifests.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	mutating, validating, _ := strings.Cut(string(text), "kind: ValidatingWebhookConfiguration")
	for configuration, names := range map[string][]string{
		mutating:   {"adopt-address", "fence-claim", "fence-ippool", "fence-pool", "fence-record", "fence-template", "guard-address", "head-start", "hold-cluster", "keep-cluster", "redirect-claim", "verify-pin"},
		validating: {"access", "protect-claim", "validate", "validate-claim-template", "validate-class", "validate-template"},
	} {
		for _, name := range names {
			g.Expect(strings.Contains(configuration, "name: "+name+".ippool.")).To(BeTrue(), name)
		}
	}
}
