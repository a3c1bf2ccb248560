package webhooks

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

const (
	vipClass = `{kind: ClusterClass, metadata: {name: class, annotations: {…/claims: api}},
spec: {variables: [{name: vip, required: true, schema: {openAPIV3Schema: {type: string}}}]}}`
	vipTemplate = `{kind: IPAddressClaimTemplate, metadata: {name: api}, spec: {variable: vip, ` + onConcrete + `}}`
)

func clusterWith(annotations, spec string) string {
	return `{kind: Cluster, metadata: {name: prod, annotations: {` + annotations + `}}, spec: {topology: {classRef: {name: class}}, ` + spec + `}}`
}

func TestAClusterIsHeldUntilItHasItsAddresses(t *testing.T) {
	held := And(withAnnotation(ippoolv1.HeldAnnotation), withAnnotation(clusterv1.PausedAnnotation))
	served := clusterWith(`…/claimed: '{"v":1,"cluster":"prod","templates":{"api":{"endpoint":true}}}', addresses.…/api: 10.0.0.10`, "controlPlaneEndpoint: {host: 10.0.0.10, port: 6443}")
	rules{
		"a new one is held":                             {write{object: clusterWith("", "")}, admit(held)},
		"a copy is not":                                 {write{object: clusterWith("", "infrastructureRef: {name: built}")}, admit(Not(held))},
		"an update does not end the hold":               {write{old: clusterWith(`…/held: "true"`, ""), object: clusterWith("", "")}, admit(held)},
		"nor drop the endpoint":                         {write{old: served, object: clusterWith("", "")}, admit(withField("10.0.0.10", "spec", "controlPlaneEndpoint", "host"))},
		"a template may come later, whoever applies it": {write{object: clusterWith("…/claims: late", ""), by: "fleetagent"}, And(warn("IPAddressClaimTemplate late"), held)},
		"and so may a class":                            {write{object: strings.Replace(clusterWith("", ""), "name: class", "name: late", 1)}, admit(held)},
		"one that skips the template is not held":       {write{object: clusterWith("…/skip: ' API,'", "")}, admit(Not(held))},
		"a misspelt skip is warned of":                  {write{object: clusterWith("…/skip: apu", "")}, And(warn("Choose from: api"), held)},
	}.check(t, &clusterHolder{live: newServer(vipClass, vipTemplate)})
}

func TestClusterctlIsWarnedOfAMoveThatWillBeBlocked(t *testing.T) {
	unmovable := func(bound string) server {
		return newServer(`{kind: IPPool, metadata: {name: pool}, status: {claims: {bound: ` + bound + `},
conditions: [{type: Movable, status: "False", reason: OwnerStaysBehind, message: Mend the owner.}]}}`)
	}
	g := NewWithT(t)
	atRisk := func(context.Context, string) ([]provider.Ref, error) {
		return []provider.Ref{{Kind: "InClusterIPPool", Name: "bare"}}, nil
	}
	g.Expect(write{}.to(moveWarning(newServer(), atRisk))).To(warn("InClusterIPPool bare, which no IPPool wraps"))
	g.Expect(write{}.to(moveWarning(unmovable("1"), atRisk))).To(warn("IPPool pool blocks this move, and a backup would be incomplete: Mend the owner."))
	g.Expect(write{}.to(moveWarning(unmovable("0"), atRisk)).Warnings).To(BeEmpty(), "no address is at stake")
}
